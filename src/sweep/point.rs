//! The figures at one point of a sweep.

use crate::analysis::{Measure, Row, RowSummary, Standing, Verdict};
use crate::pricing::Prices;
use crate::scenario::Scenario;
use crate::trial::{Provenance, Trial};

#[derive(Clone, Debug, Default)]
pub struct Point {
    /// One for each variant. None at a point that was not run.
    pub cells: Vec<RowSummary>,
    /// The cheapest and the fastest variant. Of equals, the first.
    pub best: [Option<usize>; 2],
    /// Measured trials cannot tell the best from the next.
    pub unsure: bool,
    /// Why a variant has no figures here, or does not rank.
    pub failure: Option<String>,
}

impl Point {
    pub(super) fn of(scenario: &Scenario, trials: &[Trial], provenance: &Provenance, prices: &Prices) -> Self {
        let of_variant = |name: &str| trials.iter().filter(|trial| trial.variant == name).collect::<Vec<_>>();
        let rows: Vec<_> = scenario
            .variants
            .iter()
            .map(|variant| Row::of(&variant.name, &of_variant(&variant.name), prices))
            .collect();
        let verdicts = [Measure::Cost, Measure::Time].map(|measure| Verdict::of(&rows, provenance, measure));
        let place = |verdict: &Verdict| {
            rows.iter().position(|row| verdict.ranked.first().is_some_and(|(best, _)| *best == row.variant))
        };
        let failed =
            rows.iter().flat_map(|row| &row.trials).map(|measured| measured.trial).find(|trial| !trial.passed());
        let failure = failed.map(|trial| match trial.checks.iter().find(|check| !check.passed) {
            Some(check) => format!("{}: expected that {}, but {}", trial.variant, check.expected, check.found),
            None => format!("{}: {}", trial.variant, trial.ending),
        });
        let unsure =
            verdicts.iter().any(|verdict| matches!(verdict.outcome, Standing::Unrepeated | Standing::Unsure { .. }));
        Self {
            cells: rows.iter().map(RowSummary::of).collect(),
            best: [place(&verdicts[0]), place(&verdicts[1])],
            unsure,
            failure,
        }
    }
}

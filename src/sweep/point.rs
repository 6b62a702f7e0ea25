//! The figures at one point of a sweep.

use crate::analysis::{Measure, Row, Standing, Verdict};
use crate::pricing::{Cost, Prices};
use crate::scenario::Scenario;
use crate::trial::{Provenance, Trial};

/// A variant's figures at one point: means over its complete trials.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub trials: usize,
    pub failed: usize,
    pub cost: Cost,
    pub client_cost: Cost,
    pub time_s: Option<f64>,
    pub results: Option<f64>,
    pub api_calls: Option<f64>,
    pub subagents: Option<f64>,
    pub tokens: [Option<f64>; 5],
}

#[derive(Clone, Debug, Default)]
pub struct Point {
    /// One for each variant. None at a point that was not run.
    pub cells: Vec<Cell>,
    /// The cheapest and the fastest variant. Of equals, the first.
    pub best: [Option<usize>; 2],
    /// Measured trials cannot tell the best from the next.
    pub unsure: bool,
    /// Why a variant has no figures here, or does not rank.
    pub trouble: Option<String>,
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
        let trouble =
            rows.iter().flat_map(|row| &row.trials).map(|scored| scored.trial).find(|trial| !trial.passed()).map(
                |trial| {
                    let unmet = trial.checks.iter().find(|check| !check.passed);
                    format!(
                        "{}: {}",
                        trial.variant,
                        unmet.map_or_else(
                            || trial.ending.to_string(),
                            |check| format!("expected that {}, but {}", check.expected, check.found)
                        )
                    )
                },
            );
        let unsure =
            verdicts.iter().any(|verdict| matches!(verdict.outcome, Standing::Unrepeated | Standing::Unsure { .. }));
        Self {
            cells: rows.iter().map(Cell::of).collect(),
            best: [place(&verdicts[0]), place(&verdicts[1])],
            unsure,
            trouble,
        }
    }
}

impl Cell {
    fn of(row: &Row) -> Self {
        Self {
            trials: row.trials.len(),
            failed: row.failed(),
            cost: row.cost(),
            client_cost: row.client_cost(),
            time_s: row.time_s(),
            results: row.mean(|metrics| Some(metrics.results? as f64)),
            api_calls: row.mean(|metrics| Some(metrics.calls as f64)),
            subagents: row.mean(|metrics| Some(metrics.subagents as f64)),
            tokens: row.tokens(),
        }
    }
}

//! What each variant was expected to do, and whether it did.

use indexmap::IndexMap;

use serde_json::json;

use super::{Report, Table, csv};
use crate::trial::Check;

/// How one expectation of a variant fared over its trials.
struct ExpectationResult<'a> {
    variant: &'a str,
    /// A failure, if there is one.
    shown: &'a Check,
    met: usize,
    trials: usize,
}

fn outcomes<'a>(report: &Report<'a>) -> Vec<ExpectationResult<'a>> {
    let mut outcomes = Vec::new();
    for row in &report.rows {
        let mut by_expectation: IndexMap<&str, Vec<&Check>> = IndexMap::new();
        for check in row.trials.iter().flat_map(|measured| &measured.trial.checks) {
            by_expectation.entry(&check.expected).or_default().push(check);
        }
        for checks in by_expectation.into_values() {
            let shown = checks.iter().find(|check| !check.passed).unwrap_or(&checks[0]);
            let met = checks.iter().filter(|check| check.passed).count();
            outcomes.push(ExpectationResult { variant: row.variant, shown, met, trials: checks.len() });
        }
    }
    outcomes
}

pub fn table(report: &Report) -> Table {
    let mut table = Table::new("Expectations").left(["variant", "expected", "found", "met"]);
    for ExpectationResult { variant, shown, met, trials } in outcomes(report) {
        let met = match met {
            0 => "no".to_owned(),
            _ if met == trials => "yes".to_owned(),
            _ => format!("{met} of {trials}"),
        };
        table.row([variant, &shown.expected, &shown.found, &met]);
    }
    table
}

pub fn records(report: &Report) -> Table {
    let line =
        |ExpectationResult { variant, shown, met, trials }| json!([variant, shown.expected, shown.found, met, trials]);
    csv::of_lines(report, &["variant", "expected", "found", "met", "trials"], outcomes(report).into_iter().map(line))
}

//! What each variant was expected to do, and whether it did.

use indexmap::IndexMap;

use super::{Report, Table};
use crate::trial::Check;

pub fn table(report: &Report) -> Table {
    let mut table = Table::new("Expectations").left(["variant", "expected", "found", "met"]);
    for row in &report.rows {
        let mut outcomes: IndexMap<&str, Vec<&Check>> = IndexMap::new();
        for check in row.trials.iter().flat_map(|scored| &scored.trial.checks) {
            outcomes.entry(&check.expected).or_default().push(check);
        }
        for (expected, checks) in outcomes {
            let shown = checks.iter().find(|check| !check.passed).unwrap_or(&checks[0]);
            let met = match checks.iter().filter(|check| check.passed).count() {
                0 => "no".to_owned(),
                passed if passed == checks.len() => "yes".to_owned(),
                passed => format!("{passed} of {}", checks.len()),
            };
            table.row([row.variant, expected, &shown.found, &met]);
        }
    }
    table
}

//! The main table: a row for each variant.

use super::text::{UNKNOWN, count, or_unknown, seconds, times};
use super::{Report, Table, notes, verdict};
use crate::analysis::Row;

pub fn table(report: &Report) -> Table {
    let mut table = Table::new("").left(["variant"]).right([
        "trials",
        "time",
        "ratio",
        "cost",
        "ratio",
        "per pass",
        "results",
        "calls",
        "subagents",
        "tokens in",
        "cached",
        "out",
    ]);
    let repeated = report.rows.iter().any(|row| row.trials.len() != 1 || row.failed() > 0);
    let shortfall = report.rows.iter().any(|row| row.passed() < row.trials.len());
    for row in &report.rows {
        let only_if = |shown: bool, cell: String| if shown { cell } else { String::new() };
        let ratio = |ratio: Option<f64>| ratio.map(times).unwrap_or_default();
        let per_pass = if row.passed() > 0 { row.cost_per_pass().to_string() } else { "none passed".to_owned() };
        let [input, output, read, short, long] = row.tokens();
        let prompt: Option<f64> = [input, read, short, long].into_iter().sum();
        let tokens = |mean: Option<f64>| match mean {
            Some(mean) if row.is_counted() => count(mean.round()),
            Some(mean) if mean > 0.0 => format!("≥ {}", count(mean.round())),
            _ => UNKNOWN.to_owned(),
        };
        table.row([
            row.variant.to_owned(),
            only_if(repeated, trials(row)),
            or_unknown(row.time_s(), seconds),
            ratio(report.time_ratio(row)),
            format!("{}{}", if row.estimated(report.prices).is_some() { "~" } else { "" }, row.cost()),
            ratio(report.cost_ratio(row)),
            only_if(shortfall, per_pass),
            or_unknown(row.mean(|metrics| Some(metrics.results? as f64)), count),
            or_unknown(row.mean(|metrics| Some(metrics.calls as f64)), count),
            or_unknown(row.mean(|metrics| Some(metrics.subagents as f64)), count),
            tokens(prompt),
            tokens(read),
            tokens(output),
        ]);
    }
    table.notes = notes::all(report);
    if shortfall {
        table.note("Per pass: what all trials cost, failed ones included, for each trial that met its expectations.");
    }
    table.without_empty_columns()
}

/// The verdict and its reasons, as notes without a table.
pub fn verdict(report: &Report) -> Table {
    Table { notes: [verdict::sentences(report), verdict::reasons(report)].concat(), ..Table::default() }
}

fn trials(row: &Row) -> String {
    match row.failed() {
        0 => row.trials.len().to_string(),
        failed => format!("{} of {}", row.trials.len() - failed, row.trials.len()),
    }
}

//! Result messages, and what a program gets wrong about them.

use rust_decimal::Decimal;

use super::text::{or_unknown, seconds, shorten};
use super::{Report, Table};
use crate::analysis::answering_result;
use crate::pricing::dollars;
use crate::trial::{Source, Trial};

/// How much of a message's text is shown, in columns.
const TEXT: usize = 100;

/// The messages of each variant's typical trial.
pub fn table(report: &Report) -> Table {
    let (shown, left_out) = report.featured();
    let mut table =
        Table::new("Result messages").left(["variant"]).right(["#", "at", "turns", "running cost"]).left(["text"]);
    if let Some(note) = left_out {
        table.note(note);
    }
    let no_text = if report.run.provenance.source == Source::Import { "(not kept)" } else { "(empty)" };
    for row in shown.into_iter().map(|at| &report.rows[at]) {
        let Some(trial) = row.typical().map(|measured| measured.trial) else { continue };
        for (result, number) in trial.results.iter().flatten().zip(1..) {
            let text = if result.text.is_empty() { no_text.to_owned() } else { shorten(&result.text, TEXT) };
            table.row([
                row.variant.to_owned(),
                format!("{number}"),
                or_unknown(trial.duration_ms, |_| seconds(result.at.ms as f64 / 1000.0)),
                result.turns.to_string(),
                or_unknown(result.total_cost_usd, dollars),
                format!("{}{text}", if result.is_error { "(error) " } else { "" }),
            ]);
        }
        table.notes.extend(pitfalls(trial).into_iter().map(|pitfall| format!("{}: {pitfall}", row.variant)));
    }
    if report.rows.iter().any(|row| row.trials.len() > 1) {
        table.note("These are the messages of each variant's trial of median cost.");
    }
    table
}

fn pitfalls(trial: &Trial) -> Vec<String> {
    let Some(results) = &trial.results else { return vec!["the client's result messages were not seen.".to_owned()] };
    let [first, .., last] = &results[..] else { return Vec::new() };
    // Each lead has a running total of its own.
    if results.iter().any(|result| result.agent != first.agent) {
        return Vec::new();
    }
    let mut text = "a program that stops at the first message".to_owned();
    text += &match answering_result(trial) {
        Some(answer @ 1..) => format!(" misses the answer, which is in message {}", answer + 1),
        _ => " leaves before the end".to_owned(),
    };
    let totals: Option<Vec<Decimal>> = results.iter().map(|result| result.total_cost_usd).collect();
    if let (Some(totals), Some(whole)) = (totals, last.total_cost_usd) {
        let sum = totals.iter().fold(Decimal::ZERO, |sum, total| sum.saturating_add(*total));
        let [seen, whole, sum] = [totals[0], whole, sum].map(dollars);
        text += &format!(", and sees {seen} of {whole}. One that adds up the running costs gets {sum}");
    }
    vec![text + "."]
}

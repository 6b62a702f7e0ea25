//! Two runs side by side, with what has changed and what it costs.

use rust_decimal::prelude::ToPrimitive;
use serde_json::{Value, json};

use super::text::{UNKNOWN, count, list, or_unknown, seconds, signed};
use super::{Format, Report, Table, json, provenance};
use crate::analysis::{Change, Difference, Digest};
use crate::check::Comparison;
use crate::pricing::{Bound, Cost, Prices};
use crate::trial::{Run, Source};

/// How many changes a variant gets before the rest are counted.
const MAX_CHANGES: usize = 8;
pub(super) const FIGURES: [&str; 6] = ["cost before", "cost now", "change", "calls", "subagents", "results"];

pub(super) fn sentence(change: &Change) -> String {
    let tokens = |tokens: u64| count(tokens as f64);
    let what = match &change.what {
        Difference::Size { part, then: 0, now } => format!("{part} is new, with {} tokens", tokens(*now)),
        Difference::Size { part, then, now: 0 } => format!("{part} is gone, which had {} tokens", tokens(*then)),
        Difference::Size { part, then, now } => {
            let each = if change.agent == "lead" { "" } else { ", on average over these agents" };
            let verb = if now > then { "grew" } else { "shrank" };
            format!(
                "{part} {verb} by {} tokens, from {} to {}{each}",
                tokens(then.abs_diff(*now)),
                tokens(*then),
                tokens(*now)
            )
        }
        Difference::CacheBreak { part, tokens: missed, .. } => {
            format!(
                "the cached prefix now breaks at the {part}, which differs from one request to another, so {} tokens cannot be read from the cache",
                tokens(*missed)
            )
        }
        Difference::Count { of, then, now } => format!("{of} went from {} to {}", count(*then), count(*now)),
        Difference::Models { then, now } => format!("runs on {} and no longer on {}", list(now), list(then)),
    };
    let usd = change.usd.map(|usd| usd.round_dp(6)).filter(|usd| !usd.is_zero());
    format!(
        "{}: {what}{}",
        change.agent,
        usd.map(|usd| format!(" (about {} a trial)", signed(usd))).unwrap_or_default()
    )
}

pub(super) fn explanation(comparison: &Comparison) -> Vec<String> {
    let mut lines: Vec<_> = comparison.changes.iter().take(MAX_CHANGES).map(sentence).collect();
    let more = comparison.changes.len() - lines.len();
    if more > 0 {
        lines.push(format!("and {more} smaller changes, which --format json lists"));
    }
    lines
}

/// The cells under [`FIGURES`].
pub(super) fn figures(comparison: &Comparison, prices: &Prices) -> [String; 6] {
    let sides = [&comparison.old, &comparison.new];
    let [before, now] =
        sides.map(|side| side.as_ref().map_or("none".to_owned(), |digest| digest.cost(prices).to_string()));
    let pair = |figure: fn(&Digest) -> Option<String>| {
        // A variant without a baseline has one figure, and one that has failed must not pass for unchanged.
        let shown = sides.into_iter().skip(usize::from(comparison.old.is_none()));
        arrow(shown.map(|side| side.as_ref().and_then(figure).unwrap_or(UNKNOWN.to_owned())).collect())
    };
    let rise = match comparison.costs(prices) {
        Some(_) => or_unknown(comparison.rise(prices), |rise| format!("{:+.1}%", rise * 100.0)),
        None => String::new(),
    };
    [
        before,
        now,
        rise,
        pair(|digest| {
            Some(format!("{}{}", if digest.lacks_calls { "≥ " } else { "" }, count(digest.mean(digest.api_calls))))
        }),
        pair(|digest| Some(count(digest.mean(digest.subagents)))),
        pair(|digest| Some(count(digest.mean(digest.results?)))),
    ]
}

fn arrow(mut figures: Vec<String>) -> String {
    figures.dedup();
    if figures.is_empty() { UNKNOWN.to_owned() } else { figures.join(" → ") }
}

/// The usual row of the variant in `report`, with how it differs from before.
pub(super) fn row_json(comparison: &Comparison, report: &Report) -> Value {
    let absent = crate::analysis::Row::of(&comparison.variant, &[], report.prices);
    let mut row =
        json::row(report.rows.iter().find(|row| row.variant == comparison.variant).unwrap_or(&absent), report);
    let old = comparison.old.as_ref().map(|old| old.cost(report.prices));
    row["old_cost_usd"] = json::usd(old.and_then(|old| old.figure()));
    row["old_cost_bound"] = old.map(|old| json::bound(old.bound)).into();
    row["cost_change"] = comparison.rise(report.prices).map(json::rounded).into();
    let change = |change: &Change| {
        let usd = change.usd.and_then(|usd| usd.to_f64()).map(json::rounded);
        json!({"agent": change.agent, "usd": usd, "text": sentence(change)})
    };
    row["changes"] = comparison.changes.iter().map(change).collect();
    row
}

pub fn render(comparisons: &[Comparison], old: &Run, new: &Run, prices: &Prices, format: Format) -> String {
    let reports = [old, new].map(|run| Report::new(run, prices));
    let sources = [old, new].map(|run| provenance(run, prices));
    if format == Format::Csv {
        return super::csv::flatten(&reports[1], comparisons.iter().map(|one| row_json(one, &reports[1]))).csv();
    }
    if format == Format::Json {
        let rows: Value = comparisons.iter().map(|comparison| row_json(comparison, &reports[1])).collect();
        let (source, [before, now]) = (new.provenance.source, sources);
        return json::pretty(
            &json!({"format": crate::trial::FORMAT, "source": source, "provenance": now, "old_provenance": before, "rows": rows}),
        );
    }
    let mut table = Table::new("").left(["variant"]).right(FIGURES).right(["time"]);
    for comparison in comparisons {
        let only_row = |report: &Report| report.rows.len() == 1 && comparisons.len() == 1;
        let time = |report: &Report| {
            let row = report.rows.iter().find(|row| row.variant == comparison.variant || only_row(report))?;
            Some(or_unknown(row.time_s(), seconds))
        };
        table.row(
            std::iter::once(comparison.variant.clone())
                .chain(figures(comparison, prices))
                .chain([arrow(reports.iter().filter_map(time).collect())]),
        );
        for line in explanation(comparison) {
            table.note(format!("{}: {line}", comparison.variant));
        }
    }
    if comparisons.iter().all(|comparison| comparison.changes.is_empty() && comparison.rise(prices) == Some(0.0)) {
        table.note("Nothing has changed in the requests or the counts.");
    }
    let is_bound = |cost: &Cost| cost.bound == Bound::AtLeast;
    if comparisons.iter().filter_map(|comparison| comparison.costs(prices)).any(|costs| costs.iter().any(is_bound)) {
        table.note("Where a cost is only a lower bound, the size of the change is unknown.");
    }
    if old.provenance.method != new.provenance.method
        && [old, new].iter().all(|run| run.provenance.source != Source::Import)
    {
        table.note("agentfare has changed how it measures between the two runs, so part of any difference is its own.");
    }
    if old.provenance.is_modelled() != new.provenance.is_modelled() {
        table.note("One side is modelled and the other measured, so part of any difference is the model's error.");
    }
    for (side, source) in ["Before", "Now"].into_iter().zip(sources) {
        table.note(format!("{side}: {source}"));
    }
    table.render(format)
}

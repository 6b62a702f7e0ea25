//! Where the time went.

use super::text::{count, or_unknown, seconds};
use super::{Report, Table};
use crate::analysis::{CriticalPath, Row, answer_ms, first_result_ms};
use crate::trial::Trial;

/// A row's means, each with its key in JSON and its name in the table.
pub(super) fn figures(row: &Row) -> [(&'static str, &'static str, Option<f64>); 5] {
    let paths: Vec<_> = row.complete().map(|measured| CriticalPath::of(measured.trial)).collect();
    let mean = |each: Vec<Option<u64>>| {
        let total: f64 = each.iter().map(|ms| Some((*ms)? as f64 / 1000.0)).sum::<Option<_>>()?;
        (!each.is_empty()).then(|| total / each.len() as f64)
    };
    let on_path = |part: fn(&CriticalPath) -> u64| mean(paths.iter().map(|path| path.as_ref().map(part)).collect());
    let moment = |when: fn(&Trial) -> Option<u64>| mean(row.complete().map(|measured| when(measured.trial)).collect());
    [
        ("lead_calls_s", "lead's calls", on_path(|path| path.lead_ms)),
        ("subagent_calls_s", "subagents' calls", on_path(|path| path.subagents_ms)),
        ("between_calls_s", "tools and client", on_path(|path| path.between_ms)),
        ("first_result_s", "first result", moment(first_result_ms)),
        ("answer_s", "answer", moment(answer_ms)),
    ]
}

pub fn table(report: &Report) -> Table {
    let (shown, left_out) = report.featured();
    let mut table = Table::new("Where the time went").left(["variant"]);
    for row in shown.into_iter().map(|at| &report.rows[at]) {
        let figures = figures(row);
        if table.rows.is_empty() {
            table = table.right(figures.map(|(_, name, _)| name)).right(["most at once", "lead's context"]);
        }
        let times = figures.map(|(_, _, mean)| or_unknown(mean, seconds));
        let counts = [
            row.mean(|metrics| Some(metrics.peak_concurrency? as f64)),
            row.mean(|metrics| Some(metrics.lead_context? as f64)),
        ];
        table.row([row.variant.to_owned()].into_iter().chain(times).chain(counts.map(|mean| or_unknown(mean, count))));
    }
    if let Some(note) = left_out {
        table.note(note);
    }
    table.note(
        "The first three columns are the critical path, and add up to the time. \
         The lead's context is its last request and response, in tokens.",
    );
    table
}

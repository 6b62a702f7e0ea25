//! `--format html`: one page that needs nothing else, not even a script.

use askama::Template;

use super::chart::{self, NARROW, WIDE};
use super::text::{plain, plural};
use super::{Report, Table, calls, expectations, money, results, spread, time, variants, verdict};
use crate::analysis::{Breakdown, MeasuredTrial};

/// A page with more lines of tables than these opens slowly. CSV has them all.
const MAX_ROWS: usize = 500;
const MAX_CALLS: usize = 4000;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report<'a>,
    provenance: String,
    verdicts: Vec<String>,
    reasons: Vec<String>,
    parts: Vec<PageSection>,
}

pub(super) enum PageSection {
    Heading(String),
    Table(Table),
    /// Tables that stay closed until they are asked for.
    Folded(String, Vec<Table>),
    /// A chart for a wide screen, and the same for a phone.
    Chart(String, String),
    Note(String),
}

pub(super) fn drawn(draw: impl Fn(u32) -> Option<String>) -> Option<PageSection> {
    Some(PageSection::Chart(draw(WIDE)?, draw(NARROW)?))
}

fn cut(mut table: Table) -> Table {
    let left_out = table.rows.len().saturating_sub(MAX_ROWS) + table.notes.len().saturating_sub(MAX_ROWS);
    table.rows.truncate(MAX_ROWS);
    table.notes.truncate(MAX_ROWS);
    if left_out > 0 {
        table.note(format!("{} left out. --format csv has them all.", plural(left_out, "more line")));
    }
    table
}

pub fn page(report: &Report) -> String {
    let table = |table: Table| (!table.rows.is_empty()).then(|| PageSection::Table(cut(table)));
    let untitled = |table: Table| Table { title: String::new(), ..table };
    let folded = |table: Table| {
        (!table.rows.is_empty()).then(|| PageSection::Folded(table.title.clone(), vec![cut(untitled(table))]))
    };
    let mut main = variants::table(report);
    // The first note is the provenance, which the page gives with the verdict.
    let provenance = main.notes.remove(0);
    let overview = [
        table(main),
        drawn(|width| chart::cost_and_time(report, width)),
        table(spread::table(report)),
        Some(PageSection::Heading("Where the money went".to_owned())),
        drawn(|width| chart::causes(report, width)),
        table(untitled(money::table(report, Breakdown::Cause))),
        folded(money::table(report, Breakdown::Agent)),
        folded(money::table(report, Breakdown::Model)),
        folded(money::table(report, Breakdown::Bucket)),
        table(time::table(report)),
        drawn(|width| chart::context(report, width)),
        table(results::table(report)),
        folded(expectations::table(report)),
    ];
    let parts = overview.into_iter().flatten().chain(trials(report)).collect();
    page_of(report, provenance, verdict::sentences(report), verdict::reasons(report), parts)
}

/// A page that leads with `verdicts` and their `reasons`.
pub(super) fn page_of(
    report: &Report,
    provenance: String,
    verdicts: Vec<String>,
    reasons: Vec<String>,
    parts: Vec<PageSection>,
) -> String {
    let page = Page { report, provenance, verdicts, reasons, parts };
    page.render().expect("writing into memory cannot fail") + "\n"
}

/// For each variant the timeline of its typical trial, then the calls of as many trials as fit.
fn trials(report: &Report) -> Vec<PageSection> {
    let (shown, _) = report.featured();
    let mut parts = Vec::new();
    for row in shown.iter().map(|&at| &report.rows[at]) {
        let Some(typical) = row.typical() else { continue };
        parts.push(PageSection::Heading(format!("Inside {}", row.variant)));
        if row.trials.len() > 1 {
            parts.push(PageSection::Note(format!("Trial {}, of median cost.", typical.trial.number)));
        }
        let timeline = drawn(|width| chart::timeline(typical.trial, width));
        parts.push(timeline.unwrap_or(PageSection::Note("No timeline: the calls have no times.".to_owned())));
        let others = row.trials.iter().filter(|measured| !std::ptr::eq(*measured, typical));
        let (mut room, mut listed) = (MAX_CALLS / shown.len(), 0);
        for measured in std::iter::once(typical).chain(others) {
            let MeasuredTrial { trial, metrics } = measured;
            let summary = format!("Trial {}: {}, {}", trial.number, plural(metrics.calls, "call"), metrics.cost);
            match room.checked_sub(metrics.calls + trial.agents.len() + 1) {
                None if listed > 0 => break,
                left => room = left.unwrap_or(0),
            }
            parts.push(PageSection::Folded(
                summary,
                vec![cut(calls::agents(measured, report)), cut(calls::table(measured, report))],
            ));
            listed += 1;
        }
        if listed < row.trials.len() {
            let more = plural(row.trials.len() - listed, "more trial");
            parts.push(PageSection::Note(format!("{more} left out. --format csv --by call has every call.")));
        }
    }
    parts
}

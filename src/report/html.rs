//! `--format html`: one page that needs nothing else, not even a script.

use askama::Template;

use super::chart::{self, NARROW, WIDE};
use super::text::{UNKNOWN, count, or_unknown, plain, plural, seconds};
use super::{Report, Table, expectations, money, notes, results, spread, time, variants, verdict};
use crate::analysis::{Breakdown, CriticalPath, Scored};
use crate::pricing::Cost;
use crate::trial::Count;

/// A page with more lines of tables than these opens slowly. CSV has them all.
const MOST_ROWS: usize = 500;
const MOST_CALLS: usize = 4000;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report<'a>,
    provenance: String,
    verdicts: Vec<String>,
    reasons: Vec<String>,
    parts: Vec<Part>,
}

enum Part {
    Heading(String),
    Table(Table),
    /// Tables that stay closed until they are asked for.
    Folded(String, Vec<Table>),
    /// A chart for a wide screen, and the same for a phone.
    Chart(String, String),
    Note(String),
}

fn drawn(draw: impl Fn(u32) -> Option<String>) -> Option<Part> {
    Some(Part::Chart(draw(WIDE)?, draw(NARROW)?))
}

fn cut(mut table: Table) -> Table {
    for (lines, notes) in [(table.rows.len(), false), (table.notes.len(), true)] {
        if lines > MOST_ROWS {
            if notes {
                table.notes.truncate(MOST_ROWS)
            } else {
                table.rows.truncate(MOST_ROWS)
            }
            table.note(format!("{} left out. --format csv has them all.", plural(lines - MOST_ROWS, "more line")));
        }
    }
    table
}

pub fn page(report: &Report) -> String {
    let table = |table: Table| (!table.rows.is_empty()).then(|| Part::Table(cut(table)));
    let untitled = |table: Table| Table { title: String::new(), ..table };
    let folded =
        |table: Table| (!table.rows.is_empty()).then(|| Part::Folded(table.title.clone(), vec![cut(untitled(table))]));
    let mut main = variants::table(report);
    // The first note is the provenance, which the page gives with the verdict.
    let provenance = main.notes.remove(0);
    let overview = [
        table(main),
        drawn(|width| chart::cost_and_time(report, width)),
        table(spread::table(report)),
        Some(Part::Heading("Where the money went".to_owned())),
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
    let page = Page {
        report,
        provenance,
        verdicts: verdict::sentences(report),
        reasons: verdict::reasons(report),
        parts: overview.into_iter().flatten().chain(trials(report)).collect(),
    };
    page.render().expect("writing into memory cannot fail") + "\n"
}

/// For each variant the timeline of its typical trial, then the calls of as many trials as fit.
fn trials(report: &Report) -> Vec<Part> {
    let (shown, _) = report.featured();
    let mut parts = Vec::new();
    for row in shown.iter().map(|&at| &report.rows[at]) {
        let Some(typical) = row.typical() else { continue };
        parts.push(Part::Heading(format!("Inside {}", row.variant)));
        parts.extend(
            (row.trials.len() > 1).then(|| Part::Note(format!("Trial {}, of median cost.", typical.trial.number))),
        );
        let timeline = drawn(|width| chart::timeline(typical.trial, width));
        parts.push(timeline.unwrap_or(Part::Note("No timeline: the calls have no times.".to_owned())));
        let others = row.trials.iter().filter(|scored| !std::ptr::eq(*scored, typical));
        let (mut room, mut listed) = (MOST_CALLS / shown.len(), 0);
        for scored in std::iter::once(typical).chain(others) {
            let Scored { trial, metrics } = scored;
            let summary = format!("Trial {}: {}, {}", trial.number, plural(metrics.calls, "call"), metrics.cost);
            match room.checked_sub(metrics.calls + trial.agents.len() + 1) {
                None if listed > 0 => break,
                left => room = left.unwrap_or(0),
            }
            parts.push(Part::Folded(summary, vec![cut(agents(scored, report)), cut(calls(scored, report))]));
            listed += 1;
        }
        if listed < row.trials.len() {
            let more = plural(row.trials.len() - listed, "more trial");
            parts.push(Part::Note(format!("{more} left out. --format csv --by call has every call.")));
        }
    }
    parts
}

fn agents(scored: &Scored, report: &Report) -> Table {
    let trial = scored.trial;
    let mut spent = vec![(0, Cost::default()); trial.agents.len()];
    for call in &trial.calls {
        spent[call.agent] = (spent[call.agent].0 + 1, spent[call.agent].1 + trial.cost_of(call, report.prices));
    }
    let mut table = Table::new("").left(["agent"]).right(["calls", "cost"]).left(["task"]);
    for (agent, (calls, cost)) in trial.agents.iter().zip(spent) {
        let figures =
            if agent.unseen { [UNKNOWN; 2].map(String::from) } else { [format!("{calls}"), cost.to_string()] };
        table.row([&agent.name, figures[0].as_str(), &figures[1], &agent.description]);
    }
    table.notes = notes::about(scored, report.prices);
    table.without_empty_columns()
}

fn calls(Scored { trial, .. }: &Scored, report: &Report) -> Table {
    let mut asked = vec![Vec::new(); trial.calls.len()];
    for tool in &trial.tools {
        let error = tool.outcome.filter(|outcome| outcome.is_error());
        asked[tool.call].push(error.map_or(tool.name.to_string(), |error| format!("{} ({error:?})", tool.name)));
    }
    let mut critical = vec![""; trial.calls.len()];
    CriticalPath::of(trial).into_iter().flat_map(|path| path.calls).for_each(|call| critical[call] = "*");
    let figures = ["sent", "took", "input", "cache read", "cache write", "output", "cost"];
    let mut table = Table::new("").right(["#"]).left(["agent", "model"]).right(figures).left(["asked for"]);
    for (index, (call, tools)) in trial.calls.iter().zip(asked).enumerate() {
        let time = |ms: u64| seconds(ms as f64 / 1000.0);
        let tokens = call.tokens();
        let counts =
            [tokens.input, tokens.cache_read, tokens.cache_write(), tokens.output].map(|tokens| match call.count {
                Count::Unknown => UNKNOWN.to_owned(),
                Count::AtLeast => format!("≥ {}", count(tokens as f64)),
                Count::Remetered { .. } => format!("~{}", count(tokens as f64)),
                _ => count(tokens as f64),
            });
        let same = tools.chunk_by(String::eq);
        let tools: Vec<_> = same.map(|same| format!("{} × {}", same.len(), same[0])).collect();
        let start = [
            format!("{}{}", critical[index], index + 1),
            trial.agents[call.agent].name.to_string(),
            call.model.to_string(),
            or_unknown(trial.duration_ms.or(call.ended.map(|ended| ended.ms)), |_| time(call.sent.ms)),
            or_unknown(call.ended, |ended| time(ended.ms.saturating_sub(call.sent.ms))),
        ];
        let did = if call.failed() { "(the call failed)".to_owned() } else { tools.join(", ") };
        table.row(start.into_iter().chain(counts).chain([trial.cost_of(call, report.prices).to_string(), did]));
    }
    table.notes.extend(critical.contains(&"*").then(|| "* is on the critical path.".to_owned()));
    table
}

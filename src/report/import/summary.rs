//! An import for a reader: a few short tables, however many conversations there are.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::analysis::{Share, Spending};
use crate::import::Imported;
use crate::pricing::{Bound, Cost, dollars};
use crate::report::text::{count, list, or_unknown, plural, seconds, shorten};
use crate::report::{Report, Table, notes};

/// How many rows each list shows.
const TOP: usize = 5;
/// The columns that a name or a description may take.
const WIDTH: usize = 36;

pub fn tables(report: &Report, spending: &Spending, imported: &Imported) -> Vec<Table> {
    let mut tables = vec![conversations(report, spending, imported), parts(spending)];
    if spending.subagents.agents > 0 {
        tables.push(subagents(spending));
    }
    tables.push(Table { notes: remarks(report, spending, imported), ..Table::default() });
    tables
}

/// The costliest few of `items`. Equal ones keep their order.
fn costliest<T>(items: impl IntoIterator<Item = T>, cost: impl Fn(&T) -> Cost) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_by_key(|item| Reverse(cost(item).known));
    items.truncate(TOP);
    items
}

/// A heading that says so if it stands over only the costliest.
fn heading(noun: &str, all: usize) -> String {
    if all > TOP { format!("{noun} (top {TOP} of {})", count(all as f64)) } else { noun.to_owned() }
}

fn share(part: &Share, spending: &Spending) -> String {
    let percent = |share: f64| match (part.cost.bound, spending.total.cost.bound) {
        (Bound::Exact, Bound::Exact) => format!("{:.0}%", share * 100.0),
        (_, Bound::Exact) => format!("≥ {:.0}%", (share * 100.0).floor()),
        _ => format!("~{:.0}%", share * 100.0),
    };
    part.share_of(&spending.total).map(percent).unwrap_or_default()
}

fn conversations(report: &Report, spending: &Spending, imported: &Imported) -> Table {
    let (all, Spending { total, subagents, .. }) = (report.rows.len(), spending);
    let mut title = format!("Total: {} in {}", total.cost, plural(all, "conversation"));
    if subagents.agents > 0 {
        title += &format!(". {}: {}", plural(subagents.agents, "subagent"), subagents.cost);
        title.extend(subagents.share_of(total).map(|_| format!(", {} of it", share(subagents, spending))));
    }
    let figures = ["day", "time", "cost", "CLI's total", "subagents", "their cost"];
    let mut table = Table::new(title).left([heading("conversation", all)]).right(figures);
    for (row, split) in costliest(report.rows.iter().zip(&spending.splits), |(row, _)| row.cost()) {
        let delegated = split.delegated();
        table.row([
            shorten(row.variant, WIDTH),
            or_unknown(split.trial.started, |started| imported.period.day_of(started).to_string()),
            or_unknown(row.time_s(), seconds),
            row.cost().to_string(),
            split.trial.client_cost_usd.map(dollars).unwrap_or_default(),
            count(delegated.agents as f64),
            if delegated.agents > 0 { delegated.cost.to_string() } else { String::new() },
        ]);
    }
    table.without_empty_columns()
}

fn calls(part: &Share) -> String {
    or_unknown(part.is_seen().then_some(part.calls as f64), count)
}

fn parts(spending: &Spending) -> Table {
    let figures = ["agents", "calls seen", "cost", "share", "start-up", "work"];
    let mut table = Table::default().left(["by", ""]).right(figures);
    let mut starts = BTreeMap::from([("fresh".into(), spending.fresh), ("fork".into(), spending.forks)]);
    starts.retain(|_, part| part.agents > 0);
    for (by, parts) in [("agent type", &spending.by_type), ("model", &spending.by_model), ("start", &starts)] {
        let mut label = heading(by, parts.len());
        for (name, part) in costliest(parts, |(_, part)| part.cost) {
            let of_subagents = |cost: Cost| if part.has_start_up() { cost.to_string() } else { String::new() };
            table.row([
                std::mem::take(&mut label),
                shorten(name, WIDTH),
                if part.agents > 0 { count(part.agents as f64) } else { String::new() },
                calls(part),
                part.cost.to_string(),
                share(part, spending),
                of_subagents(part.start_up),
                of_subagents(part.work()),
            ]);
        }
    }
    table.without_empty_columns()
}

fn subagents(spending: &Spending) -> Table {
    let names = [heading("subagent", spending.subagents.agents), "type".to_owned()];
    let mut table = Table::default().left(names).right(["calls seen", "cost", "start-up", "work"]);
    for (agent, part) in costliest(spending.splits.iter().flat_map(|split| split.subagents()), |(_, part)| part.cost) {
        let name = if agent.description.is_empty() { &agent.name } else { &agent.description };
        let costs = [part.cost, part.start_up, part.work()].map(|cost| cost.to_string());
        table.row([shorten(name, WIDTH), shorten(&agent.agent_type, WIDTH), calls(part)].into_iter().chain(costs));
    }
    table
}

fn remarks(report: &Report, spending: &Spending, imported: &Imported) -> Vec<String> {
    let mut remarks = vec![notes::provenance(report.run, report.prices)];
    if !imported.damage.is_empty() {
        remarks.push(format!("The total is incomplete: damaged lines in {}.", plural(imported.damage.len(), "file")));
    }
    remarks.extend(imported.skipped_note());
    if imported.undated > 0 {
        remarks.push(format!("Left out for want of a date: {}.", plural(imported.undated, "conversation")));
    }
    if spending.subagents.agents > 0 {
        remarks.push("Start-up is the cost of a subagent's first request, before it writes a token.".to_owned());
    }
    if let [only] = report.rows.as_slice() {
        remarks.extend(notes::remarks(only, report).iter().map(|remark| format!("Note: {remark}")));
        return remarks;
    }
    let unpriced = spending.unpriced();
    if !unpriced.is_empty() {
        remarks.push(format!("No price for {}, which --prices can give.", shorten(&list(unpriced), 2 * WIDTH)));
    }
    let bounded = report.rows.iter().filter(|row| row.cost().bound == Bound::AtLeast).count();
    if bounded > 0 {
        let bounded = plural(bounded, "conversation");
        remarks.push(format!("≥ is a lower bound and ~ a share of what was counted: tokens are missing in {bounded}."));
    }
    remarks.push("--format json or csv has every conversation, with its notes.".to_owned());
    remarks
}

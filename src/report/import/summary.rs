//! An import for a reader: a few short tables, however many conversations there are.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::findings::Findings;
use crate::analysis::{MissCause, Misses, Share, SpawnNode, Spending};
use crate::pricing::{Bound, Cost, dollars};
use crate::report::text::{UNKNOWN, count, list, or_unknown, plural, seconds, shorten};
use crate::report::{Table, notes};

/// The columns that a name or a description may take.
const WIDTH: usize = 36;

pub fn tables(findings: &Findings) -> Vec<Table> {
    let conversations = Table { title: headline(findings), ..conversations(findings) };
    let notes = [vec![notes::provenance(findings.report.run, findings.report.prices)], remarks(findings)].concat();
    let tables = [conversations, shares(findings), subagents(findings), cache_misses(findings)];
    let has_content = |table: &Table| !table.rows.is_empty() || !table.title.is_empty();
    tables.into_iter().filter(has_content).chain([Table { notes, ..Table::default() }]).collect()
}

/// A heading that says so if it stands over only the costliest.
fn heading(noun: &str, all: usize, top: usize) -> String {
    if all > top { format!("{noun} (top {top} of {})", count(all as f64)) } else { noun.to_owned() }
}

fn percent(cost: Cost, spending: &Spending) -> String {
    let percent = |share: f64| match (cost.bound, spending.total.cost.bound) {
        (Bound::Exact, Bound::Exact) => format!("{:.0}%", share * 100.0),
        (_, Bound::Exact) => format!("≥ {:.0}%", (share * 100.0).floor()),
        _ => format!("~{:.0}%", share * 100.0),
    };
    Share { cost, ..Share::default() }.share_of(&spending.total).map(percent).unwrap_or_default()
}

fn estimate(part: &Share) -> String {
    part.estimate().map(|usd| format!("~{}", dollars(usd))).unwrap_or_default()
}

fn cost_with_estimate(part: &Share) -> String {
    part.estimate().map_or_else(|| part.cost.to_string(), |usd| format!("{} (estimate {})", part.cost, dollars(usd)))
}

pub fn headline(Findings { spending, .. }: &Findings) -> String {
    let Spending { total, subagents, splits, .. } = spending;
    let mut title = format!("Total: {} in {}", cost_with_estimate(total), plural(splits.len(), "conversation"));
    if subagents.agents > 0 {
        title += &format!(". {}: {}", plural(subagents.agents, "subagent"), cost_with_estimate(subagents));
        if subagents.share_of(total).is_some() {
            title += &format!(", {} of it", percent(subagents.cost, spending));
        }
    }
    title
}

pub fn conversations(findings @ Findings { report, spending, imported, top, .. }: &Findings) -> Table {
    let figures = ["day", "time", "cost", "estimate", "CLI's total", "subagents", "their cost"];
    let mut table = Table::default().left([heading("conversation", report.rows.len(), *top)]).right(figures);
    for (row, split) in findings.costliest(report.rows.iter().zip(&spending.splits), |(row, _)| row.cost()) {
        let delegated = split.delegated();
        table.row([
            shorten(row.variant, WIDTH),
            or_unknown(split.trial.started, |started| imported.period.day_of(started).to_string()),
            or_unknown(row.time_s(), seconds),
            row.cost().to_string(),
            estimate(&split.total()),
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

/// One way to divide the cost, with the parts that are shown.
pub struct Grouping {
    pub heading: String,
    pub parts: Vec<(String, Share)>,
}

/// By agent type, model, start, depth, project and week. The last three are left out where they have one part.
pub fn groupings(findings @ Findings { spending, groups, top, .. }: &Findings) -> Vec<Grouping> {
    let costliest = |noun: &str, parts: Vec<(&str, &Share)>| Grouping {
        heading: heading(noun, parts.len(), *top),
        parts: findings
            .costliest(parts.into_iter().map(|(name, part)| (name.to_owned(), *part)), |(_, part)| part.cost),
    };
    let starts = [("fork", &spending.forks), ("fresh", &spending.fresh)];
    let mut all = vec![
        costliest("agent type", spending.by_type.iter().map(|(name, part)| (name.as_str(), part)).collect()),
        costliest("model", spending.by_model.iter().map(|(name, part)| (name.as_str(), part)).collect()),
        costliest("start", starts.into_iter().filter(|(_, part)| part.agents > 0).collect()),
    ];
    if groups.by_depth.len() > 1 {
        let name = |depth| if depth == 1 { "1, asked for".to_owned() } else { format!("{depth}, nested") };
        let parts = groups.by_depth.iter().take(*top).map(|(depth, part)| (name(*depth), *part)).collect();
        all.push(Grouping { heading: heading("depth", groups.by_depth.len(), *top), parts });
    }
    if groups.by_project.len() > 1 {
        let parts = groups.by_project.iter().map(|(name, part)| (name.unwrap_or(UNKNOWN), part));
        all.push(costliest("project", parts.collect()));
    }
    if let weeks @ 2.. = groups.by_week.len() {
        let latest = groups.by_week.iter().skip(weeks.saturating_sub(*top));
        all.push(Grouping {
            heading: if weeks > *top { format!("week (last {top} of {})", count(weeks as f64)) } else { "week".into() },
            parts: latest.map(|(monday, part)| (or_unknown(*monday, |day| day.to_string()), *part)).collect(),
        });
    }
    all
}

pub fn shares(findings: &Findings) -> Table {
    let figures = ["agents", "calls seen", "cost", "estimate", "share", "start-up", "work"];
    let mut table = Table::default().left(["by", ""]).right(figures);
    for Grouping { mut heading, parts } in groupings(findings) {
        for (name, part) in &parts {
            let of_subagents = |cost: Cost| if part.has_start_up() { cost.to_string() } else { String::new() };
            table.row([
                std::mem::take(&mut heading),
                shorten(name, WIDTH),
                if part.agents > 0 { count(part.agents as f64) } else { String::new() },
                calls(part),
                part.cost.to_string(),
                estimate(part),
                percent(part.cost, &findings.spending),
                of_subagents(part.start_up),
                of_subagents(part.work()),
            ]);
        }
    }
    table.without_empty_columns()
}

/// The subagents that cost most, with those that they started.
pub fn subagents(findings @ Findings { spending, groups, top, .. }: &Findings) -> Table {
    let names = [heading("subagent", spending.subagents.agents, *top), "type".to_owned()];
    let figures = ["depth", "calls seen", "cost", "start-up", "work", "nested", "subtree cost"];
    let mut table = Table::default().left(names).right(figures);
    let has_nesting = groups.by_depth.len() > 1;
    for node in findings.costliest(groups.trees.iter().flatten(), |node| node.subtree.cost) {
        let SpawnNode { agent, depth, own, subtree, .. } = node;
        let if_nesting = |cell: String| if has_nesting { cell } else { String::new() };
        table.row([
            shorten(if agent.description.is_empty() { &agent.name } else { &agent.description }, WIDTH),
            shorten(&agent.agent_type, WIDTH),
            if_nesting(depth.to_string()),
            calls(own),
            own.cost.to_string(),
            own.start_up.to_string(),
            own.work().to_string(),
            if_nesting(count((subtree.agents - 1) as f64)),
            if_nesting(subtree.cost.to_string()),
        ]);
    }
    Table { notes: about_subagents(findings), ..table.without_empty_columns() }
}

fn about_subagents(Findings { spending, groups, .. }: &Findings) -> Vec<String> {
    let mut sentences = Vec::new();
    if let (Some(asked_for), Some((deepest @ 2.., _))) = (groups.by_depth.get(&1), groups.by_depth.last_key_value()) {
        let nested = count((spending.subagents.agents - asked_for.agents) as f64);
        let cost: Cost = groups.by_depth.values().skip(1).map(|part| part.cost).sum();
        let lead = if spending.splits.len() > 1 { "leads" } else { "lead" };
        let asked_for = plural(asked_for.agents, "subagent");
        sentences.push(format!(
            "The {lead} asked for {asked_for}, and they started {nested} more, {deepest} deep, for {cost}."
        ));
    }
    for (part, how) in [(&groups.costly_starts, "cost"), (&groups.likely_costly_starts, "are estimated to have cost")] {
        if part.agents > 0 {
            let (agents, start_up, work) = (plural(part.agents, "subagent"), part.start_up, part.work());
            let how = if part.agents == 1 { how.replace("are ", "is ") } else { how.to_owned() };
            sentences.push(format!("{agents} {how} more to start than to work: {start_up} against {work}."));
        }
    }
    sentences
}

pub fn miss_label(cause: &MissCause) -> String {
    match cause {
        MissCause::Expired => "expired in a pause".to_owned(),
        MissCause::PrefixChanged(None) => "prefix changed".to_owned(),
        MissCause::PrefixChanged(Some(reason)) => format!("prefix changed: {}", shorten(reason, WIDTH)),
        MissCause::ModelSwitched => "model switched".to_owned(),
        MissCause::Unknown => "cause unknown".to_owned(),
    }
}

pub fn cache_misses(Findings { spending, groups, .. }: &Findings) -> Table {
    let mut table = Table::default().left(["cache misses"]).right(["calls", "tokens", "extra cost", "share"]);
    let mut causes = Vec::from_iter(&groups.cache_misses);
    causes.sort_by_key(|(_, misses)| Reverse(misses.cost.known));
    for (cause, Misses { calls, tokens, cost }) in causes {
        let counts = [*calls as f64, *tokens as f64].map(count);
        table.row([miss_label(cause)].into_iter().chain(counts).chain([cost.to_string(), percent(*cost, spending)]));
    }
    table
}

pub fn remarks(findings @ Findings { report, spending, imported, groups, .. }: &Findings) -> Vec<String> {
    let mut remarks = Vec::new();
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
    if !groups.cache_misses.is_empty() {
        remarks.push("A miss's extra cost is what it paid beyond reading the same tokens from the cache.".to_owned());
    }
    if spending.total.estimate().is_some() {
        remarks.push("An estimate adds the output that placeholder counts lack, from the size of the text.".to_owned());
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
    remarks.extend(commonest_notes(findings));
    remarks.push("--top N lists more, and --format json or csv has every conversation, with its notes.".to_owned());
    remarks
}

/// The notes that most conversations have, each said once.
fn commonest_notes(Findings { imported, top, .. }: &Findings) -> impl Iterator<Item = String> {
    let mut counts: IndexMap<&str, usize> = IndexMap::new();
    for trial in &imported.run.trials {
        for note in trial.gaps.iter().map(|gap| &gap.0).chain(&trial.flags) {
            *counts.entry(note).or_default() += 1;
        }
    }
    counts.sort_by_key(|_, count| Reverse(*count));
    counts.into_iter().take(*top).map(|(note, count)| format!("In {}: {note}.", plural(count, "conversation")))
}

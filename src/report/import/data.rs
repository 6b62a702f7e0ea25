//! An import as JSON and CSV: the rows of any run, with what their subagents spent.

use std::collections::BTreeMap;

use compact_str::CompactString;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::findings::Findings;
use crate::analysis::{CacheMisses, Groups, Share, SpawnNode};
use crate::api::Tokens;
use crate::import::Damage;
use crate::pricing::Cost;
use crate::report::csv;
use crate::report::json::{self, bound, rounded, usd};
use crate::trial::Role;

/// How many of the files that were passed over for one reason are named.
const NAMED_FILES: usize = 10;

pub fn csv(findings: &Findings) -> String {
    csv::flatten(&findings.report, (0..findings.report.rows.len()).map(|index| row(index, findings))).csv()
}

/// The long lists have an item on each line, so that none of them is ever held as a tree of values.
pub fn json(findings @ Findings { report, spending, imported, groups, .. }: &Findings) -> String {
    #[derive(Serialize)]
    struct ImportJson {
        #[serde(flatten)]
        head: Value,
        rows: Vec<Box<RawValue>>,
        subagents: Vec<Box<RawValue>>,
    }
    fn line(item: impl Serialize) -> Box<RawValue> {
        to_raw_value(&item).expect("an item is JSON")
    }
    let mut head = json::value(&report.without_rows());
    head.as_object_mut().map(|fields| fields.shift_remove("rows"));
    head["incomplete"] = imported.is_incomplete().into();
    let damaged = |damage: &Damage| json!({"file": damage.file, "lines": damage.lines, "count": damage.count});
    head["damaged"] = imported.damage.iter().map(damaged).collect();
    let skipped = imported.skipped.iter().map(|(reason, files)| {
        json!({"reason": reason, "count": files.len(), "files": Vec::from_iter(files.iter().take(NAMED_FILES))})
    });
    head["passed_over"] = skipped.collect();
    head["summary"] = summary(findings);
    let rows = (0..report.rows.len()).into_par_iter().map(|index| line(row(index, findings)));
    let subagents = (spending.splits.par_iter().zip(&groups.trees))
        .flat_map_iter(|(split, tree)| tree.iter().map(|node| line(Subagent::of(node, &split.trial.variant))));
    let document = ImportJson { head, rows: rows.collect(), subagents: subagents.collect() };
    serde_json::to_string_pretty(&document).expect("a document is JSON") + "\n"
}

fn row(index: usize, Findings { report, spending, groups, .. }: &Findings) -> Value {
    let split = &spending.splits[index];
    let (mut row, delegated) = (json::row(&report.rows[index], report), split.delegated());
    let missed: Cost = groups.misses_by_conversation[index].values().map(|misses| misses.cost).sum();
    row["title"] = split.trial.settings.title.clone().into();
    row["started"] = json!(split.trial.started);
    row["subagent_cost_usd"] = usd(delegated.cost.figure());
    row["subagent_cost_bound"] = bound(delegated.cost.bound).into();
    row["project"] = json!(split.trial.project);
    row["cost_estimate_usd"] = usd(split.total().estimate());
    row["cache_miss_usd"] = usd(missed.figure());
    row["spawn_depth"] = groups.trees[index].iter().map(|node| node.depth).max().unwrap_or(0).into();
    row
}

fn cache_misses(all: &CacheMisses) -> Value {
    let records = all.iter().map(|(cause, misses)| {
        json!({
            "cause": cause.name(),
            "reason": cause.reason(),
            "api_calls": misses.calls,
            "tokens": misses.tokens,
            "cost_usd": usd(misses.cost.figure()),
            "cost_bound": bound(misses.cost.bound),
        })
    });
    records.collect()
}

fn spawn_tree(groups: &Groups) -> Value {
    let nested: usize = groups.by_depth.values().skip(1).map(|part| part.agents).sum();
    json!({
        "asked_for": groups.by_depth.get(&1).map_or(0, |part| part.agents),
        "nested": nested,
        "depth": groups.by_depth.len(),
        "by_depth": Value::from_iter(groups.by_depth.iter().map(|(depth, part)| counted(keyed("depth", depth, part), part))),
    })
}

/// The figures of `part`, with a field that says which part it is.
fn keyed(field: &str, key: impl Serialize, part: &Share) -> Value {
    let mut record = json!(Figures::of(part));
    record[field] = json!(key);
    record
}

fn counted(mut record: Value, part: &Share) -> Value {
    record["subagents"] = part.agents.into();
    record
}

fn summary(Findings { spending, groups, .. }: &Findings) -> Value {
    let parts = |parts: &BTreeMap<CompactString, Share>| {
        parts.iter().map(|(name, part)| (name.as_str(), json!(Figures::of(part)))).collect::<Value>()
    };
    json!({
        "conversations": spending.splits.len(),
        "total": Figures::of(&spending.total),
        "subagents": Figures::of(&spending.subagents),
        "subagent_share": spending.subagents.share_of(&spending.total).map(rounded),
        "by_start": {"fresh": Figures::of(&spending.fresh), "fork": Figures::of(&spending.forks)},
        "by_agent_type": parts(&spending.by_type),
        "by_model": parts(&spending.by_model),
        "by_project": Value::from_iter(groups.by_project.iter().map(|(name, part)| keyed("project", name, part))),
        "by_week": Value::from_iter(groups.by_week.iter().map(|(monday, part)| keyed("week", monday, part))),
        "spawn_tree": spawn_tree(groups),
        "start_up_exceeds_work": counted(json!(Figures::of(&groups.costly_starts)), &groups.costly_starts),
        "cache_misses": cache_misses(&groups.cache_misses),
        "unpriced_models": spending.unpriced(),
    })
}

#[derive(Serialize)]
struct Subagent<'a> {
    variant: &'a str,
    name: &'a str,
    agent_type: &'a str,
    start: Role,
    description: &'a str,
    #[serde(flatten)]
    figures: Figures,
    start_up_exceeds_work: Option<bool>,
    parent: Option<&'a str>,
    depth: usize,
    descendants: usize,
    subtree_cost_usd: Value,
    subtree_cost_bound: &'static str,
}

impl<'a> Subagent<'a> {
    fn of(SpawnNode { agent, parent, depth, own, subtree }: &SpawnNode<'a>, variant: &'a str) -> Self {
        Self {
            variant,
            name: &agent.name,
            agent_type: &agent.agent_type,
            start: agent.role,
            description: &agent.description,
            figures: Figures::of(own),
            start_up_exceeds_work: own.start_up_exceeds_work(),
            parent: parent.map(|parent| parent.name.as_str()),
            depth: *depth,
            descendants: subtree.agents - 1,
            subtree_cost_usd: usd(subtree.cost.figure()),
            subtree_cost_bound: bound(subtree.cost.bound),
        }
    }
}

#[derive(Serialize)]
struct Figures {
    cost_usd: Value,
    cost_bound: &'static str,
    cost_estimate_usd: Value,
    api_calls: Option<usize>,
    tokens: Option<Tokens>,
    #[serde(flatten)]
    start_up: Option<StartUp>,
}

#[derive(Serialize)]
struct StartUp {
    start_up_usd: Value,
    start_up_bound: &'static str,
    work_usd: Value,
}

impl Figures {
    fn of(part: &Share) -> Self {
        Self {
            cost_usd: usd(part.cost.figure()),
            cost_bound: bound(part.cost.bound),
            cost_estimate_usd: usd(part.estimate()),
            api_calls: part.is_seen().then_some(part.calls),
            tokens: part.is_seen().then_some(part.tokens),
            start_up: part.has_start_up().then(|| StartUp {
                start_up_usd: usd(part.start_up.figure()),
                start_up_bound: bound(part.start_up.bound),
                work_usd: usd(part.work().figure()),
            }),
        }
    }
}

//! An import as JSON and CSV: the rows of any run, with what their subagents spent.

use std::collections::BTreeMap;

use compact_str::CompactString;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::analysis::{Row, Share, Spending, Split};
use crate::api::Tokens;
use crate::import::{Damage, Imported};
use crate::report::json::{self, bound, rounded, usd};
use crate::report::{Report, csv};
use crate::trial::{Agent, Role};

/// How many of the files that were passed over for one reason are named.
const NAMED_FILES: usize = 10;

pub fn csv(report: &Report, spending: &Spending) -> String {
    csv::flatten(report, report.rows.iter().zip(&spending.splits).map(|(one, split)| row(one, split, report))).csv()
}

/// The long lists have an item on each line, so that none of them is ever held as a tree of values.
pub fn json(report: &Report, spending: &Spending, imported: &Imported) -> String {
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
    head["summary"] = summary(spending);
    let rows = report.rows.par_iter().zip(&spending.splits).map(|(one, split)| line(row(one, split, report)));
    let subagents = (spending.splits.par_iter())
        .flat_map_iter(|split| split.subagents().map(move |(agent, part)| line(Subagent::of(agent, part, split))));
    let document = ImportJson { head, rows: rows.collect(), subagents: subagents.collect() };
    serde_json::to_string_pretty(&document).expect("a document is JSON") + "\n"
}

fn row(row: &Row, split: &Split, report: &Report) -> Value {
    let (mut row, delegated) = (json::row(row, report), split.delegated());
    row["title"] = split.trial.settings.title.clone().into();
    row["started"] = json!(split.trial.started);
    row["subagent_cost_usd"] = usd(delegated.cost.figure());
    row["subagent_cost_bound"] = bound(delegated.cost.bound).into();
    row
}

fn summary(spending: &Spending) -> Value {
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
}

impl<'a> Subagent<'a> {
    fn of(Agent { name, agent_type, description, role, .. }: &'a Agent, part: &Share, split: &Split<'a>) -> Self {
        Self { variant: &split.trial.variant, name, agent_type, start: *role, description, figures: Figures::of(part) }
    }
}

#[derive(Serialize)]
struct Figures {
    cost_usd: Value,
    cost_bound: &'static str,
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

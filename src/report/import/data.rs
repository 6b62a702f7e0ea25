//! An import as JSON and CSV: the rows of any run, with what their subagents spent.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::analysis::{Part, Row, Spending, Split};
use crate::import::Damage;
use crate::report::json::{self, bound, rounded, usd};
use crate::report::{Report, csv};
use crate::trial::Agent;

pub fn csv(report: &Report, spending: &Spending) -> String {
    csv::flatten(report, report.rows.iter().zip(&spending.splits).map(|(one, split)| row(one, split, report))).csv()
}

/// The long lists have an item on each line, so that none of them is ever held as a tree of values.
pub fn json(report: &Report, spending: &Spending, damage: &[Damage]) -> String {
    #[derive(Serialize)]
    struct Document {
        #[serde(flatten)]
        head: Value,
        rows: Vec<Box<RawValue>>,
        subagents: Vec<Box<RawValue>>,
    }
    let line = |value: Value| to_raw_value(&value).expect("a value is JSON");
    let mut head = json::value(&report.without_rows());
    head.as_object_mut().map(|fields| fields.shift_remove("rows"));
    head["incomplete"] = (!damage.is_empty()).into();
    let damaged = |damage: &Damage| json!({"file": damage.file, "lines": damage.lines, "count": damage.count});
    head["damaged"] = damage.iter().map(damaged).collect();
    head["summary"] = summary(spending);
    let rows = report.rows.par_iter().zip(&spending.splits).map(|(one, split)| line(row(one, split, report)));
    let subagents = (spending.splits.par_iter())
        .flat_map_iter(|split| split.subagents().map(move |(agent, part)| line(subagent(agent, part, split))));
    let document = Document { head, rows: rows.collect(), subagents: subagents.collect() };
    serde_json::to_string_pretty(&document).expect("a document is JSON") + "\n"
}

fn row(row: &Row, split: &Split, report: &Report) -> Value {
    let (mut row, delegated) = (json::row(row, report), split.delegated());
    row["title"] = split.trial.settings["title"].clone();
    row["started"] = json!(split.trial.started);
    row["subagent_cost_usd"] = usd(delegated.cost.figure());
    row["subagent_cost_bound"] = bound(delegated.cost.bound).into();
    row
}

fn summary(spending: &Spending) -> Value {
    let parts = |parts: &BTreeMap<&str, Part>| parts.iter().map(|(name, one)| (*name, part(one))).collect::<Value>();
    json!({
        "conversations": spending.splits.len(),
        "total": part(&spending.total),
        "subagents": with_start_up(part(&spending.subagents), &spending.subagents),
        "subagent_share": spending.subagents.share_of(&spending.total).map(rounded),
        "by_start": {
            "fresh": with_start_up(part(&spending.fresh), &spending.fresh),
            "fork": with_start_up(part(&spending.forks), &spending.forks),
        },
        "by_agent_type": parts(&spending.by_type),
        "by_model": parts(&spending.by_model),
        "unpriced_models": spending.unpriced(),
    })
}

fn subagent(agent: &Agent, spent: &Part, split: &Split) -> Value {
    let mut fields = with_start_up(part(spent), spent);
    if spent.calls == 0 && spent.cost.figure().is_none() {
        (fields["api_calls"], fields["tokens"]) = (Value::Null, Value::Null);
    }
    fields["variant"] = split.trial.variant.as_str().into();
    fields["name"] = agent.name.as_str().into();
    fields["agent_type"] = agent.agent_type.as_str().into();
    fields["start"] = json!(agent.role);
    fields["description"] = agent.description.as_str().into();
    fields
}

fn part(part: &Part) -> Value {
    json!({
        "cost_usd": usd(part.cost.figure()),
        "cost_bound": bound(part.cost.bound),
        "api_calls": part.calls,
        "tokens": part.tokens,
    })
}

fn with_start_up(mut fields: Value, part: &Part) -> Value {
    fields["start_up_usd"] = usd(part.start_up.figure());
    fields["start_up_bound"] = bound(part.start_up.bound).into();
    fields["work_usd"] = usd(part.work().figure());
    fields
}

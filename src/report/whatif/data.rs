//! `whatif` as JSON and CSV.

use serde_json::{Value, json};

use super::figures::{AS_RUN, Findings};
use super::summary;
use crate::report::json::{bound, pretty, rounded, usd};
use crate::report::{csv, notes};
use crate::trial::FORMAT;
use crate::whatif::{Advice, Estimate, Scope, VariantRow};

const RANGES: [&str; 3] = ["cost_range", "time_range", "cost_change_range"];

fn likely(estimate: Option<Estimate>) -> Option<f64> {
    estimate.map(|estimate| rounded(estimate.likely))
}

fn range(estimate: Option<Estimate>) -> Option<[f64; 2]> {
    estimate.map(|estimate| [estimate.low, estimate.high].map(rounded))
}

/// `None` stands for what was run.
fn row(findings: &Findings, row: Option<&VariantRow>) -> Value {
    let (whatif, (calls, subagents)) = (findings.whatif, findings.counts());
    let exactly = |figure: Option<f64>| figure.map(|figure| Estimate::spanning(figure, []));
    let cost = row.map_or(exactly(findings.as_run_usd()), |row| findings.cost_usd(row));
    let time = row.map_or(exactly(whatif.time_s), |row| findings.time_s(row));
    let ratio =
        |own: Option<Estimate>, as_run: Option<f64>| Some(rounded(own?.likely / as_run.filter(|whole| *whole > 0.0)?));
    let (unchanged, exact) = (Default::default(), whatif.cost.if_exact().and(findings.as_run_usd()));
    let difference = row.map_or(Some(&unchanged), |row| row.difference.as_ref());
    json!({
        "variant": row.map_or(AS_RUN, |row| row.name),
        "trials": whatif.conversations.len(),
        "failed": 0,
        "time_s": likely(time),
        "time_range": range(time),
        "time_ratio": ratio(time, whatif.time_s),
        "cost_usd": if row.is_none() { usd(whatif.cost.figure()) } else { likely(cost).into() },
        "cost_range": range(cost),
        "cost_bound": if cost.is_some() { bound(whatif.cost.bound) } else { "unknown" },
        "cost_ratio": ratio(cost, exact),
        "cost_change_usd": likely(difference.map(|difference| difference.cost_usd)),
        "cost_change_range": range(difference.map(|difference| difference.cost_usd)),
        "cost_verdict": row.map(VariantRow::verdict),
        "basis": row.map_or(json!("as_run"), |row| json!(row.basis)),
        "changed": row.map_or(0, |row| row.changed),
        "api_calls": difference.map(|difference| calls.saturating_add_signed(difference.calls as isize)),
        "subagents": difference.map(|difference| subagents.saturating_add_signed(difference.subagents as isize)),
        "modelled": row.is_some() || findings.run.provenance.is_modelled(),
        "notes": row.map(summary::unknowns).unwrap_or_default(),
    })
}

fn rows(findings: &Findings) -> impl Iterator<Item = Value> {
    std::iter::once(None).chain(findings.whatif.rows.iter().map(Some)).map(|one| row(findings, one))
}

pub fn csv(findings: &Findings) -> String {
    let records = rows(findings).map(|mut row| {
        for key in RANGES {
            row[key] = json!({"low": row[key][0], "high": row[key][1]});
        }
        // Each line gets that column with its source.
        row.as_object_mut().map(|fields| fields.shift_remove("modelled"));
        (row, &findings.run.provenance)
    });
    let mut table = csv::of_records(records);
    let modelled = table.columns.iter().position(|column| column.header == "modelled");
    for cell in table.rows.iter_mut().skip(1).filter_map(|line| line.get_mut(modelled?)) {
        *cell = true.to_string();
    }
    table.csv()
}

fn advice(advice: &Advice) -> Value {
    let (agent_type, projects) = match &advice.scope {
        Scope::AgentType(name) => (Some(name), None),
        Scope::Projects(projects) => (None, Some(projects)),
    };
    json!({
        "variant": advice.variant,
        "saving_usd": rounded(-advice.cost_usd.likely),
        "saving_range": [rounded(-advice.cost_usd.high), rounded(-advice.cost_usd.low)],
        "basis": advice.basis,
        "agent_type": agent_type,
        "projects": projects,
        "file": advice.file,
        "setting": advice.setting,
    })
}

pub fn json(findings: &Findings) -> String {
    let (whatif, provenance) = (findings.whatif, &findings.run.provenance);
    let conversations = whatif.conversations.iter().map(|conversation| {
        json!({
            "name": conversation.trial.variant,
            "project": conversation.trial.project,
            "cost_usd": usd(conversation.as_run.cost.figure()),
            "cost_bound": bound(conversation.as_run.cost.bound),
            "rerun_cost_usd": conversation.rerun_usd.map(rounded),
        })
    });
    pretty(&json!({
        "format": FORMAT,
        "source": provenance.source,
        "client": provenance.client,
        "modelled": true,
        "provenance": notes::provenance(findings.run, findings.prices),
        "rows": rows(findings).collect::<Value>(),
        "unchanged": whatif.unchanged,
        "advice": whatif.advice.iter().map(advice).collect::<Value>(),
        "notes": summary::notes(findings),
        "rerun_error": whatif.rerun_error().map(|(error, _)| rounded(error)),
        "conversations": conversations.collect::<Value>(),
    }))
}

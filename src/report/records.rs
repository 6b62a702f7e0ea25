//! A line for each trial or call, with unrounded figures, for a spreadsheet.

use serde_json::json;

use super::csv::flatten;
use super::json::{bound, usd};
use super::{Report, Table, notes};
use crate::analysis::{Scored, is_timed};
use crate::trial::Count;

fn every_trial<'r>(report: &'r Report) -> impl Iterator<Item = &'r Scored<'r>> {
    report.rows.iter().flat_map(|row| row.trials.iter().chain(&row.superseded))
}

fn in_seconds(ms: Option<u64>) -> Option<f64> {
    ms.map(|ms| ms as f64 / 1000.0)
}

pub fn trials(report: &Report) -> Table {
    let record = |scored: &Scored| {
        let Scored { trial, metrics } = scored;
        json!({
            "variant": trial.variant,
            "trial": trial.number,
            "complete": trial.is_complete(),
            "passed": trial.passed(),
            "time_s": in_seconds(metrics.time_ms),
            "cost_usd": usd(metrics.cost.figure()),
            "cost_bound": bound(metrics.cost.bound),
            "client_cost_usd": usd(trial.client_cost_usd),
            "results": metrics.results,
            "api_calls": metrics.calls,
            "subagents": metrics.subagents,
            "peak_concurrency": metrics.peak_concurrency,
            "lead_context_tokens": metrics.lead_context,
            "tokens": metrics.tokens,
            "notes": notes::about(scored, report.prices).join("; "),
        })
    };
    flatten(report, every_trial(report).map(record))
}

pub fn calls(report: &Report) -> Table {
    let records = every_trial(report).flat_map(|Scored { trial, .. }| {
        trial.calls.iter().zip(1..).map(move |(call, number): (_, u32)| {
            let cost = trial.cost_of(call, report.prices);
            let mut tokens = json!(call.tokens());
            if call.count == Count::Unknown {
                tokens.as_object_mut().into_iter().flatten().for_each(|(_, count)| *count = json!(null));
            }
            json!({
                "variant": trial.variant,
                "trial": trial.number,
                "call": number,
                "agent": trial.agents[call.agent].name,
                "model": call.model,
                "sent_s": in_seconds(is_timed(call).then_some(call.sent.ms)),
                "ended_s": in_seconds(call.ended.map(|ended| ended.ms)),
                "status": call.response.as_ref().map(|response| response.status),
                "cost_usd": usd(cost.figure()),
                "cost_bound": bound(cost.bound),
                "counted": match call.count {
                    Count::Measured => "measured",
                    Count::Modelled => "modelled",
                    Count::Remetered { .. } => "remetered",
                    Count::AtLeast => "at_least",
                    Count::Unknown => "unknown",
                },
                "tokens": tokens,
            })
        })
    });
    flatten(report, records)
}

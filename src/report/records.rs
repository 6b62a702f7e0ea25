//! The tables of a run as lines of unrounded figures, for a spreadsheet.

use indexmap::IndexSet;
use serde_json::json;

use super::csv::{flatten, of_lines};
use super::json::{bound, number, rounded, usd};
use super::{Report, Table, notes, time, verdict};
use crate::analysis::{Breakdown, Interval, Measure, MeasuredTrial, is_timed};
use crate::pricing::{Bound, Cost};
use crate::trial::Count;

const MEASURES: [(Measure, &str); 2] = [(Measure::Cost, "cost_usd"), (Measure::Time, "time_s")];

/// A line for each part of each variant's cost, and one for its total.
pub fn parts(report: &Report, breakdown: Breakdown) -> Table {
    let all: Vec<_> = (0..report.rows.len()).map(|at| report.parts(at, breakdown)).collect();
    // What was not counted or not priced could belong to any part.
    let cost = |at: usize, name: Option<&str>| match (name, report.rows[at].cost()) {
        (Some(name), total) => {
            Cost { known: all[at].get(name).copied().unwrap_or_default(), bound: total.bound.min(Bound::AtLeast) }
        }
        (None, total) => total,
    };
    let spent = |at: usize| all[at].iter().filter(|(_, usd)| !usd.is_zero()).map(|(name, _)| name.as_str());
    let mut lines = Vec::new();
    for (at, row) in report.rows.iter().enumerate() {
        let baseline = report.baseline().map(|_| 0);
        let names: IndexSet<_> = baseline.into_iter().chain([at]).flat_map(spent).collect();
        for name in names.into_iter().map(Some).chain([None]) {
            let own = cost(at, name);
            let difference = baseline.and_then(|baseline| Some(own.if_exact()? - cost(baseline, name).if_exact()?));
            lines.push(json!([
                row.variant,
                name.unwrap_or("total"),
                usd(own.figure()),
                bound(own.bound),
                usd(difference)
            ]));
        }
    }
    of_lines(report, &["variant", breakdown.name(), "cost_usd", "cost_bound", "difference_usd"], lines)
}

pub fn verdicts(report: &Report) -> Table {
    let line = |(measure, name)| {
        let found = report.verdict(measure)?;
        Some(json!([name, found.winner(), verdict::sentence(report, &found, measure)]))
    };
    of_lines(report, &["figure", "winner", "text"], MEASURES.into_iter().filter_map(line))
}

pub fn spread(report: &Report) -> Table {
    let ends =
        |interval: Option<Interval>| interval.map(|Interval { low, high }| (rounded(low), rounded(high))).unzip();
    let mut lines = Vec::new();
    for (measure, name) in MEASURES {
        for (at, row) in report.rows.iter().enumerate() {
            let Some(sample) = report.sample(row, measure).filter(|sample| sample.count > 1) else { continue };
            let baseline = report.baseline().filter(|_| at > 0).and_then(|row| report.sample(row, measure));
            let baseline = baseline.filter(|baseline| baseline.mean > 0.0);
            let [mean, median, min, max] = [sample.mean, sample.median, sample.min, sample.max].map(rounded);
            let (deviation, (low, high)) = (sample.deviation.map(rounded), ends(sample.interval()));
            let ratio = baseline.map(|baseline| rounded(sample.mean / baseline.mean));
            let (least, most) = ends(baseline.and_then(|baseline| sample.ratio_interval(&baseline)));
            lines.push(json!([
                row.variant,
                name,
                sample.count,
                mean,
                low,
                high,
                median,
                deviation,
                min,
                max,
                ratio,
                least,
                most
            ]));
        }
    }
    let columns = [
        "variant",
        "figure",
        "trials",
        "mean",
        "mean_low",
        "mean_high",
        "median",
        "deviation",
        "min",
        "max",
        "ratio",
        "ratio_low",
        "ratio_high",
    ];
    of_lines(report, &columns, lines)
}

pub fn times(report: &Report) -> Table {
    let records = report.rows.iter().map(|row| {
        let mut record = json!({"variant": row.variant});
        for (key, _, mean) in time::figures(row) {
            record[key] = mean.map(rounded).into();
        }
        record["peak_concurrency"] = number(row.mean(|metrics| Some(metrics.peak_concurrency? as f64)));
        record["lead_context_tokens"] = number(row.mean(|metrics| Some(metrics.lead_context? as f64)));
        record
    });
    flatten(report, records)
}

/// The result messages of each variant's trial of median cost.
pub fn results(report: &Report) -> Table {
    let mut lines = Vec::new();
    for MeasuredTrial { trial, .. } in report.rows.iter().filter_map(|row| row.typical()) {
        for (result, number) in trial.results.iter().flatten().zip(1..) {
            let (at, total) = (in_seconds(trial.duration_ms.and(Some(result.at.ms))), usd(result.total_cost_usd));
            lines.push(json!([
                trial.variant,
                trial.number,
                number,
                at,
                result.turns,
                total,
                result.is_error,
                result.text
            ]));
        }
    }
    of_lines(report, &["variant", "trial", "result", "at_s", "turns", "running_cost_usd", "is_error", "text"], lines)
}

fn every_trial<'r>(report: &'r Report) -> impl Iterator<Item = &'r MeasuredTrial<'r>> {
    report.rows.iter().flat_map(|row| row.trials.iter().chain(&row.superseded))
}

fn in_seconds(ms: Option<u64>) -> Option<f64> {
    ms.map(|ms| ms as f64 / 1000.0)
}

pub fn trials(report: &Report) -> Table {
    let record = |measured: &MeasuredTrial| {
        let MeasuredTrial { trial, metrics } = measured;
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
            "notes": notes::about(measured, report.prices).join("; "),
        })
    };
    flatten(report, every_trial(report).map(record))
}

pub fn calls(report: &Report) -> Table {
    let records = every_trial(report).flat_map(|MeasuredTrial { trial, .. }| {
        trial.calls.iter().zip(1..).map(move |(call, number): (_, u32)| {
            let cost = trial.cost_of(call, report.prices);
            let mut tokens = json!(call.tokens());
            if call.count == Count::Unknown {
                for (_, count) in tokens.as_object_mut().into_iter().flatten() {
                    *count = json!(null);
                }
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

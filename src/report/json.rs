//! `--format json`. Its fields are a contract: add to them, but never change one.

use indexmap::IndexMap;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Report, notes, time, verdict};
use crate::analysis::{Breakdown, Interval, Measure, Row, RowSummary, Standing};
use crate::api::Tokens;
use crate::pricing::Bound;
use crate::trial::{FORMAT, Provenance};

/// The whole document, which a command can add its own fields to.
pub fn value(report: &Report) -> Value {
    let provenance = &report.run.provenance;
    let (first, last) = notes::price_dates(report.run, report.prices);
    json!({
        "format": FORMAT,
        "source": provenance.source,
        "scenario": provenance.scenario,
        "client": provenance.client,
        "modelled": provenance.is_modelled(),
        "recording": provenance.recording.as_deref().map(|Provenance { source, client, .. }| {
            json!({"source": source, "client": client})
        }),
        "price_date": (first == last).then_some(first),
        "provenance": notes::provenance(report.run, report.prices),
        "rows": (0..report.rows.len()).map(|at| detailed(at, report)).collect::<Value>(),
        "verdict": {"cost": standing(report, Measure::Cost), "time": standing(report, Measure::Time)},
    })
}

fn standing(report: &Report, measure: Measure) -> Option<Value> {
    let verdict = report.verdict(measure)?;
    let more = match verdict.outcome {
        Standing::Unsure { more, .. } => more,
        _ => None,
    };
    Some(json!({"winner": verdict.winner(), "more_trials": more, "text": verdict::sentence(report, &verdict, measure)}))
}

fn detailed(at: usize, report: &Report) -> Value {
    let one = &report.rows[at];
    let mut fields = row(one, report);
    fields["cost_spread"] = spread(at, report, Measure::Cost).into();
    fields["time_spread"] = spread(at, report, Measure::Time).into();
    fields["timing"] = time::figures(one).into_iter().map(|(key, _, mean)| (key, mean.map(rounded))).collect();
    for breakdown in Breakdown::ALL {
        let parts = report.parts(at, breakdown).into_iter().filter(|(_, amount)| !amount.is_zero());
        fields["cost_by"][breakdown.name()] = parts.map(|(name, amount)| (name, usd(Some(amount)))).collect();
    }
    fields
}

fn spread(at: usize, report: &Report, measure: Measure) -> Option<Value> {
    let sample = report.sample(&report.rows[at], measure).filter(|sample| sample.count > 1)?;
    let baseline = report.baseline().filter(|_| at > 0).and_then(|row| report.sample(row, measure));
    let ends = |interval: Interval| [interval.low, interval.high].map(rounded);
    Some(json!({
        "trials": sample.count,
        "median": rounded(sample.median),
        "deviation": sample.deviation.map(rounded),
        "min": rounded(sample.min),
        "max": rounded(sample.max),
        "interval": sample.interval().map(ends),
        "ratio_interval": baseline.and_then(|baseline| sample.ratio_interval(&baseline)).map(ends),
    }))
}

/// The fields of a row, in the order in which every command writes them. Those that are skipped when absent need the
/// row's trials or its baseline, which a sweep does not keep.
#[derive(Serialize)]
pub(super) struct RowJson<'a> {
    pub variant: &'a str,
    trials: usize,
    failed: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    passed: Option<usize>,
    pub time_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_ratio: Option<Value>,
    pub cost_usd: Value,
    pub cost_bound: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_ratio: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_per_pass_usd: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimated_usd: Option<Value>,
    client_cost_usd: Value,
    pub results: Value,
    pub api_calls: Value,
    pub subagents: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_concurrency: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lead_context_tokens: Option<Value>,
    tokens: IndexMap<&'static str, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    notes: Option<Vec<String>>,
}

impl<'a> RowJson<'a> {
    pub fn of(variant: &'a str, summary: &RowSummary) -> Self {
        Self {
            variant,
            trials: summary.trials,
            failed: summary.failed,
            passed: None,
            time_s: summary.time_s.map(rounded),
            time_ratio: None,
            cost_usd: usd(summary.cost.figure()),
            cost_bound: bound(summary.cost.bound),
            cost_ratio: None,
            cost_per_pass_usd: None,
            estimated_usd: None,
            client_cost_usd: usd(summary.client_cost.figure()),
            results: number(summary.results),
            api_calls: number(summary.api_calls),
            subagents: number(summary.subagents),
            peak_concurrency: None,
            lead_context_tokens: None,
            tokens: Tokens::BUCKETS.into_iter().zip(summary.tokens.map(number)).collect(),
            notes: None,
        }
    }
}

pub(super) fn row(row: &Row, report: &Report) -> Value {
    let fields = RowJson {
        passed: Some(row.passed()),
        time_ratio: Some(report.time_ratio(row).map(rounded).into()),
        cost_ratio: Some(report.cost_ratio(row).map(rounded).into()),
        cost_per_pass_usd: Some(usd(row.cost_per_pass().figure())),
        estimated_usd: Some(usd(row.estimated(report.prices).map_or(Some(Decimal::ZERO), |part| part.figure()))),
        peak_concurrency: Some(number(row.mean(|metrics| Some(metrics.peak_concurrency? as f64)))),
        lead_context_tokens: Some(number(row.mean(|metrics| Some(metrics.lead_context? as f64)))),
        notes: Some(notes::remarks(row, report)),
        ..RowJson::of(row.variant, &RowSummary::of(row))
    };
    json!(fields)
}

pub fn bound(bound: Bound) -> &'static str {
    match bound {
        Bound::Exact => "exact",
        Bound::AtLeast => "at_least",
        Bound::Unknown => "unknown",
    }
}

/// Dollars as a JSON number, far finer than any one token's price.
pub fn usd(amount: Option<Decimal>) -> Value {
    amount.and_then(|amount| amount.round_dp(12).to_f64()).into()
}

/// A mean of counts, which is an integer where it can be.
pub fn number(mean: Option<f64>) -> Value {
    mean.map(|mean| if mean.fract() == 0.0 { json!(mean as u64) } else { json!(rounded(mean)) }).into()
}

/// A figure without the last digits of floating point, which differ between machines.
pub fn rounded(value: f64) -> f64 {
    (value * 1e9).round() / 1e9
}

pub fn pretty(value: &Value) -> String {
    format!("{value:#}\n")
}

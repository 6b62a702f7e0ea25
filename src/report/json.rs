//! `--format json`. Its fields are a contract: add to them, but never change one.

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde_json::{Value, json};

use super::{Report, notes, time, verdict};
use crate::analysis::{Breakdown, Interval, Measure, Row, Standing};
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

pub(super) fn row(row: &Row, report: &Report) -> Value {
    let tokens = Tokens::BUCKETS.into_iter().zip(row.tokens().map(number));
    json!({
        "variant": row.variant,
        "trials": row.trials.len(),
        "failed": row.failed(),
        "passed": row.passed(),
        "time_s": row.time_s().map(rounded),
        "time_ratio": report.time_ratio(row).map(rounded),
        "cost_usd": usd(row.cost().figure()),
        "cost_bound": bound(row.cost().bound),
        "cost_ratio": report.cost_ratio(row).map(rounded),
        "cost_per_pass_usd": usd(row.cost_per_pass().figure()),
        "estimated_usd": usd(row.estimated(report.prices).map_or(Some(Decimal::ZERO), |part| part.figure())),
        "client_cost_usd": usd(row.client_cost().figure()),
        "results": number(row.mean(|metrics| Some(metrics.results? as f64))),
        "api_calls": number(row.mean(|metrics| Some(metrics.calls as f64))),
        "subagents": number(row.mean(|metrics| Some(metrics.subagents as f64))),
        "peak_concurrency": number(row.mean(|metrics| Some(metrics.peak_concurrency? as f64))),
        "lead_context_tokens": number(row.mean(|metrics| Some(metrics.lead_context? as f64))),
        "tokens": tokens.collect::<Value>(),
        "notes": notes::remarks(row, report),
    })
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

//! The verdict in sentences: which variant wins, how surely, and why.

use std::collections::BTreeSet;

use rust_decimal::Decimal;
use serde_json::Value;

use super::Report;
use super::text::{list, plural, seconds, signed, times, usd};
use crate::analysis::{MAX_SUGGESTED_TRIALS, Measure, Parts, Row, Sample, Standing, Unranked, Verdict};
use crate::pricing::dollars;
use crate::trial::{Assumptions, Ranking};

/// A cause that changes by less than this share of the largest change is not named.
const MINOR: Decimal = Decimal::from_parts(15, 0, 0, false, 2);

/// How many preceding variants are searched for the most similar one.
const MAX_NEIGHBOURS: usize = 30;

/// A sentence on cost and one on time, or none where there is nothing to compare.
pub fn sentences(report: &Report) -> Vec<String> {
    let measures = [Measure::Cost, Measure::Time].into_iter();
    measures.filter_map(|measure| Some(sentence(report, &report.verdict(measure)?, measure))).collect()
}

pub(super) fn show(measure: Measure, figure: f64) -> String {
    match measure {
        Measure::Cost => usd(figure),
        Measure::Time => seconds(figure),
    }
}

pub(super) fn sentence(report: &Report, verdict: &Verdict, measure: Measure) -> String {
    let (topic, best) = match measure {
        Measure::Cost => ("Cost", "cheapest"),
        Measure::Time => ("Time", "fastest"),
    };
    let figure = |sample: &Sample| show(measure, sample.mean);
    let mut text = match (&verdict.ranked[..], &verdict.outcome) {
        ([], _) => "no variant can be ranked".to_owned(),
        ([(name, only)], _) => format!("only {name} can be ranked, at {}", figure(only)),
        ([(name, first), (runner_up, second), ..], standing) => match standing {
            Standing::Level(others) => format!("{name} is level with {}, at {}", list(others), figure(first)),
            Standing::Depends(upsets) => {
                let (rival, Ranking { condition, key, .. }) = &upsets[0];
                let others = match upsets.len() - 1 {
                    0 => String::new(),
                    more => format!(", and {} can change it too", plural(more, "more assumption")),
                };
                let advice = match key.as_str() {
                    "" => String::new(),
                    key => format!(". State {key}, or measure it with `agentfare calibrate`"),
                };
                format!(
                    "no sure winner. {name} is {best}, at {}, but {rival} is {condition}{others}{advice}",
                    figure(first)
                )
            }
            Standing::Unrepeated => format!(
                "{name} was {best}, at {}, but one trial cannot tell that from chance. Measure with --trials 5",
                figure(first)
            ),
            Standing::Unsure { rivals, more } => {
                let advice = match more {
                    Some(more) => format!("About {} of each would probably tell", plural(*more, "more trial")),
                    None => format!("Even {} of each probably would not", plural(MAX_SUGGESTED_TRIALS, "trial")),
                };
                format!("the trials cannot tell {name} ({}) from {}. {advice}", figure(first), list(rivals))
            }
            Standing::Wins | Standing::NoContest => {
                let mut next = figure(second);
                if first.mean > 0.0 {
                    next += &format!(", {} as much", times(second.mean / first.mean));
                }
                if let Some(ratio) = second.ratio_interval(first) {
                    next += &format!(" (95% interval {} to {})", times(ratio.low), times(ratio.high));
                }
                format!("{name} is {best}, at {}. Next is {runner_up}, at {next}", figure(first))
            }
        },
    };
    for (why, reason) in [
        (Unranked::NoTrial, "no trial ran"),
        (Unranked::Failed, "trials failed"),
        (Unranked::Unmet, "expectations were not met"),
        (Unranked::CutShort, "the work was cut short"),
        (Unranked::Unknown, "the figure is not known in full"),
    ] {
        let names: Vec<_> = verdict.unranked.iter().filter(|(_, found)| *found == why).map(|(name, _)| name).collect();
        if !names.is_empty() {
            text += &format!(". Not ranked, as {reason}: {}", list(names));
        }
    }
    // It holds for time too, but once is enough.
    if let (Measure::Cost, Some(Assumptions::Untested(why))) = (measure, report.run.provenance.assumptions()) {
        text += &format!(". Whether a winner rests on a default was not tested, because {why}");
    }
    format!("{topic}{}: {text}.", if report.run.provenance.is_modelled() { ", as modelled" } else { "" })
}

/// For each variant, the causes that set its cost apart from that of the variant above it that is most like it.
pub fn reasons<'a>(report: &Report<'a>) -> Vec<String> {
    if report.baseline().is_none() {
        return Vec::new();
    }
    let rows =
        Vec::from_iter(report.rows.iter().zip(report.causes()).filter(|(row, _)| row.cost().if_exact().is_some()));
    let settings: Vec<_> =
        rows.iter().map(|(row, _)| serde_json::json!(row.trials.first().map(|first| &first.trial.settings))).collect();
    let against_nearest = |(place, &own): (usize, &(&Row<'a>, &Parts))| {
        let above = (0..place).rev().take(MAX_NEIGHBOURS);
        explain(rows[above.min_by_key(|&other| differences(&settings[other], &settings[place]))?], own)
    };
    rows.iter().enumerate().filter_map(against_nearest).collect()
}

/// How many keys differ between two variants, apart from what they expect.
fn differences(one: &Value, other: &Value) -> usize {
    if !one.is_object() && !other.is_object() {
        return usize::from(one != other);
    }
    let keys: BTreeSet<_> =
        [one, other].into_iter().filter_map(Value::as_object).flat_map(|table| table.keys()).collect();
    keys.into_iter().filter(|key| *key != "expect").map(|key| differences(&one[key], &other[key])).sum()
}

fn explain((other, before): (&Row, &Parts), (row, after): (&Row, &Parts)) -> Option<String> {
    let difference = Some(row.cost().known - other.cost().known).filter(|difference| !difference.is_zero())?;
    let mut changes: Vec<_> = after.iter().map(|(cause, usd)| (cause, usd - before[cause])).collect();
    changes.sort_by_key(|(_, change)| -change.abs());
    let least = changes[0].1.abs() * MINOR;
    let (main, minor) = changes.split_at(changes.partition_point(|(_, change)| change.abs() >= least));
    let mut parts: Vec<_> = main.iter().map(|(cause, change)| format!("{cause} {}", signed(*change))).collect();
    let rest: Decimal = minor.iter().map(|(_, change)| change).sum();
    if !rest.is_zero() {
        parts.push(format!("the rest {}", signed(rest)));
    }
    let direction = if difference.is_sign_positive() { "more" } else { "less" };
    let amount = dollars(difference.abs());
    Some(format!("{} costs {amount} {direction} than {}: {}.", row.variant, other.variant, list(parts)))
}

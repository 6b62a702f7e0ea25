//! One conversation under every variant. A difference is the changed rerun less the unchanged one, so what the rerun
//! gets wrong in both cancels out.

use std::collections::BTreeMap;

use compact_str::CompactString;
use rust_decimal::prelude::ToPrimitive;

use super::cases::cases;
use super::change::{Basis, Change};
use super::difference::{Difference, Estimate};
use super::extract::segments;
use super::lifetime::reprice;
use super::rerun::Rerunner;
use super::segment::Segment;
use super::settings::applied_slowness;
use crate::analysis::Metrics;
use crate::pricing::Bound;
use crate::scenario::Subagents;
use crate::sim::Unmodelled;
use crate::trial::{Call, Trial};

/// A modelled difference is widened by this share of itself, and by that share of the unchanged figure.
const MARGIN_OF_DIFFERENCE: f64 = 0.2;
const MARGIN_OF_WHOLE: f64 = 0.02;
/// Repeats of one task vary by about this share, so a lead that works alone may do that much more or less. The share is
/// of the whole, but of no more than a multiple of what had been delegated.
const MARGIN_OF_SOLO: f64 = 0.2;
const REACH_OF_SOLO: f64 = 5.0;
/// Another model is taken to need between this fraction and this multiple of the work.
const OTHER_MODELS_WORK: f64 = 1.5;

/// What a variant does to one conversation.
#[derive(Clone, Debug)]
pub enum Effect {
    Unchanged,
    Changed(Difference),
    /// With the reason.
    Unknown(String),
}

#[derive(Debug)]
pub struct Conversation<'a> {
    pub trial: &'a Trial,
    pub as_run: Metrics,
    /// The cost of the rerun with nothing changed, which tells how well the model fits.
    pub rerun_usd: Option<f64>,
    /// One for each variant.
    pub effects: Vec<Effect>,
}

/// What one rerun of a segment came to.
#[derive(Debug, Default)]
struct Figures {
    cost_usd: f64,
    /// Without the pauses between prompts.
    time_s: f64,
    calls: i64,
    subagents: i64,
    /// The cost of each type of subagent, and the time of its calls.
    by_type: BTreeMap<CompactString, (f64, f64)>,
}

impl<'a> Conversation<'a> {
    pub fn of(trial: &'a Trial, variants: &[(&str, Change)], rerunner: &Rerunner) -> Self {
        let (as_run, segments) = (Metrics::of(trial, rerunner.prices), segments(trial, rerunner));
        let run = |segment: &Segment, change: &Change| figures(trial, segment, change, rerunner);
        let unchanged: Vec<_> = segments.iter().map(|segment| run(segment, &Change::default())).collect();
        let modelled = |change: &Change| -> Result<Option<Difference>, String> {
            let mut sum: Option<Difference> = None;
            for (segment, unchanged) in segments.iter().zip(&unchanged) {
                let cases = cases(segment, change, rerunner.profile);
                if !cases.is_empty() {
                    let changed = cases.iter().map(|case| run(case, change)).collect::<Result<Vec<_>, _>>()?;
                    let mut difference = difference(unchanged.as_ref()?, &changed, change);
                    difference.time_s =
                        difference.time_s.map(|time_s| time_s * segment.slowness / applied_slowness(segment));
                    *sum.get_or_insert_default() += &difference;
                }
            }
            Ok(sum)
        };
        let effect = |(_, change): &(_, Change)| {
            let found = match change.basis() {
                Basis::SameCalls => Ok(reprice(trial, change, rerunner.prices)),
                _ => modelled(change),
            };
            match found {
                Ok(None) => Effect::Unchanged,
                Ok(Some(_)) if as_run.cost.bound == Bound::Unknown => Effect::Unknown(NO_PRICE.to_owned()),
                Ok(Some(difference)) => Effect::Changed(difference),
                Err(reason) => Effect::Unknown(reason),
            }
        };
        let effects = variants.iter().map(effect).collect();
        let costs = unchanged.iter().map(|figures| Some(figures.as_ref().ok()?.cost_usd));
        Self { trial, as_run, rerun_usd: costs.sum::<Option<f64>>().filter(|_| !segments.is_empty()), effects }
    }
}

const NO_PRICE: &str = "a model has no price";

fn figures(real: &Trial, segment: &Segment, change: &Change, rerunner: &Rerunner) -> Result<Figures, String> {
    let is_solo = change.subagents == Some(Subagents::None);
    let run = rerunner
        .run(segment, |settings| settings.subagents = change.subagents.filter(|_| is_solo).or(settings.subagents));
    let mut trial = run.map_err(|Unmodelled(what)| format!("sim cannot model {what}"))?;
    trial.started = real.started;
    // Fast mode and the like have prices of their own.
    let terms = real.charges().map(|(_, charge)| charge).find(|charge| charge.model == segment.model);
    for charge in trial.calls.iter_mut().flat_map(|call| &mut call.charges) {
        if let Some(terms) = terms.filter(|terms| terms.model == charge.model) {
            (charge.fast, charge.us_only, charge.batch) = (terms.fast, terms.us_only, terms.batch);
        }
    }
    let cost = |calls: &mut dyn Iterator<Item = &Call>| {
        let charges = calls.flat_map(|call| call.charges.iter().map(|charge| (charge, trial.date_of(call))));
        rerunner.prices.total(charges).if_exact().and_then(|usd| usd.to_f64()).ok_or(NO_PRICE)
    };
    let subagents = || trial.agents.iter().filter(|agent| agent.role.is_subagent());
    let mut by_type = BTreeMap::new();
    for agent in subagents() {
        if !by_type.contains_key(&agent.agent_type) {
            let calls = || {
                trial
                    .calls
                    .iter()
                    .filter(|call| call.agent > 0 && trial.agents[call.agent].agent_type == agent.agent_type)
            };
            let time_ms: u64 = calls().map(|call| call.ended.map_or(0, |ended| ended.ms - call.sent.ms)).sum();
            by_type.insert(agent.agent_type.clone(), (cost(&mut calls())?, time_ms as f64 / 1000.0));
        }
    }
    Ok(Figures {
        cost_usd: cost(&mut trial.calls.iter())?,
        time_s: trial.duration_ms.unwrap_or(0).saturating_sub(trial.idle_ms) as f64 / 1000.0,
        calls: trial.calls.len() as i64,
        subagents: subagents().count() as i64,
        by_type,
    })
}

/// `changed` has the likely case first.
fn difference(unchanged: &Figures, changed: &[Figures], change: &Change) -> Difference {
    let likely = &changed[0];
    let estimate = |figure: fn(&Figures) -> f64| {
        let more = |case: &Figures| figure(case) - figure(unchanged);
        Estimate::spanning(more(likely), changed.iter().map(more))
    };
    let (mut cost_usd, mut time_s) = (estimate(|case| case.cost_usd), estimate(|case| case.time_s));
    let mut by_type = BTreeMap::new();
    if change.basis() == Basis::OtherModel {
        let other_work = |amount: f64| {
            Estimate::spanning(0.0, [amount / OTHER_MODELS_WORK - amount, amount * OTHER_MODELS_WORK - amount])
        };
        if change.lead_model.is_some() {
            cost_usd += other_work(likely.cost_usd);
            time_s += other_work(likely.time_s);
        }
        for (agent_type, (after, calls_s)) in likely.by_type.iter().filter(|_| change.lead_model.is_none()) {
            let before = unchanged.by_type.get(agent_type).map_or(0.0, |(before, _)| *before);
            // The timing of the others moves a type's cost a little, even where its own model stays.
            if (after - before).abs() > before * MARGIN_OF_WHOLE {
                by_type.insert(agent_type.clone(), other_work(*after).map(|more| more + after - before));
                cost_usd += other_work(*after);
                time_s += other_work(calls_s.min(likely.time_s));
            }
        }
    } else if change.subagents == Some(Subagents::None) {
        let (delegated_usd, delegated_s) =
            unchanged.by_type.values().fold((0.0, 0.0), |sum, part| (sum.0 + part.0, sum.1 + part.1));
        let widened = |estimate: Estimate, whole: f64, delegated: f64| {
            let margin = |more: f64| (whole + more).min(delegated * REACH_OF_SOLO) * MARGIN_OF_SOLO;
            Estimate {
                low: estimate.low - margin(estimate.low),
                high: estimate.high + margin(estimate.high),
                ..estimate
            }
        };
        cost_usd = widened(cost_usd, unchanged.cost_usd, delegated_usd);
        time_s = widened(time_s, unchanged.time_s, delegated_s);
    } else {
        let widened = |estimate: Estimate, whole: f64| {
            estimate.widened(estimate.likely.abs() * MARGIN_OF_DIFFERENCE + whole * MARGIN_OF_WHOLE)
        };
        (cost_usd, time_s) = (widened(cost_usd, unchanged.cost_usd), widened(time_s, unchanged.time_s));
    }
    Difference {
        cost_usd,
        time_s,
        calls: likely.calls - unchanged.calls,
        subagents: likely.subagents - unchanged.subagents,
        by_type,
    }
}

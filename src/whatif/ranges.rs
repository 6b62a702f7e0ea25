//! From the reruns of a segment to a difference with its range. docs/whatif.md gives the reasons for each constant.

use std::collections::BTreeMap;

use super::change::{Basis, Change};
use super::difference::{Difference, Estimate};
use super::figures::Figures;
use crate::scenario::Subagents;

/// A modelled difference is widened by this share of itself, and by that share of the unchanged figure.
const MARGIN_OF_DIFFERENCE: f64 = 0.2;
const MARGIN_OF_WHOLE: f64 = 0.02;
/// A lead that works alone may do this share more or less. It is a share of the whole, but of no more than a multiple
/// of what had been delegated.
const MARGIN_OF_SOLO: f64 = 0.25;
const REACH_OF_SOLO: f64 = 5.0;
/// In real experiments a lead cost this multiple of a rerun without any second read of a file, at the median.
const SOLO_OVER_LEANEST: f64 = 1.15;
/// Another model is taken to need between this fraction and this multiple of the work.
const OTHER_MODELS_WORK: f64 = 1.5;

/// `changed` has the likely case first.
pub fn difference(unchanged: &Figures, changed: &[Figures], change: &Change) -> Difference {
    let estimate = |figure: fn(&Figures) -> f64| {
        let more = |case: &Figures| figure(case) - figure(unchanged);
        Estimate::spanning(more(&changed[0]), changed.iter().map(more))
    };
    let mut difference = Difference {
        cost_usd: estimate(Figures::cost_usd),
        time_s: estimate(|case| case.time_s),
        calls: changed[0].calls - unchanged.calls,
        subagents: changed[0].subagents - unchanged.subagents,
        by_type: BTreeMap::new(),
    };
    if change.subagents == Some(Subagents::None) {
        widen_for_solo(&mut difference, unchanged);
    } else if change.basis() == Basis::OtherModel && change.lead_model.is_none() {
        widen_for_other_workers(&mut difference, unchanged, &changed[0]);
    } else {
        let widened =
            |own: Estimate, whole: f64| own.widened(own.likely.abs() * MARGIN_OF_DIFFERENCE + whole * MARGIN_OF_WHOLE);
        difference.cost_usd = widened(difference.cost_usd, unchanged.cost_usd());
        difference.time_s = widened(difference.time_s, unchanged.time_s);
    }
    if change.lead_model.is_some() {
        difference.cost_usd += other_work(changed[0].cost_usd());
        difference.time_s += other_work(changed[0].time_s);
    }
    difference
}

fn widen_for_solo(difference: &mut Difference, unchanged: &Figures) {
    let widened = |own: Estimate, whole: f64, delegated: f64| {
        let margin = |more: f64| (whole + more).min(delegated * REACH_OF_SOLO) * MARGIN_OF_SOLO;
        Estimate { low: own.low.min(own.likely - margin(own.likely)), high: own.high + margin(own.high), ..own }
    };
    let (cost, whole) = (&mut difference.cost_usd, unchanged.cost_usd());
    // The other case keeps every read, so work without second reads stays as it was modelled.
    cost.likely = cost.high.min((whole + cost.likely) * SOLO_OVER_LEANEST - whole);
    *cost = widened(*cost, whole, unchanged.subagents_usd());
    let delegated_s = unchanged.by_type.values().map(|own| own.calls_s).sum();
    difference.time_s = widened(difference.time_s, unchanged.time_s, delegated_s);
}

fn widen_for_other_workers(difference: &mut Difference, unchanged: &Figures, changed: &Figures) {
    for (agent_type, after) in &changed.by_type {
        let before = unchanged.by_type.get(agent_type).map_or(0.0, |own| own.cost_usd);
        // The timing of the others moves a type's cost a little, even where its own model stays.
        if (after.cost_usd - before).abs() > before * MARGIN_OF_WHOLE {
            let own = other_work(after.cost_usd).map(|more| more + after.cost_usd - before);
            difference.by_type.insert(agent_type.clone(), own);
            difference.cost_usd += other_work(after.cost_usd);
            difference.time_s += other_work(after.calls_s.min(changed.time_s));
        }
    }
    // A change that moves no type's cost is no surer than any other.
    if difference.by_type.is_empty() {
        difference.cost_usd += other_work(changed.subagents_usd());
    }
}

/// How much more or less than `amount` another model may need.
fn other_work(amount: f64) -> Estimate {
    Estimate::spanning(0.0, [amount / OTHER_MODELS_WORK - amount, amount * OTHER_MODELS_WORK - amount])
}

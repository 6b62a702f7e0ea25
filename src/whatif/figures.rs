//! What one rerun of a segment came to.

use std::collections::BTreeMap;

use compact_str::CompactString;
use rust_decimal::prelude::ToPrimitive;

use super::calls::Logged;
use super::segment::Segment;
use crate::pricing::Prices;
use crate::trial::Trial;

pub const NO_PRICE: &str = "a model has no price";
/// A rerun that is further off than this is not corrected any more.
const MOST_CORRECTION: f64 = 2.0;

#[derive(Clone, Debug, Default)]
pub struct Figures {
    pub lead_usd: f64,
    /// Without the pauses between prompts.
    pub time_s: f64,
    pub calls: i64,
    pub subagents: i64,
    pub by_type: BTreeMap<CompactString, TypeFigures>,
}

/// Of all the subagents of one type.
#[derive(Clone, Copy, Debug, Default)]
pub struct TypeFigures {
    pub cost_usd: f64,
    /// The sum of the times of their calls.
    pub calls_s: f64,
}

impl Figures {
    /// Prices `rerun` on the day and the terms of `real`, such as fast mode. An error is the reason why it cannot.
    pub fn of(mut rerun: Trial, real: &Logged, prices: &Prices) -> Result<Self, String> {
        rerun.started = real.trial.started;
        for terms in real.terms.iter().filter(|terms| terms.fast || terms.us_only || terms.batch) {
            let charges = rerun.calls.iter_mut().flat_map(|call| &mut call.charges);
            for charge in charges.filter(|charge| charge.model == terms.model) {
                (charge.fast, charge.us_only, charge.batch) = (terms.fast, terms.us_only, terms.batch);
            }
        }
        let mut calls_by_type: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for call in &rerun.calls {
            let agent = &rerun.agents[call.agent];
            calls_by_type.entry(agent.role.is_subagent().then_some(&agent.agent_type)).or_default().push(call);
        }
        let mut figures = Self {
            time_s: rerun.duration_ms.unwrap_or(0).saturating_sub(rerun.idle_ms) as f64 / 1000.0,
            calls: rerun.calls.len() as i64,
            subagents: rerun.agents.iter().filter(|agent| agent.role.is_subagent()).count() as i64,
            ..Self::default()
        };
        let date = rerun.calls.first().and_then(|call| rerun.date_of(call));
        for (agent_type, calls) in calls_by_type {
            let charges = calls.iter().flat_map(|call| &call.charges).map(|charge| (charge, date));
            let cost_usd = prices.total(charges).if_exact().and_then(|usd| usd.to_f64()).ok_or(NO_PRICE)?;
            let calls_ms: u64 = calls.iter().filter_map(|call| Some(call.ended?.ms - call.sent.ms)).sum();
            match agent_type {
                Some(agent_type) => {
                    let own = TypeFigures { cost_usd, calls_s: calls_ms as f64 / 1000.0 };
                    figures.by_type.insert(agent_type.clone(), own);
                }
                None => figures.lead_usd = cost_usd,
            }
        }
        Ok(figures)
    }

    pub fn subagents_usd(&self) -> f64 {
        self.by_type.values().map(|own| own.cost_usd).sum()
    }

    pub fn cost_usd(&self) -> f64 {
        self.lead_usd + self.subagents_usd()
    }

    /// Scales the costs of the lead and of the subagents by as much as the `unchanged` rerun missed the real ones.
    /// Otherwise an error in the subagents' cost would stay in a variant that has none.
    pub fn corrected(mut self, unchanged: &Self, segment: &Segment) -> Self {
        let factor = |real: f64, rerun: f64| {
            if rerun > 0.0 { (real / rerun).clamp(1.0 / MOST_CORRECTION, MOST_CORRECTION) } else { 1.0 }
        };
        self.lead_usd *= factor(segment.lead_usd, unchanged.lead_usd);
        for own in self.by_type.values_mut() {
            own.cost_usd *= factor(segment.subagents_usd, unchanged.subagents_usd());
        }
        self
    }
}

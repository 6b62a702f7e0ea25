//! Where the money of many conversations went: to which agents, on which models, and how much before any work.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;
use rayon::prelude::*;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

use crate::api::{Charge, Tokens};
use crate::pricing::{Bound, Cost, Prices, canonical_model};
use crate::trial::{Agent, Call, Role, Trial};

/// What some agents spent together.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share {
    pub agents: usize,
    pub calls: usize,
    pub tokens: Tokens,
    pub cost: Cost,
    /// What each one's first request cost, before it had written a token.
    pub start_up: Cost,
    /// The estimated cost of the output that placeholder counts lack.
    pub missing_output: Decimal,
}

/// What one trial's agents spent.
#[derive(Clone, Debug)]
pub struct Split<'a> {
    pub trial: &'a Trial,
    /// In the order of the trial's agents.
    pub agents: Vec<Share>,
    /// By the names in the logs, of which one model can have several.
    models: BTreeMap<&'a str, Share>,
    cost: Cost,
}

#[derive(Clone, Debug, Default)]
pub struct Spending<'a> {
    /// In the order of the trials.
    pub splits: Vec<Split<'a>>,
    pub total: Share,
    pub subagents: Share,
    pub fresh: Share,
    pub forks: Share,
    pub by_type: BTreeMap<CompactString, Share>,
    pub by_model: BTreeMap<CompactString, Share>,
}

impl Share {
    /// What one call spent, as a part of its trial.
    pub(super) fn of_call(trial: &Trial, call: &Call, prices: &Prices) -> Self {
        Self {
            calls: usize::from(call.is_request()),
            tokens: call.tokens(),
            cost: trial.cost_of(call, prices) + uncounted_if(!trial.has_every_call()),
            missing_output: missing_output(trial, call, prices, &unattributed_models(trial)),
            ..Self::default()
        }
    }

    /// The lower bound plus the output that its placeholders are estimated to lack, where there is any.
    pub fn estimate(&self) -> Option<Decimal> {
        let is_open = self.cost.bound == Bound::AtLeast && !self.missing_output.is_zero();
        is_open.then(|| self.cost.known.saturating_add(self.missing_output))
    }

    /// Whether a subagent's start-up cost more than its work. `None` where a lower bound cannot tell.
    pub fn start_up_exceeds_work(&self) -> Option<bool> {
        let exceeds = self.start_up.if_exact()? > self.work().known;
        (self.cost.bound == Bound::Exact || !exceeds).then_some(exceeds)
    }

    /// Whether the start-up cost more than the work with its estimated output.
    pub fn start_up_likely_exceeds_work(&self) -> bool {
        self.start_up.if_exact().zip(self.estimate()).is_some_and(|(start_up, all)| start_up > all - start_up)
    }

    /// False if something was spent, and none of it shows.
    pub fn is_seen(&self) -> bool {
        self.calls > 0 || self.cost.bound == Bound::Exact
    }

    pub fn has_start_up(&self) -> bool {
        self.start_up != Cost::default()
    }

    /// All of the cost but the start-up.
    pub fn work(&self) -> Cost {
        Cost { known: self.cost.known - self.start_up.known, ..self.cost }
    }

    /// Its part of what could be counted of `whole`.
    pub fn share_of(&self, whole: &Self) -> Option<f64> {
        self.cost.figure()?.checked_div(whole.cost.figure()?)?.to_f64()
    }

    /// One model without a price must not hide all that has one, so it makes a sum a lower bound.
    pub(super) fn add(&mut self, other: &Self) {
        let bounded = |cost: Cost| Cost { bound: cost.bound.min(Bound::AtLeast), ..cost };
        self.agents += other.agents;
        self.calls += other.calls;
        self.tokens += other.tokens;
        self.cost += bounded(other.cost);
        self.start_up += bounded(other.start_up);
        self.missing_output = self.missing_output.saturating_add(other.missing_output);
    }
}

impl<'a> Split<'a> {
    fn of(trial: &'a Trial, prices: &Prices) -> Self {
        let mut agents = vec![Share { agents: 1, ..Share::default() }; trial.agents.len()];
        let mut models: BTreeMap<&str, Share> = BTreeMap::new();
        let unattributed = unattributed_models(trial);
        for call in &trial.calls {
            let (agent, date) = (&mut agents[call.agent], trial.date_of(call));
            let uncounted = uncounted_if(!call.is_counted());
            if agent.calls == 0 && trial.agents[call.agent].role.is_subagent() {
                let request = |charge: &Charge| Charge {
                    tokens: Tokens { output: 0, ..charge.tokens },
                    web_searches: 0,
                    ..charge.clone()
                };
                // No request is empty: a relay that sends the usage last leaves zeros in the log.
                let first = call.charges.first().filter(|first| first.tokens.prompt() > 0);
                agent.start_up = first.map_or(Cost::UNCOUNTED, |first| prices.cost(&request(first), date));
            }
            let calls = usize::from(call.is_request());
            let shares_a_sum = || !is_sum(call) && unattributed.contains(&canonical_model(&call.model));
            agent.calls += calls;
            agent.cost += uncounted + uncounted_if(!unattributed.is_empty() && shares_a_sum());
            let mut missing_output = missing_output(trial, call, prices, &unattributed);
            agent.missing_output = agent.missing_output.saturating_add(missing_output);
            for charge in &call.charges {
                let cost = prices.cost(charge, date) + uncounted;
                agent.tokens += charge.tokens;
                agent.cost += cost;
                let model = models.entry(&charge.model).or_default();
                *model = Share {
                    calls: model.calls + calls,
                    tokens: model.tokens + charge.tokens,
                    cost: model.cost + cost,
                    missing_output: model.missing_output.saturating_add(std::mem::take(&mut missing_output)),
                    ..*model
                };
            }
        }
        let missing = uncounted_if(!trial.has_every_call());
        for model in models.values_mut() {
            model.cost += missing;
        }
        for (agent, part) in trial.agents.iter().zip(&mut agents) {
            let unseen = agent.unseen || agent.role.is_subagent() && part.calls == 0 && !unattributed.is_empty();
            part.cost += uncounted_if(unseen || agent.role == Role::Lead && !trial.gaps.is_empty());
            part.start_up += uncounted_if(unseen);
        }
        Self { trial, agents, models, cost: trial.cost(prices) }
    }

    /// What the whole trial spent. Its cost can be exact while its agents' costs are lower bounds.
    pub fn total(&self) -> Share {
        let mut sum = Share::default();
        for part in &self.agents {
            sum.add(part);
        }
        Share { agents: 0, cost: self.cost, start_up: Cost::default(), ..sum }
    }

    pub fn subagents(&self) -> impl Iterator<Item = (&'a Agent, &Share)> {
        self.trial.agents.iter().zip(&self.agents).filter(|(agent, _)| agent.role.is_subagent())
    }

    /// What its subagents spent together.
    pub fn delegated(&self) -> Share {
        let mut sum = Share::default();
        for (_, part) in self.subagents() {
            sum.add(part);
        }
        sum
    }
}

fn is_sum(call: &Call) -> bool {
    call.charges.iter().any(|charge| charge.summed)
}

/// The models that have tokens which only the CLI's totals show.
fn unattributed_models(trial: &Trial) -> BTreeSet<CompactString> {
    trial.calls.iter().filter(|call| is_sum(call)).map(|call| canonical_model(&call.model)).collect()
}

/// The estimated cost of the output that a placeholder lacks, unless the CLI's totals may hold that already.
fn missing_output(trial: &Trial, call: &Call, prices: &Prices, unattributed: &BTreeSet<CompactString>) -> Decimal {
    let estimate = || {
        let lacking = call.estimated_output.filter(|_| !call.is_counted())?.checked_sub(call.tokens().output)?;
        let is_in_totals = !unattributed.is_empty() && unattributed.contains(&canonical_model(&call.model));
        let [_, output_rate, ..] =
            prices.rates(call.charges.first().filter(|_| !is_in_totals)?, trial.date_of(call))?;
        Some(output_rate.saturating_mul(lacking.into()))
    };
    estimate().unwrap_or_default()
}

fn uncounted_if(uncounted: bool) -> Cost {
    if uncounted { Cost::UNCOUNTED } else { Cost::default() }
}

impl<'a> Spending<'a> {
    pub fn of(trials: &'a [Trial], prices: &Prices) -> Self {
        let splits: Vec<_> = trials.par_iter().map(|trial| Split::of(trial, prices)).collect();
        let mut all = Self::default();
        let mut models: BTreeMap<&str, Share> = BTreeMap::new();
        for split in &splits {
            all.total.add(&Share { agents: split.agents.len(), ..split.total() });
            for (agent, part) in split.trial.agents.iter().zip(&split.agents) {
                all.by_type.entry(agent.agent_type.clone()).or_default().add(part);
            }
            for (agent, part) in split.subagents() {
                all.subagents.add(part);
                if agent.role == Role::Fork { &mut all.forks } else { &mut all.fresh }.add(part);
            }
            for (name, part) in &split.models {
                models.entry(name).or_default().add(part);
            }
        }
        for (name, part) in &models {
            all.by_model.entry(canonical_model(name)).or_default().add(part);
        }
        Self { splits, ..all }
    }

    /// The models that lack a price on a day that they were used.
    pub fn unpriced(&self) -> BTreeSet<&'a str> {
        let models = self.splits.iter().flat_map(|split| &split.models);
        models.filter(|(_, part)| part.cost.bound == Bound::Unknown).map(|(name, _)| *name).collect()
    }
}

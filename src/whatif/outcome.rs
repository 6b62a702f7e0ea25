//! Every conversation under every variant, summed up.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;
use rust_decimal::prelude::ToPrimitive;

use super::advice::{Advice, advice};
use super::cases::resolve;
use super::change::{Basis, Change};
use super::conversation::{Conversation, Effect};
use super::difference::{CostVerdict, Difference};
use super::overheads;
use super::rerun::Rerunner;
use crate::api::{Charge, Tokens};
use crate::pricing::{Bound, Cost, Prices};
use crate::scenario::unknown;
use crate::sim::Profile;
use crate::trial::Trial;

#[derive(Debug)]
pub struct WhatIf<'a> {
    pub conversations: Vec<Conversation<'a>>,
    pub cost: Cost,
    /// `None` if a conversation has no times.
    pub time_s: Option<f64>,
    /// The variants that change anything.
    pub rows: Vec<VariantRow>,
    pub unchanged: Vec<&'static str>,
    pub advice: Vec<Advice>,
}

#[derive(Debug)]
pub struct VariantRow {
    pub name: &'static str,
    pub basis: Basis,
    /// The sum over the conversations that could be worked out, if any could.
    pub difference: Option<Difference>,
    /// How many conversations it changes.
    pub changed: usize,
    /// How many could not be worked out, by the reason.
    pub unknown: BTreeMap<String, usize>,
    /// What those cost as they were run.
    pub unknown_cost: Cost,
}

impl VariantRow {
    pub fn verdict(&self) -> CostVerdict {
        // A conversation that could not be worked out may have changed by as much as it cost.
        let doubt = self.unknown_cost.known.to_f64().unwrap_or(0.0);
        match &self.difference {
            Some(difference) if self.unknown_cost.bound != Bound::Unknown => {
                difference.cost_usd.widened(doubt).verdict()
            }
            _ => CostVerdict::CannotTell,
        }
    }
}

impl<'a> WhatIf<'a> {
    pub fn of(
        trials: &'a [Trial],
        variants: &[(&'static str, Change)],
        profile: &Profile,
        prices: &Prices,
    ) -> Result<Self> {
        for (_, change) in variants {
            ensure_known(change, trials, profile, prices)?;
        }
        let overheads = overheads::measure(trials, &Rerunner::new(profile, prices));
        let conversations: Vec<_> = (trials.par_iter())
            .map_init(
                || Rerunner::new(profile, prices),
                |rerunner, trial| Conversation::of(trial, variants, &overheads, rerunner),
            )
            .collect();
        let all = variants.iter().enumerate().map(|(place, (name, change))| row(name, change, &conversations, place));
        let (rows, unchanged): (Vec<_>, Vec<_>) = all.partition(|row| row.changed > 0 || !row.unknown.is_empty());
        let cost: Cost = conversations.iter().map(|conversation| conversation.as_run.cost).sum();
        Ok(Self {
            cost,
            time_s: conversations.iter().map(|conversation| Some(conversation.as_run.time_ms? as f64 / 1000.0)).sum(),
            rows,
            unchanged: unchanged.iter().map(|row| row.name).collect(),
            advice: advice(&conversations, variants, cost.known.to_f64().unwrap_or(0.0)),
            conversations,
        })
    }

    /// The median relative error of the unchanged reruns, and the number of conversations with exact counts that it
    /// is taken over.
    pub fn rerun_error(&self) -> Option<(f64, usize)> {
        let error = |conversation: &Conversation| {
            let real = conversation.as_run.cost.if_exact()?.to_f64().filter(|usd| *usd > 0.0)?;
            Some((conversation.rerun_usd? / real - 1.0).abs())
        };
        let mut errors: Vec<f64> = self.conversations.iter().filter_map(error).collect();
        errors.sort_by(f64::total_cmp);
        Some((*errors.get(errors.len() / 2)?, errors.len()))
    }
}

fn row(name: &'static str, change: &Change, conversations: &[Conversation], place: usize) -> VariantRow {
    let (basis, unknown_cost) = (change.basis(), Cost::default());
    let mut row = VariantRow { name, basis, difference: None, changed: 0, unknown: BTreeMap::new(), unknown_cost };
    for conversation in conversations {
        match &conversation.effects[place] {
            Effect::Unchanged => {}
            Effect::Changed(difference) => {
                *row.difference.get_or_insert_default() += difference;
                row.changed += 1;
            }
            Effect::Unknown(reason) => {
                *row.unknown.entry(reason.clone()).or_default() += 1;
                row.unknown_cost += conversation.as_run.cost;
            }
        }
    }
    row
}

/// Refuses a model without a price, and an agent type that no conversation has.
fn ensure_known(change: &Change, trials: &[Trial], profile: &Profile, prices: &Prices) -> Result<()> {
    let of_subagents = change.models().filter(|name| *name != "inherit" || change.lead_model.as_ref() == Some(name));
    for name in of_subagents {
        let charge = Charge::new(resolve(name, profile), Tokens { input: 1, ..Tokens::default() });
        ensure!(
            !name.is_empty() && prices.cost(&charge, None).bound != Bound::Unknown,
            "the model `{name}` has no price: check its name, or give it one with --prices FILE"
        );
    }
    for agent_type in change.models_by_type.keys() {
        let agents = trials.iter().flat_map(|trial| &trial.agents).filter(|agent| agent.role.is_subagent());
        let known: std::collections::BTreeSet<_> = agents.map(|agent| agent.agent_type.as_str()).collect();
        if !known.contains(agent_type.as_str()) {
            bail!(unknown("agent type", agent_type, known));
        }
    }
    Ok(())
}

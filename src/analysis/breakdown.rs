//! A cost split into parts that add up to it.

use compact_str::CompactString;
use indexmap::IndexMap;
use rayon::prelude::*;
use rust_decimal::Decimal;

use super::{Cause, Row, causes};
use crate::api::Tokens;
use crate::pricing::Prices;
use crate::trial::Trial;

/// Dollars by name. They add up to the priced part of the cost.
pub type Parts = IndexMap<CompactString, Decimal>;

/// A way to split a cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breakdown {
    Cause,
    /// By the agent's type.
    Agent,
    Model,
    Bucket,
}

impl Breakdown {
    pub const ALL: [Self; 4] = [Self::Cause, Self::Agent, Self::Model, Self::Bucket];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cause => "cause",
            Self::Agent => "agent",
            Self::Model => "model",
            Self::Bucket => "bucket",
        }
    }

    pub fn of_trial(self, trial: &Trial, prices: &Prices) -> Parts {
        let charges = trial.charges();
        let cost = |call, charge| prices.cost(charge, trial.date_of(call)).known;
        match self {
            Self::Cause => total(Cause::ALL.map(|cause| cause.name().into()).into_iter().zip(causes(trial, prices))),
            Self::Agent => {
                total(charges.map(|(call, charge)| (trial.agents[call.agent].agent_type.clone(), cost(call, charge))))
            }
            Self::Model => total(charges.map(|(call, charge)| (charge.model.clone(), cost(call, charge)))),
            Self::Bucket => {
                let priced =
                    charges.filter_map(|(call, charge)| Some((charge, prices.rates(charge, trial.date_of(call))?)));
                total(priced.flat_map(|(charge, rates)| {
                    let counts = charge.tokens.buckets();
                    let tokens =
                        (0..5).map(move |at| (Tokens::BUCKETS[at], rates[at].saturating_mul(counts[at].into())));
                    tokens.chain([("server_tools", prices.server_tools(charge))]).map(|(name, usd)| (name.into(), usd))
                }))
            }
        }
    }

    /// The mean over the row's complete trials.
    pub fn of_row(self, row: &Row, prices: &Prices) -> Parts {
        let trials: Vec<&Trial> = row.complete().map(|measured| measured.trial).collect();
        let each: Vec<Parts> = trials.par_iter().map(|trial| self.of_trial(trial, prices)).collect();
        let mut parts = total(each.into_iter().flatten());
        for usd in parts.values_mut() {
            *usd /= Decimal::from(trials.len());
        }
        parts
    }
}

fn total(amounts: impl Iterator<Item = (CompactString, Decimal)>) -> Parts {
    let mut parts = Parts::new();
    for (name, usd) in amounts {
        let sum = parts.entry(name).or_default();
        *sum = sum.saturating_add(usd);
    }
    parts
}

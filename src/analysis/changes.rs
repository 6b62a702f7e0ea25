//! What differs between two digests of a variant, and what each difference costs.

use std::collections::{BTreeMap, BTreeSet};

use rust_decimal::Decimal;

use super::digest::{AgentDigest, Digest};
use crate::pricing::{Prices, canonical_model};

/// A part that changes by less than this many tokens is rounding, or a reworded line.
const NOISE_TOKENS: u64 = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// The agent type.
    pub agent: String,
    pub what: Difference,
    /// About what it adds to a trial, where that can be told.
    pub usd: Option<Decimal>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    /// A part of the requests has another size. 0 stands for absent.
    Size {
        part: String,
        then: u64,
        now: u64,
    },
    /// A part now differs from one request to the next, so this many tokens miss the cache.
    CacheBreak {
        part: String,
        tokens: u64,
        is_resized: bool,
    },
    /// How often something happens in a trial.
    Count {
        of: String,
        then: f64,
        now: f64,
    },
    Models {
        then: Vec<String>,
        now: Vec<String>,
    },
}

impl Change {
    /// Whether an edit has put a varying value into the cached prefix. A single trial may not show its cost.
    pub fn breaks_cache(&self) -> bool {
        matches!(self.what, Difference::CacheBreak { is_resized: true, .. })
    }

    pub fn is_of_model(&self) -> bool {
        matches!(self.what, Difference::Models { .. })
    }
}

/// Causes come before their effects, and then the costliest first.
pub fn changes(old: &Digest, new: &Digest, prices: &Prices) -> Vec<Change> {
    let absent = AgentDigest::default();
    let mut changes = Vec::new();
    for name in keys(&old.agents, &new.agents) {
        let (then, now) = (old.agents.get(name).unwrap_or(&absent), new.agents.get(name).unwrap_or(&absent));
        let usd = |digest: &Digest, agent| digest.cost_of(agent, prices).if_exact().filter(|_| !digest.lower_bound);
        let whole = usd(new, now).zip(usd(old, then)).map(|(now, then)| now - then);
        let mut add = |what, usd| changes.push(Change { agent: name.clone(), what, usd });
        let mut count = |of: &str, then: usize, now: usize, usd| {
            let (then, now) = (old.mean(then), new.mean(now));
            if then != now {
                add(Difference::Count { of: of.to_owned(), then, now }, usd);
            }
        };
        count("agents", then.agents, now.agents, whole);
        if then.agents == 0 || now.agents == 0 {
            continue;
        }
        for error in keys(&then.errors, &now.errors) {
            count(
                error,
                then.errors.get(error).copied().unwrap_or(0),
                now.errors.get(error).copied().unwrap_or(0),
                None,
            );
        }
        // The difference from a lower bound has no known size, or even sign.
        if !old.lacks_calls && !new.lacks_calls {
            count("API calls", then.api_calls, now.api_calls, None);
        }
        if !old.lower_bound && !new.lower_bound {
            count("output tokens", then.tokens().output as usize, now.tokens().output as usize, None);
        }

        let [before, after] = [then, now].map(models);
        if before != after && !before.is_empty() && !after.is_empty() {
            add(Difference::Models { then: before, now: after }, whole);
        }
        // A log holds no requests, so nothing is known of their parts.
        if then.parts.is_empty() || now.parts.is_empty() {
            continue;
        }
        let sizes = |part: &String| [then, now].map(|agent| agent.parts.get(part).copied().unwrap_or(0));
        for (part, &tokens) in now.cache_breaks.iter().filter(|(part, _)| !then.cache_breaks.contains_key(*part)) {
            let [before, after] = sizes(part);
            add(
                Difference::CacheBreak {
                    part: part.clone(),
                    tokens,
                    is_resized: before.abs_diff(after) >= NOISE_TOKENS,
                },
                whole,
            );
        }
        for part in keys(&then.parts, &now.parts) {
            let [before, after] = sizes(part);
            let rate = now.rates.get(part).or(then.rates.get(part)).or(now.rates.get(crate::api::label::SYSTEM));
            let rate = rate.filter(|_| whole.is_some());
            if before.abs_diff(after) >= NOISE_TOKENS {
                add(
                    Difference::Size { part: part.clone(), then: before, now: after },
                    rate.map(|rate| rate.saturating_mul(Decimal::from(after) - Decimal::from(before))),
                );
            }
        }
    }
    let rank = |change: &Change| match &change.what {
        Difference::CacheBreak { .. } | Difference::Models { .. } => 0,
        Difference::Size { part, now: 0, .. } if part.starts_with("tool ") => 0,
        Difference::Count { of, .. } if of != "output tokens" => 1,
        _ => 2,
    };
    let weight = |change: &Change| change.usd.unwrap_or_default().abs();
    changes.sort_by(|a, b| rank(a).cmp(&rank(b)).then(weight(b).cmp(&weight(a))));
    changes
}

/// The models that have answered the agents of one type, however each id was spelt.
fn models(agent: &AgentDigest) -> Vec<String> {
    let spellings: BTreeSet<_> = agent.charges.iter().map(|charge| charge.model.as_str()).collect();
    let models: BTreeSet<_> = spellings.into_iter().map(|model| canonical_model(model).to_string()).collect();
    models.into_iter().collect()
}

fn keys<'a, V>(a: &'a BTreeMap<String, V>, b: &'a BTreeMap<String, V>) -> BTreeSet<&'a String> {
    a.keys().chain(b.keys()).collect()
}

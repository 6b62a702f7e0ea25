//! Requests that paid again for tokens which their agent's previous request had cached, and why.

use std::collections::BTreeMap;

use compact_str::CompactString;

use crate::api::{Charge, Tokens};
use crate::pricing::{Bound, Cost, Prices, canonical_model};
use crate::trial::{Call, Role, Trial};

const FIVE_MINUTES_MS: u64 = 300_000;
const ONE_HOUR_MS: u64 = 3_600_000;
/// A smaller loss is the ordinary movement of a breakpoint, such as when a reminder at the end is replaced.
const SMALLEST_MISS: u64 = 1024;
/// The API's reason where the model differs from that of the previous request.
const MODEL_CHANGED: &str = "model_changed";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MissCause {
    /// The previous request is older than the cache's lifetime.
    Expired,
    /// The cache was still alive, so the request began differently. It has the API's reason where the log does.
    PrefixChanged(Option<CompactString>),
    ModelSwitched,
    /// The log has no times, and no reason.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Misses {
    pub calls: usize,
    pub tokens: u64,
    /// What those tokens cost beyond the price of reading them from the cache.
    pub cost: Cost,
}

pub type CacheMisses = BTreeMap<MissCause, Misses>;

impl std::ops::AddAssign for Misses {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.tokens = self.tokens.saturating_add(other.tokens);
        // A model without a price makes the sum a lower bound.
        self.cost += Cost { bound: other.cost.bound.min(Bound::AtLeast), ..other.cost };
    }
}

impl MissCause {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Expired => "expired",
            Self::PrefixChanged(_) => "prefix_changed",
            Self::ModelSwitched => "model_switched",
            Self::Unknown => "unknown",
        }
    }

    pub fn reason(&self) -> Option<&str> {
        if let Self::PrefixChanged(reason) = self { reason.as_deref() } else { None }
    }
}

/// What an agent's last request left in the cache.
#[derive(Clone, Copy)]
struct Cached<'a> {
    call: &'a Call,
    charge: &'a Charge,
    lifetime_ms: u64,
}

pub fn cache_misses(trial: &Trial, prices: &Prices) -> CacheMisses {
    let mut misses = CacheMisses::new();
    let mut cached: Vec<Option<Cached>> = vec![None; trial.agents.len()];
    for call in trial.calls.iter().filter(|call| trial.agents[call.agent].role != Role::Side) {
        let Some(charge) = call.charges.first().filter(|first| !first.summed && first.tokens.prompt() > 0) else {
            continue;
        };
        let previous = cached[call.agent];
        let lifetime_ms = match charge.tokens {
            Tokens { cache_write_5m: 1.., .. } => FIVE_MINUTES_MS,
            Tokens { cache_write_1h: 1.., .. } => ONE_HOUR_MS,
            _ => previous.map_or(FIVE_MINUTES_MS, |previous| previous.lifetime_ms),
        };
        cached[call.agent] = Some(Cached { call, charge, lifetime_ms });
        let Some(previous) = previous.filter(|_| call.after_compaction.is_none()) else { continue };
        let (before, now) = (previous.charge.tokens, charge.tokens);
        let lost =
            before.cache_read.saturating_add(before.cache_write()).min(now.prompt()).saturating_sub(now.cache_read);
        // A request of less than half the size has another history, as after a rewind, and had nothing to read.
        if lost >= SMALLEST_MISS && now.prompt() >= before.prompt() / 2 {
            let date = trial.date_of(call);
            let (paid, on_a_hit) = (prices.cost(charge, date), prices.cost(&as_hit(charge, lost), date));
            let cost = Cost { known: paid.known - on_a_hit.known, ..paid };
            let is_dated = trial.started.is_some() && call.sent.ms > previous.call.sent.ms;
            *misses.entry(cause(previous, call, is_dated)).or_default() += Misses { calls: 1, tokens: lost, cost };
        }
    }
    misses
}

fn cause(previous: Cached, call: &Call, is_dated: bool) -> MissCause {
    let reason = call.cache_miss_reason.clone();
    if reason.as_deref() == Some(MODEL_CHANGED) || canonical_model(&call.model) != canonical_model(&previous.call.model)
    {
        MissCause::ModelSwitched
    } else if call.sent.ms.saturating_sub(previous.call.sent.ms) > previous.lifetime_ms {
        MissCause::Expired
    } else if is_dated || reason.is_some() {
        MissCause::PrefixChanged(reason)
    } else {
        MissCause::Unknown
    }
}

/// The same request if its first `lost` uncached tokens had been read. One-hour writes come first in a request.
fn as_hit(charge: &Charge, lost: u64) -> Charge {
    let (mut tokens, mut rest) = (charge.tokens, lost);
    for bucket in [&mut tokens.cache_write_1h, &mut tokens.cache_write_5m, &mut tokens.input] {
        let moved = rest.min(*bucket);
        *bucket -= moved;
        rest -= moved;
    }
    tokens.cache_read = tokens.cache_read.saturating_add(lost);
    Charge { tokens, ..charge.clone() }
}

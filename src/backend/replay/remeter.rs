//! The tokens of a replayed call whose request is not the recorded one.
//!
//! The recorded and the replayed requests each go through the estimate and a cache model of their own, and the
//! difference between the two is added to what was recorded. What has not changed keeps its measured tokens.

use rustc_hash::FxHashMap;

use crate::api::{Block, Charge, Charges, Size, Tokens};
use crate::pricing::Prices;
use crate::tokens::{Cache, Meter, Prefix};
use crate::trial::{Call, Count, Trial};

#[derive(Default)]
pub(super) struct Remeter {
    then: Cache,
    now: Cache,
}

impl Remeter {
    /// The charges of the call `index` of `trial`, which replays the call `original` of `recording`.
    pub fn bill(&mut self, recording: &Trial, original: usize, trial: &Trial, index: usize) -> (Charges, Count) {
        let (recorded, call) = (&recording.calls[original], &trial.calls[index]);
        let unchanged = (recorded.charges.clone(), recorded.count.clone());
        let Some(first) = recorded.charges.first() else { return unchanged };
        // What is sent again unchanged adds nothing, even if an older agentfare estimated it otherwise.
        let sizes = trial.blocks(index).into_iter().map(|block| (block.exact, block.size)).collect();
        let then = modelled(&mut self.then, recording, original, recorded, &sizes);
        let now = modelled(&mut self.now, trial, index, recorded, &sizes);
        let terms = call.terms();
        if is_rounding(then, now) && recorded.model == call.model && recorded.terms() == terms {
            return unchanged;
        }
        let mut charges = recorded.charges.clone();
        charges[0] = Charge { tokens: shifted(first.tokens, then, now), ..first.clone() };
        if recorded.terms() != terms {
            for charge in &mut charges {
                (charge.fast, charge.us_only) = (terms.fast, terms.us_only);
            }
        }
        if recorded.model != call.model {
            for charge in charges.iter_mut().filter(|charge| charge.model == first.model) {
                charge.model = call.model.clone();
            }
        }
        match &recorded.count {
            Count::Measured | Count::Modelled => {
                (charges, Count::Remetered { recorded: Box::new(recorded.charges.clone()) })
            }
            other => (charges, other.clone()),
        }
    }
}

/// Each block's estimate is rounded, so the same text can count a little more or less when the client has joined
/// it to another block, as it does with tool results that come back in another order.
fn is_rounding(then: Tokens, now: Tokens) -> bool {
    let slack = 3 + then.prompt() / 5000;
    then.zip(now, u64::abs_diff).buckets().into_iter().all(|difference| difference <= slack)
}

/// What the model bills for a call's request, at the times of `recorded`.
fn modelled(cache: &mut Cache, trial: &Trial, index: usize, recorded: &Call, sizes: &FxHashMap<u64, Size>) -> Tokens {
    let call = &trial.calls[index];
    let Some(request) = &call.request else { return Tokens::default() };
    let mut prefix = Prefix::new(Meter::new(&call.model, Prices::built_in()), request.settings);
    for block in trial.blocks(index) {
        prefix.push(&Block { size: sizes.get(&block.exact).copied().unwrap_or(block.size), ..block.clone() });
    }
    cache.bill(&prefix, &request.markers, recorded.sent.ms, |_| recorded.begun_ms.unwrap_or(recorded.sent.ms))
}

/// `measured`, plus the change in the modelled bill from `then` to `now`.
fn shifted(measured: Tokens, then: Tokens, now: Tokens) -> Tokens {
    let moved = |count: fn(&Tokens) -> u64| count(&measured).saturating_add(count(&now)).saturating_sub(count(&then));
    // An upstream that cached nothing where the model did, as some relays do, would not cache the difference either.
    if measured.input == measured.prompt() && then.input < then.prompt() {
        return Tokens { input: moved(Tokens::prompt), ..measured };
    }
    // A bucket that the model has emptied is zero, or the model's error on the old request would remain in it.
    let bucket = |count: fn(&Tokens) -> u64| if count(&now) == 0 && count(&then) > 0 { 0 } else { moved(count) };
    let total = moved(Tokens::prompt);
    let cache_read = bucket(|tokens| tokens.cache_read).min(total);
    let cache_write_1h = bucket(|tokens| tokens.cache_write_1h).min(total - cache_read);
    let rest = total - cache_read - cache_write_1h;
    let writes_short = now.cache_write_5m > 0 || (then.cache_write_5m == 0 && measured.cache_write_5m > 0);
    let input = if writes_short { bucket(|tokens| tokens.input).min(rest) } else { rest };
    Tokens { input, output: measured.output, cache_read, cache_write_5m: rest - input, cache_write_1h }
}

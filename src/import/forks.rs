//! What a log's totals began with, for versions of the CLI that carry them into a fork and do not say so.

use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::{Conversation, Seen, Who};
use super::totals::{Sum, Totals, spent};
use crate::api::Tokens;
use crate::pricing::canonical_model;

const UNSURE: &str = "it seems to be a fork, and the totals that it seems to have begun with are left out";

/// Totals that a later log can have begun with.
struct ForkOrigin {
    totals: Totals,
    counts: [u64; 4],
    /// The lead's last request before them. `None` for totals that are only inferred from another fork.
    context: Option<Tokens>,
}

/// Takes the totals of an earlier conversation out of those of each log that began with them.
pub fn link_forks(all: &mut [Conversation]) {
    let mut origins: Vec<ForkOrigin> = Vec::new();
    let mut by_counts: FxHashMap<[u64; 4], usize> = FxHashMap::default();
    for one in all.iter_mut().filter(|one| !one.tallies.is_empty()) {
        if one.tallies[0].grown.is_none() {
            let unseen = spent(one.tallies.values()).totals.beyond(&seen(one));
            // Where the first turn had only the lead's calls, the rest is the origin to the token.
            let first = &one.tallies[0];
            let (totals, turn) = (first.totals.counts(), Totals::of_charges([&first.lead].into_iter()).counts());
            let exact = by_counts.get(&std::array::from_fn(|bucket| totals[bucket].wrapping_sub(turn[bucket])));
            let found = exact.map(|&at| (&origins[at], true)).or_else(|| origin_of(one, &unseen, &origins));
            if let Some((origin, is_sure)) = found {
                one.tallies[0].grown = Some(one.tallies[0].totals.beyond(&origin.totals));
                one.gaps.extend((!is_sure).then_some(UNSURE));
            } else if one.mentions.is_empty() && one.compactions.is_empty() && lead_rest(one, &unseen).is_some() {
                // Without its origin, a fork holds that work. A second fork of the same origin must not.
                origins.push(ForkOrigin { counts: unseen.counts(), totals: unseen, context: None });
            }
        }
        let context = lead_calls(one).next_back().map(Seen::tokens);
        for tally in one.tallies.values().filter(|tally| !tally.totals.models.is_empty()) {
            let counts = tally.totals.counts();
            by_counts.insert(counts, origins.len());
            origins.push(ForkOrigin {
                totals: tally.totals.clone(),
                counts,
                context: Some(context.unwrap_or_default()),
            });
        }
    }
}

fn lead_calls(one: &Conversation) -> impl DoubleEndedIterator<Item = &Seen> {
    one.calls.values().filter(|call| call.who == Who::Lead)
}

fn prompt(sum: &Sum) -> [u64; 3] {
    [sum.input, sum.read, sum.written]
}

/// The tokens of its lines, and of the last calls of foreground subagents that have no line.
fn seen(one: &Conversation) -> Totals {
    let of_subagents = one.calls.values().filter(|call| call.who != Who::Lead);
    let known: FxHashSet<_> = of_subagents.map(|call| call.tokens().prompt()).collect();
    let unlogged = one.hand_backs.iter().filter(|back| !known.contains(&back.usage.tokens().prompt()));
    let handed: Vec<_> = unlogged.filter_map(|back| Some(back.usage.charges(back.model.as_ref()?))).collect();
    Totals::of_charges(one.calls.values().map(|call| &call.charges).chain(&handed).flatten())
}

/// The request tokens on the lead's model that no line accounts for, if there are any.
fn lead_rest(one: &Conversation, unseen: &Totals) -> Option<[u64; 3]> {
    // Where a relay sends the usage last, the lines account for nothing.
    let model = canonical_model(&lead_calls(one).next().filter(|first| first.tokens().prompt() > 0)?.model);
    unseen.models.get(&model).map(prompt).filter(|rest| *rest != [0; 3])
}

/// The largest totals that fit into what the log's lines leave unexplained, and whether the evidence is conclusive.
fn origin_of<'a>(one: &Conversation, unseen: &Totals, origins: &'a [ForkOrigin]) -> Option<(&'a ForkOrigin, bool)> {
    let (rest, first, room) = (lead_rest(one, unseen)?, lead_calls(one).next()?, unseen.counts());
    let (model, opening) = (canonical_model(&first.model), first.tokens());
    // A workflow's agents and compactions have no lines, which explains a rest without any fork.
    let is_unexplained = one.workflows.is_empty() && one.compactions.is_empty();
    let judge = |origin: &'a ForkOrigin| {
        let is_equal = origin.totals.models.get(&model).map(prompt) == Some(rest);
        let Some(context) = origin.context else { return is_equal.then_some((origin, false)) };
        // A fork's first request has all of its origin's last, and reads it from the cache while that is warm.
        let has_history = opening.prompt() > context.prompt();
        let cached = context.cache_read.saturating_add(context.cache_write());
        let reads_it = context.cache_write() > 0 && opening.cache_read == cached;
        let is_sure = has_history && (is_equal || reads_it);
        (is_sure || is_equal || has_history && context.prompt() > 0 && is_unexplained).then_some((origin, is_sure))
    };
    let fits = |origin: &&ForkOrigin| {
        origin.counts.iter().zip(room).all(|(count, room)| *count <= room) && unseen.covers(&origin.totals)
    };
    origins.iter().filter(fits).filter_map(judge).max_by_key(|(origin, is_sure)| (*is_sure, origin.counts))
}

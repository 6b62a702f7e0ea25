//! Removes inherited totals from the logs of forks.
//!
//! Some versions of the CLI start a fork's running totals at those of its origin, and do not record that. The origin
//! is found by comparing what the fork's lines leave unexplained with the totals of earlier logs.

use rustc_hash::{FxHashMap, FxHashSet};

use super::conversation::{AgentRef, Conversation, LoggedCall};
use super::totals::{ModelTotals, Totals, running_total};
use crate::api::Tokens;
use crate::pricing::canonical_model;

const UNCERTAIN_FORK: &str = "it seems to be a fork, and the totals that it seems to have begun with are left out";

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
    for one in all.iter_mut().filter(|one| !one.results.is_empty()) {
        if one.results[0].since_last_result.is_none() {
            let unseen = running_total(one.results.values()).totals.minus(&seen(one));
            // Where the first turn had only the lead's calls, the difference equals the origin's totals exactly.
            let first = &one.results[0];
            let (totals, turn) = (first.totals.counts(), Totals::of_charges([&first.lead].into_iter()).counts());
            let exact = by_counts.get(&std::array::from_fn(|bucket| totals[bucket].wrapping_sub(turn[bucket])));
            let found = exact.map(|&at| (&origins[at], true)).or_else(|| find_origin(one, &unseen, &origins));
            if let Some((origin, is_certain)) = found {
                one.results[0].since_last_result = Some(one.results[0].totals.minus(&origin.totals));
                if !is_certain {
                    one.gaps.push(UNCERTAIN_FORK);
                }
            } else if one.subagent_infos.is_empty()
                && one.compactions.is_empty()
                && unexplained_lead_tokens(one, &unseen).is_some()
            {
                // The origin is missing, so its work counts in this fork. It must not count in a second one.
                origins.push(ForkOrigin { counts: unseen.counts(), totals: unseen, context: None });
            }
        }
        let context = lead_calls(one).next_back().map(LoggedCall::tokens);
        for turn_result in one.results.values().filter(|turn_result| !turn_result.totals.models.is_empty()) {
            let counts = turn_result.totals.counts();
            by_counts.insert(counts, origins.len());
            origins.push(ForkOrigin {
                totals: turn_result.totals.clone(),
                counts,
                context: Some(context.unwrap_or_default()),
            });
        }
    }
}

fn lead_calls(one: &Conversation) -> impl DoubleEndedIterator<Item = &LoggedCall> {
    one.calls.values().filter(|call| call.agent_ref == AgentRef::Lead)
}

fn prompt(sum: &ModelTotals) -> [u64; 3] {
    [sum.input, sum.read, sum.written]
}

/// The tokens of its lines, and of the last calls of foreground subagents that have no line.
fn seen(one: &Conversation) -> Totals {
    let of_subagents = one.calls.values().filter(|call| call.agent_ref != AgentRef::Lead);
    let known: FxHashSet<_> = of_subagents.map(|call| call.tokens().prompt()).collect();
    let unlogged = one.handbacks.iter().filter(|back| !known.contains(&back.usage.tokens().prompt()));
    let handed: Vec<_> = unlogged.filter_map(|back| Some(back.usage.charges(back.model.as_ref()?))).collect();
    Totals::of_charges(one.calls.values().map(|call| &call.charges).chain(&handed).flatten())
}

/// The request tokens on the lead's model that no line accounts for, if there are any.
fn unexplained_lead_tokens(one: &Conversation, unseen: &Totals) -> Option<[u64; 3]> {
    // Where a relay sends the usage last, the lines account for nothing.
    let model = canonical_model(&lead_calls(one).next().filter(|first| first.tokens().prompt() > 0)?.model);
    unseen.models.get(&model).map(prompt).filter(|rest| *rest != [0; 3])
}

/// The largest totals that fit into what the log's lines leave unexplained, and whether the evidence is conclusive.
fn find_origin<'a>(one: &Conversation, unseen: &Totals, origins: &'a [ForkOrigin]) -> Option<(&'a ForkOrigin, bool)> {
    let (rest, first, room) = (unexplained_lead_tokens(one, unseen)?, lead_calls(one).next()?, unseen.counts());
    let (model, opening) = (canonical_model(&first.model), first.tokens());
    // A workflow's agents and compactions have no lines, which can explain a difference without any fork.
    let is_unexplained = one.workflows.is_empty() && one.compactions.is_empty();
    let assess = |origin: &'a ForkOrigin| {
        let is_equal = origin.totals.models.get(&model).map(prompt) == Some(rest);
        let Some(context) = origin.context else { return is_equal.then_some((origin, false)) };
        // A fork's first request has all of its origin's last, and reads it from the cache while that is warm.
        let has_history = opening.prompt() > context.prompt();
        let cached = context.cache_read.saturating_add(context.cache_write());
        let reads_it = context.cache_write() > 0 && opening.cache_read == cached;
        let is_certain = has_history && (is_equal || reads_it);
        (is_certain || is_equal || has_history && context.prompt() > 0 && is_unexplained)
            .then_some((origin, is_certain))
    };
    let fits = |origin: &&ForkOrigin| {
        origin.counts.iter().zip(room).all(|(count, room)| *count <= room) && unseen.covers(&origin.totals)
    };
    origins.iter().filter(fits).filter_map(assess).max_by_key(|(origin, is_certain)| (*is_certain, origin.counts))
}

//! The real calls, priced again under another lifetime of the cache. A rerun would lose their exact times, and the
//! misses that had another cause.

use rust_decimal::prelude::ToPrimitive;
use rustc_hash::FxHashMap;

use super::calls::{Logged, LoggedCall};
use super::change::Change;
use super::difference::{Difference, Estimate};
use crate::api::Tokens;
use crate::model::Speed;
use crate::pricing::Prices;
use crate::scenario::{CacheTtl, Settings};
use crate::tokens::{LONG_LIFE_MS, SHORT_LIFE_MS};
use crate::trial::Role;

/// How much of a request would be read from the cache.
struct Read {
    least: u64,
    likely: u64,
    most: u64,
}

/// The last use of what a request could read.
struct Earlier {
    gap_ms: u64,
    /// How much of the request that would hold. `None` if that was never seen.
    tokens: Option<u64>,
}

/// `None` if no call changes.
pub fn reprice(log: &Logged, change: &Change, prices: &Prices) -> Option<Difference> {
    let Logged { trial, agents, shared, .. } = log;
    let mut calls: Vec<(&LoggedCall, Option<&LoggedCall>)> = Vec::new();
    for own in agents {
        calls.extend(own.iter().zip(std::iter::once(None).chain(own.iter().map(Some))));
    }
    calls.sort_by_key(|(logged, _)| logged.index);
    let mut reads = Vec::new();
    // When an agent of each type last sent a request.
    let mut type_used = FxHashMap::default();
    for (logged, before) in calls {
        let (agent, call, tokens) = (&trial.agents[logged.call.agent], logged.call, logged.tokens);
        let key = (agent.agent_type.as_str(), call.model.as_str());
        let since = |used_ms: u64| logged.sent_ms().saturating_sub(used_ms);
        let type_gap_ms = type_used.insert(key, logged.sent_ms()).map(since);
        let wanted = match agent.role {
            Role::Lead => change.lead_ttl,
            Role::Fresh | Role::Fork => change.subagent_ttl,
            Role::Side => None,
        };
        let Some(wanted) = wanted else { continue };
        let earlier = match before {
            Some(before) if before.call.model == call.model => {
                let continues = call.after_compaction.is_none() && before.tokens.prompt() <= tokens.prompt();
                Some(Earlier { gap_ms: since(before.sent_ms()), tokens: continues.then(|| before.cached()) })
            }
            None if agent.role == Role::Fresh => {
                type_gap_ms.map(|gap_ms| Earlier { gap_ms, tokens: shared.get(&key).copied() })
            }
            _ => None,
        };
        let was_long = agents[call.agent]
            .iter()
            .find(|own| own.tokens.cache_write() > 0)
            .is_some_and(|own| own.tokens.cache_write_1h > 0);
        let other_bucket = if wanted == CacheTtl::OneHour { tokens.cache_write_5m } else { tokens.cache_write_1h };
        if was_long == (wanted == CacheTtl::OneHour) && other_bucket == 0 {
            continue;
        }
        // A subagent's set-up stays in the cache while others of its type use it.
        let kept_by_others =
            shared.get(&key).copied().filter(|_| type_gap_ms.is_some_and(|gap_ms| gap_ms < SHORT_LIFE_MS));
        let first_read = agents[call.agent][0].tokens.cache_read;
        reads.push((logged, wanted, read(logged, earlier, wanted, kept_by_others.unwrap_or(0), first_read)));
    }
    let is_changed = |(logged, wanted, read): &(&LoggedCall, _, Read)| {
        with_read(logged.tokens, read.likely, *wanted) != logged.tokens
    };
    reads.iter().any(is_changed).then(|| difference(log, &reads, prices))
}

fn difference<'a>(log: &Logged<'a>, reads: &[(&LoggedCall<'a>, CacheTtl, Read)], prices: &Prices) -> Difference {
    let real = log.cost(reads.iter().map(|(logged, ..)| (logged.call, logged.tokens)), prices);
    let settings = Settings::default();
    let more = |case: fn(&Read) -> u64| {
        let changed =
            reads.iter().map(|(logged, wanted, read)| (logged, with_read(logged.tokens, case(read), *wanted)));
        let mut later_ms = 0.0;
        for (logged, tokens) in changed.clone().filter(|(logged, tokens)| tokens.cache_read != logged.tokens.cache_read)
        {
            let speed = Speed::of(&logged.call.model, &settings);
            later_ms += speed.first_token_ms(&tokens) as f64 - speed.first_token_ms(&logged.tokens) as f64;
        }
        let usd = log.cost(changed.map(|(logged, tokens)| (logged.call, tokens)), prices) - real;
        (usd.to_f64().unwrap_or(0.0), later_ms / 1000.0)
    };
    let (likely, least, most) = (more(|read| read.likely), more(|read| read.least), more(|read| read.most));
    Difference {
        cost_usd: Estimate::spanning(likely.0, [least.0, most.0]),
        time_s: Estimate::spanning(likely.1, [least.1, most.1, 0.0]),
        ..Difference::default()
    }
}

/// `first_read` is what the agent's first request found in the cache, which other sessions may keep there.
fn read(logged: &LoggedCall, earlier: Option<Earlier>, wanted: CacheTtl, kept_by_others: u64, first_read: u64) -> Read {
    let (real, cached) = (logged.tokens.cache_read, logged.cached());
    let certain = |read| Read { least: read, likely: read, most: read };
    match (wanted, earlier) {
        // A read after more than an hour was of an entry that something else had kept.
        (_, Some(Earlier { gap_ms, .. })) if !(SHORT_LIFE_MS..LONG_LIFE_MS).contains(&gap_ms) => certain(real),
        (CacheTtl::OneHour, Some(Earlier { tokens: Some(held), .. })) => {
            let has_changed = logged.call.cache_miss_reason.as_ref().is_some_and(|reason| reason.ends_with("_changed"));
            certain(if has_changed { real } else { held.clamp(real, cached) })
        }
        (CacheTtl::OneHour, Some(_)) if real == 0 => Read { most: cached, ..certain(real) },
        (CacheTtl::OneHour, _) => certain(real),
        (CacheTtl::FiveMinutes, Some(_)) => {
            Read { most: first_read.max(kept_by_others).min(real), ..certain(kept_by_others.min(real)) }
        }
        // The log does not tell when another session last used it.
        (CacheTtl::FiveMinutes, None) => Read { least: 0, ..certain(real) },
    }
}

/// The same request, with `read` tokens read and the rest of its cached part written for the lifetime `wanted`.
fn with_read(tokens: Tokens, read: u64, wanted: CacheTtl) -> Tokens {
    let written = (tokens.prompt() - tokens.input).saturating_sub(read);
    let (cache_write_5m, cache_write_1h) = if wanted == CacheTtl::OneHour { (0, written) } else { (written, 0) };
    Tokens { cache_read: read, cache_write_5m, cache_write_1h, ..tokens }
}

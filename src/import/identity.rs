//! Decides which lines belong to one call, and which files to one conversation, where ids are not unique.
//!
//! Some relays give every response the same message id, and people replace the session ids of logs that they share.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::conversation::{AgentRef, Conversation, LoggedCall};
use crate::api::{chain, hash};

/// The API's message ids have 28 characters or more. A much shorter one is not trusted to be unique.
pub const SHORTEST_UNIQUE_ID: usize = 20;

/// Whether an id is a text such as `<SESSION>`, `REDACTED` or a UUID of zeros.
pub fn is_placeholder(id: &str) -> bool {
    // Nearly every id is a random UUID, which its first group shows.
    if let Some((group, [b'-', ..])) = id.as_bytes().split_first_chunk::<8>()
        && group[..4] != group[4..]
        && group[0].is_ascii_hexdigit()
    {
        return false;
    }
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let is_filled = id.len() == 36 && id.bytes().filter(|&byte| byte == id.as_bytes()[0]).count() >= 30;
    !is_plain || is_filled || id.len() > 3 && !id.bytes().any(|byte| (b'1'..=b'9').contains(&byte))
}

/// Whether two requests are known to differ in size. Where a relay sends the usage last, early lines have zeros.
fn sizes_differ(one: &LoggedCall, other: &LoggedCall) -> bool {
    let (one, other) = (one.tokens().prompt(), other.tokens().prompt());
    one != other && one > 0 && other > 0
}

/// Whether `line` begins another call, although it has the id of `known`, the agent's last one.
///
/// `prompted` is `Some` if a user's line came between them, and tells whether that was a prompt. Tool results can come
/// between the lines of one response.
pub fn is_next_call(known: &LoggedCall, line: &LoggedCall, prompted: Option<bool>) -> bool {
    let Some(prompted) = prompted else { return false };
    let resized = sizes_differ(known, line);
    if let (Some(one), Some(other)) = (known.id.request, line.id.request) {
        return one != other || resized && known.is_final;
    }
    let has_ended = known.is_final && (line.tokens().prompt() == 0 || prompted && known.tools.is_empty());
    resized || has_ended && line.first > known.last
}

/// Whether two logged calls with one message id must be different calls.
fn conflict(one: &LoggedCall, other: &LoggedCall) -> bool {
    // Server tools make a request grow between its placeholder and its final usage.
    if sizes_differ(one, other) && (one.is_final == other.is_final || one.id.is_short) {
        return true;
    }
    let differ = |one: Option<u64>, other: Option<u64>| one.zip(other).map(|(one, other)| one != other);
    let is_copy = one.copied || other.copied || one.first == other.first || one.last == other.last;
    let requests_differ = differ(one.id.request, other.id.request);
    one.id.is_short && !is_copy && requests_differ.or(differ(one.id.line, other.id.line)) == Some(true)
}

/// Moves each part's `unkeyed_calls` into its `calls`, under keys that are equal for the same call in any file.
pub fn key_calls(parts: &mut [Conversation]) {
    let mut firsts: FxHashMap<u64, &LoggedCall> = FxHashMap::default();
    firsts.reserve(parts.iter().map(|part| part.unkeyed_calls.len()).sum());
    let mut reused = FxHashSet::default();
    for call in parts.iter().flat_map(|part| &part.unkeyed_calls) {
        let first = firsts.entry(call.id.message).or_insert(call);
        if call.id.is_reused || !std::ptr::eq(*first, call) && conflict(first, call) {
            reused.insert(call.id.message);
        } else if call.is_final && !first.is_final {
            *first = call;
        }
    }
    parts.par_iter_mut().for_each(|part| {
        part.calls.reserve_exact(part.unkeyed_calls.len());
        for call in std::mem::take(&mut part.unkeyed_calls) {
            if !reused.contains(&call.id.message) {
                part.add_call(call.id.message, call);
            } else if !call.copied {
                // A copy of a line keeps its id and its time. The head of a fork's file repeats the parent's call with new ones.
                let time = call.last.map_or_else(|| hash(&part.file), i64::cast_unsigned);
                let line = call.id.line.unwrap_or_else(|| chain(time, call.tokens().prompt()));
                part.add_call(chain(call.id.message, line), call);
            }
        }
    });
}

/// Joins the parts that have one session id, from the oldest on. They are one conversation, unless the id was replaced.
pub fn join(parts: Vec<Conversation>) -> Vec<Conversation> {
    let has_lead = |part: &Conversation| part.has_transcript || part.log.is_some();
    let leads: Vec<_> = parts.iter().filter(|part| has_lead(part)).collect();
    if leads.len() < 2 || !is_placeholder(&leads[0].session) && !leads.windows(2).any(|pair| restarts(pair[0], pair[1]))
    {
        let whole = parts.into_iter().reduce(|mut whole, part| {
            whole.merge(part);
            whole
        });
        return Vec::from_iter(whole);
    }
    let (leads, subagents): (Vec<_>, Vec<_>) = parts.into_iter().partition(has_lead);
    let mut joined: Vec<Conversation> = Vec::new();
    let mut owners: FxHashMap<u64, usize> = FxHashMap::default();
    let mut files = Vec::new();
    for part in leads {
        let keys = || part.calls.keys().chain(part.results.keys());
        let owner = keys().find_map(|key| owners.get(key)).copied().unwrap_or(joined.len());
        owners.extend(keys().map(|key| (*key, owner)));
        files.push((part.file.clone(), owner));
        match joined.get_mut(owner) {
            Some(known) => known.merge(part),
            None => joined.push(part),
        }
    }
    for part in subagents {
        // A subagent's file lies beside its lead's.
        let shared = |file: &str| file.bytes().zip(part.file.bytes()).take_while(|(one, other)| one == other).count();
        let nearest = files.iter().max_by_key(|(file, _)| shared(file)).map_or(0, |(_, owner)| *owner);
        joined[nearest].merge(part);
    }
    joined
}

/// Whether the log `later` cannot be a resume of the log `earlier`, since it begins with less history than that had.
fn restarts(earlier: &Conversation, later: &Conversation) -> bool {
    fn sizes(part: &Conversation) -> impl DoubleEndedIterator<Item = u64> {
        part.calls.values().filter(|call| call.agent_ref == AgentRef::Lead).map(|call| call.tokens().prompt())
    }
    let is_plain_log = |part: &Conversation| part.log.is_some() && part.compactions.is_empty();
    let shrank = sizes(earlier).next_back().zip(sizes(later).next()).is_some_and(|(had, has)| (1..had).contains(&has));
    shrank
        && is_plain_log(earlier)
        && is_plain_log(later)
        && !later.calls.keys().any(|key| earlier.calls.contains_key(key))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Charge, Tokens};

    fn line(input: u64, is_final: bool, at: i64) -> LoggedCall {
        let charges = [Charge::new("m", Tokens { input, ..Tokens::default() })].into();
        LoggedCall { charges, is_final, first: Some(at), last: Some(at), ..LoggedCall::default() }
    }

    #[test]
    fn a_tool_result_inside_a_response_does_not_end_it() {
        assert!(!is_next_call(&line(9, true, 1), &line(9, true, 2), Some(false)));
        assert!(!is_next_call(&line(0, false, 1), &line(9, true, 2), Some(false)));
        assert!(!is_next_call(&line(9, false, 1), &line(20, true, 2), None));
    }

    #[test]
    fn a_request_of_another_size_or_after_a_prompt_is_another_call() {
        assert!(is_next_call(&line(9, false, 1), &line(20, false, 2), Some(false)));
        assert!(is_next_call(&line(9, true, 1), &line(0, false, 2), Some(false)));
        assert!(is_next_call(&line(9, true, 1), &line(9, true, 2), Some(true)));
    }

    #[test]
    fn placeholders_are_told_from_ids() {
        for id in ["<SESSION_ID>", "REDACTED", "[id 1]", "00000000-0000-4000-8000-000000000000"] {
            assert!(is_placeholder(id), "{id}");
        }
        assert!(!is_placeholder("7d0c51f2-96b4-4e0a-8c13-5b2f9e6a4d70") && !is_placeholder("run-12"));
    }
}

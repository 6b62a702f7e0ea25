//! Merges the files of each conversation, and assigns each call to one conversation.

use compact_str::CompactString;
use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::conversation::{Conversation, LoggedCall};
use super::forks::link_forks;
use super::identity::{join, key_calls};
use super::scan::Scan;
use super::teams::attach_teammates;

/// The conversations from the oldest on, whatever the order of the files.
pub fn conversations(scans: Vec<Scan>) -> Vec<Conversation> {
    let mut parts: Vec<Conversation> = scans.into_iter().flat_map(|scan| scan.conversations).collect();
    parts.sort_by_cached_key(|part| (part.opened, part.last));
    key_calls(&mut parts);
    let mut sessions: IndexMap<CompactString, Vec<Conversation>, FxBuildHasher> = IndexMap::default();
    for part in parts {
        sessions.entry(part.session.clone()).or_insert_with(|| Vec::with_capacity(1)).push(part);
    }
    let joined = Vec::from_iter(sessions.into_values()).into_par_iter().flat_map_iter(join);
    let mut all: Vec<_> = joined.filter(|one| one.active || !one.damage.is_empty()).collect();
    // A fork can begin with the same lines as its origin, but only the origin has the subagents' files.
    let has_files = |one: &Conversation| one.subagent_infos.iter().any(|info| info.has_own_lines);
    all.sort_by_cached_key(|one| (one.opened, !has_files(one), one.last, one.session.clone()));
    attach_teammates(&mut all);
    count_once(&mut all);
    link_forks(&mut all);
    name(&mut all);
    all
}

/// A call belongs to the first conversation that has it, with the best count that any of them has.
fn count_once(all: &mut [Conversation]) {
    let mut owners: FxHashMap<u64, usize> = FxHashMap::default();
    for index in 0..all.len() {
        let (earlier, [one, ..]) = all.split_at_mut(index) else { break };
        one.calls.retain(|id, call| {
            let owner = *owners.entry(*id).or_insert(index);
            if owner != index {
                let mut repeated =
                    LoggedCall { charges: call.charges.clone(), model: call.model.clone(), ..LoggedCall::default() };
                repeated.is_final = call.is_final;
                earlier[owner].calls[id].take_better_counts(&mut repeated);
                one.inherited.push(std::mem::take(call));
            }
            owner == index
        });
    }
}

/// Names a log after its file and a transcript after its session id. Where that is not unique, it has both.
fn name(all: &mut [Conversation]) {
    let mut sharing: FxHashMap<String, usize> = FxHashMap::default();
    for one in all.iter() {
        *sharing.entry(one.log.clone().unwrap_or_else(|| one.session.to_string())).or_default() += 1;
    }
    for one in all {
        one.name = match &one.log {
            Some(log) if sharing[log] == 1 => log.clone(),
            Some(log) => format!("{log} ({})", one.session),
            None if sharing[one.session.as_str()] == 1 => one.session.to_string(),
            None => format!("{} ({})", one.file, one.session),
        };
    }
}

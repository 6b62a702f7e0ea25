//! A conversation's subagents, from everything that its lines say of them.

use compact_str::CompactString;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::facts::{Conversation, Mention, Seen, Who, earliest};
use crate::trial::Role;
use crate::wire::{GENERAL_PURPOSE, Outcome};

/// How the ids begin under which some versions file the CLI's own calls.
const SIDE_CALLS: [&str; 3] = ["acompact-", "aprompt_suggestion-", "aside_question-"];

/// Each subagent by its id, or by that of its spawn if it has none.
pub type Roster = IndexMap<CompactString, Mention, FxBuildHasher>;

/// Lists the subagents in the order of their start, and makes `calls` name them by their keys.
pub fn roster(facts: &Conversation, calls: &mut [Seen]) -> Roster {
    let ids = ids_by_spawn(facts);
    let key = |tool: &CompactString| ids.get(tool).unwrap_or(tool).clone();
    let inherited: FxHashSet<_> = facts.inherited.iter().flat_map(|call| &call.tools).map(|tool| &tool.id).collect();
    let is_own = |mention: &&Mention| {
        let tool = mention.tool.as_ref();
        let outcome = tool.and_then(|tool| facts.returns.get(tool)).map(|(_, outcome)| *outcome);
        // Stream-json announces every subagent that ran. In a transcript, one that failed may have spent first.
        let never_ran = |outcome: Outcome| outcome.is_refusal() || (outcome.is_error() && !facts.transcribed);
        !(tool.is_some_and(|tool| inherited.contains(tool)) || mention.requested && outcome.is_some_and(never_ran))
    };
    let mut roster = Roster::default();
    for mention in facts.mentions.iter().filter(is_own) {
        if let Some(key) = mention.id.clone().or_else(|| mention.tool.as_ref().map(key)) {
            roster.entry(key).or_default().absorb(mention);
        }
    }
    for call in calls.iter_mut() {
        if let Who::SpawnedBy(tool) = &call.who {
            let agent = roster.entry(key(tool)).or_default();
            agent.tool.get_or_insert_with(|| tool.clone());
            call.who = Who::Id(key(tool));
        }
        if let Who::Id(id) = &call.who {
            let agent = roster.entry(id.clone()).or_default();
            agent.started = earliest(agent.started, call.sent);
            agent.ended = agent.ended.max(call.last);
        }
    }
    adopt(&mut roster, calls, facts);
    roster.sort_by(|_, one, _, other| one.started.cmp(&other.started));
    roster
}

pub fn role(key: &str, agent: &Mention) -> Role {
    match agent.agent_type.as_deref() {
        _ if agent.tool.is_none() && SIDE_CALLS.iter().any(|start| key.starts_with(start)) => Role::Side,
        Some("fork") => Role::Fork,
        _ => Role::Fresh,
    }
}

/// Where no line links a spawn to a file, as after an interrupt, it gets the next file that nothing else claims.
fn ids_by_spawn(facts: &Conversation) -> FxHashMap<CompactString, CompactString> {
    let link = |mention: &Mention| mention.tool.clone().zip(mention.id.clone());
    let mut ids: FxHashMap<_, _> = facts.mentions.iter().filter_map(link).collect();
    let mut claimed: FxHashSet<CompactString> = ids.values().cloned().collect();
    let is_free = |file: &&Mention| {
        file.filed && file.id.as_ref().is_some_and(|id| role(id, file) != Role::Side && claimed.insert(id.clone()))
    };
    let mut files: Vec<_> = facts.mentions.iter().filter(is_free).collect();
    let mut spawns: Vec<_> = facts.mentions.iter().filter(|mention| mention.requested).collect();
    files.sort_by_key(|file| file.started);
    spawns.sort_by_key(|spawn| spawn.started);
    let mut files = files.into_iter().peekable();
    for (spawn, tool) in spawns.into_iter().filter_map(|spawn| Some((spawn, spawn.tool.as_ref()?))) {
        let returned = facts.returns.get(tool);
        while files.next_if(|file| file.started < spawn.started).is_some() {}
        let fits = |file: &&Mention| {
            let in_time = |(at, outcome): &(_, Outcome)| !outcome.is_refusal() && file.started <= *at;
            !ids.contains_key(tool) && returned.is_none_or(in_time)
        };
        if let Some(id) = files.next_if(fits).and_then(|file| file.id.clone()) {
            ids.insert(tool.clone(), id);
        }
    }
    ids
}

/// Fills in what a subagent's spawn tells: whose it is, and how it ended.
fn adopt(roster: &mut Roster, calls: &[Seen], facts: &Conversation) {
    let asked = calls.iter().filter(|_| !roster.is_empty());
    let askers: FxHashMap<_, _> = asked.flat_map(|call| call.tools.iter().map(|tool| (&tool.id, &call.who))).collect();
    for agent in roster.values_mut() {
        let Some(tool) = &agent.tool else { continue };
        if let Some(Who::Id(parent)) = askers.get(tool) {
            agent.parent = Some(parent.clone());
        }
        if let Some(&(at, Outcome::Failed)) = facts.returns.get(tool) {
            (agent.failed, agent.ended) = (true, agent.ended.max(at));
        }
        // A spawn that names no type gets this one.
        if agent.requested && agent.agent_type.is_none() {
            agent.agent_type = Some(GENERAL_PURPOSE.into());
        }
    }
}

impl Mention {
    fn absorb(&mut self, other: &Self) {
        let fill = |own: &mut Option<CompactString>, other: &Option<CompactString>| {
            *own = own.take().or_else(|| other.clone())
        };
        fill(&mut self.tool, &other.tool);
        fill(&mut self.parent, &other.parent);
        fill(&mut self.agent_type, &other.agent_type);
        fill(&mut self.description, &other.description);
        self.background = self.background.or(other.background);
        self.started = earliest(self.started, other.started);
        self.ended = self.ended.max(other.ended);
        self.failed |= other.failed;
        self.filed |= other.filed;
        self.requested |= other.requested;
    }
}

//! A conversation's subagents, from everything that its lines say of them.

use compact_str::CompactString;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::facts::{Conversation, Mention, Returned, Seen, WORKFLOW_AGENT, Who, earliest};
use crate::api::{GENERAL_PURPOSE, Outcome};
use crate::trial::Role;

/// How the ids begin under which some versions file the CLI's own calls.
const SIDE_CALLS: [&str; 3] = [COMPACTION, "aprompt_suggestion-", "aside_question-"];
const COMPACTION: &str = "acompact-";
/// The CLI refuses a spawn, or goes on after a compaction, within this time.
const AT_ONCE_MS: i64 = 5_000;

/// Each subagent by its id, or by that of its spawn if it has none.
pub type SubagentIndex = IndexMap<CompactString, Mention, FxBuildHasher>;

/// Lists the subagents in the order of their start, and makes `calls` and compactions name them by their keys.
pub fn roster(facts: &mut Conversation, calls: &mut [Seen]) -> SubagentIndex {
    charge_filed_compactions(facts, calls);
    let ids = ids_by_spawn(facts);
    let key = |tool: &CompactString| ids.get(tool).unwrap_or(tool).clone();
    for (who, _) in &mut facts.compactions {
        if let Who::SpawnedBy(tool) = who {
            *who = Who::Id(key(tool));
        }
    }
    let inherited: FxHashSet<_> = facts.inherited.iter().flat_map(|call| &call.tools).map(|tool| &tool.id).collect();
    let has_files = facts.mentions.iter().any(|mention| mention.filed);
    let never_ran = |tool: &CompactString| {
        let Some(returned) = facts.returns.get(tool).filter(|returned| returned.outcome.is_error()) else {
            return false;
        };
        let has_lines = || calls.iter().any(|call| matches!(&call.who, Who::SpawnedBy(spawn) if spawn == tool));
        if ids.contains_key(tool) || has_lines() {
            return false;
        }
        // Stream-json announces every subagent that ran. Beside a transcript, the files can be missing.
        let asked = || calls.iter().find(|call| call.tools.iter().any(|asked| asked.id == *tool))?.last;
        let at_once = || returned.at.zip(asked()).is_some_and(|(end, start)| end - start < AT_ONCE_MS);
        returned.outcome.is_refusal()
            || !facts.transcribed
            || returned.had_begun.map_or_else(|| has_files || at_once(), |begun| !begun)
    };
    let is_own = |mention: &&Mention| {
        !mention.tool.as_ref().is_some_and(|tool| inherited.contains(tool) || mention.requested && never_ran(tool))
    };
    let mut roster = SubagentIndex::default();
    for mention in facts.mentions.iter().filter(is_own) {
        if let Some(key) = mention.id.clone().or_else(|| mention.tool.as_ref().map(key)) {
            let agent = roster.entry(key).or_default();
            agent.absorb(mention);
            let launch = facts.workflows.iter().find(|(_, run)| Some(run) == mention.workflow.as_ref());
            agent.tool = agent.tool.take().or(launch.map(|(tool, _)| tool.clone()));
        }
    }
    facts.workflows.retain(|(tool, _)| !inherited.contains(tool));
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

/// Some versions file a compaction as an agent of its own. One that ends as a subagent is compacted is that subagent's.
fn charge_filed_compactions(facts: &mut Conversation, calls: &mut [Seen]) {
    facts.compactions.retain(|(who, at)| {
        let ends_then = |call: &&Seen| {
            let is_close = call.last.zip(*at).is_some_and(|(end, at)| (at - end).abs() < AT_ONCE_MS);
            is_close && matches!(&call.who, Who::Id(id) if id.starts_with(COMPACTION))
        };
        let filed = calls.iter().filter(|_| *who != Who::Lead).find(ends_then).map(|call| call.who.clone());
        let Some(filed @ Who::Id(id)) = &filed else { return true };
        for call in calls.iter_mut().filter(|call| call.who == *filed) {
            call.who = who.clone();
        }
        facts.mentions.retain(|mention| mention.id.as_ref() != Some(id));
        false
    });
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
    let of_workflow =
        |mention: &&Mention| mention.workflow.is_some() || mention.agent_type.as_deref() == Some(WORKFLOW_AGENT);
    let spoken_for = facts.mentions.iter().filter(|mention| mention.tool.is_some() || of_workflow(mention));
    let mut claimed: FxHashSet<CompactString> = spoken_for.filter_map(|mention| mention.id.clone()).collect();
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
            let in_time = |returned: &Returned| !returned.outcome.is_refusal() && file.started <= returned.at;
            !ids.contains_key(tool) && returned.is_none_or(in_time)
        };
        if let Some(id) = files.next_if(fits).and_then(|file| file.id.clone()) {
            ids.insert(tool.clone(), id);
        }
    }
    ids
}

/// Fills in what a subagent's spawn tells: whose it is, and how it ended.
fn adopt(roster: &mut SubagentIndex, calls: &[Seen], facts: &Conversation) {
    let asked = calls.iter().filter(|_| !roster.is_empty());
    let askers: FxHashMap<_, _> = asked.flat_map(|call| call.tools.iter().map(|tool| (&tool.id, &call.who))).collect();
    for (id, agent) in roster {
        agent.ended = agent.ended.or(facts.task_ends.get(id).copied());
        let Some(tool) = &agent.tool else { continue };
        if let Some(Who::Id(parent)) = askers.get(tool) {
            agent.parent = Some(parent.clone());
        }
        if let Some(&Returned { at, outcome: Outcome::Failed, .. }) = facts.returns.get(tool) {
            (agent.failed, agent.ended) = (true, agent.ended.max(at));
        }
        if let Some(returned) = facts.returns.get(tool).filter(|_| agent.background.is_none()) {
            // The spawn of a foreground subagent returns only when that has ended.
            let outlasts_spawn = returned.at.zip(agent.ended).map(|(back, ended)| ended - back > AT_ONCE_MS);
            agent.background = if returned.outcome == Outcome::Launched { Some(true) } else { outlasts_spawn };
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

//! Lists a conversation's subagents by merging what its lines say about each.

use compact_str::CompactString;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::conversation::{AgentRef, Conversation, LoggedCall, SubagentInfo, ToolResult, WORKFLOW_AGENT};
use super::time::earliest;
use crate::api::{GENERAL_PURPOSE, Outcome};
use crate::trial::Role;

/// Prefixes of the agent ids under which some versions log the CLI's own calls.
const SIDE_CALLS: [&str; 3] = [COMPACTION, "aprompt_suggestion-", "aside_question-"];
const COMPACTION: &str = "acompact-";
/// The CLI refuses a spawn, or goes on after a compaction, within this time.
const IMMEDIATE_MS: i64 = 5_000;

/// Each subagent by its id, or by that of its spawn if it has none.
pub type SubagentIndex = IndexMap<CompactString, SubagentInfo, FxBuildHasher>;

/// Lists the subagents in the order of their start, and makes `calls` and compactions name them by their keys.
pub fn index_subagents(conversation: &mut Conversation, calls: &mut [LoggedCall]) -> SubagentIndex {
    attribute_compaction_agents(conversation, calls);
    let ids = ids_by_spawn(conversation);
    let key = |tool: &CompactString| ids.get(tool).unwrap_or(tool).clone();
    for (agent_ref, _) in &mut conversation.compactions {
        if let AgentRef::SpawnedBy(tool) = agent_ref {
            *agent_ref = AgentRef::Id(key(tool));
        }
    }
    let inherited: FxHashSet<_> =
        conversation.inherited.iter().flat_map(|call| &call.tools).map(|tool| &tool.id).collect();
    let has_files = conversation.subagent_infos.iter().any(|info| info.has_own_lines);
    let never_ran = |tool: &CompactString| {
        let Some(returned) = conversation.tool_results.get(tool).filter(|returned| returned.outcome.is_error()) else {
            return false;
        };
        let has_lines =
            || calls.iter().any(|call| matches!(&call.agent_ref, AgentRef::SpawnedBy(spawn) if spawn == tool));
        if ids.contains_key(tool) || has_lines() {
            return false;
        }
        // Stream-json announces every subagent that ran. Beside a transcript, the files can be missing.
        let asked = || calls.iter().find(|call| call.tools.iter().any(|asked| asked.id == *tool))?.last;
        let is_immediate = || returned.at.zip(asked()).is_some_and(|(end, start)| end - start < IMMEDIATE_MS);
        returned.outcome.is_refusal()
            || !conversation.has_transcript
            || returned.had_begun.map_or_else(|| has_files || is_immediate(), |begun| !begun)
    };
    let is_own = |info: &&SubagentInfo| {
        !info.tool.as_ref().is_some_and(|tool| inherited.contains(tool) || info.requested && never_ran(tool))
    };
    let mut subagents = SubagentIndex::default();
    for info in conversation.subagent_infos.iter().filter(is_own) {
        if let Some(key) = info.id.clone().or_else(|| info.tool.as_ref().map(key)) {
            let agent = subagents.entry(key).or_default();
            agent.merge(info);
            let launch = conversation.workflows.iter().find(|(_, run)| Some(run) == info.workflow.as_ref());
            agent.tool = agent.tool.take().or(launch.map(|(tool, _)| tool.clone()));
        }
    }
    conversation.workflows.retain(|(tool, _)| !inherited.contains(tool));
    for call in calls.iter_mut() {
        if let AgentRef::SpawnedBy(tool) = &call.agent_ref {
            let agent = subagents.entry(key(tool)).or_default();
            agent.tool.get_or_insert_with(|| tool.clone());
            call.agent_ref = AgentRef::Id(key(tool));
        }
        if let AgentRef::Id(id) = &call.agent_ref {
            let agent = subagents.entry(id.clone()).or_default();
            agent.started = earliest(agent.started, call.sent);
            agent.ended = agent.ended.max(call.last);
        }
    }
    apply_spawns(&mut subagents, calls, conversation);
    subagents.sort_by(|_, one, _, other| one.started.cmp(&other.started));
    subagents
}

/// Some versions log a compaction as a separate agent. Its calls go to the subagent that was compacted as it ended.
fn attribute_compaction_agents(conversation: &mut Conversation, calls: &mut [LoggedCall]) {
    conversation.compactions.retain(|(agent_ref, at)| {
        let ends_then = |call: &&LoggedCall| {
            let is_close = call.last.zip(*at).is_some_and(|(end, at)| (at - end).abs() < IMMEDIATE_MS);
            is_close && matches!(&call.agent_ref, AgentRef::Id(id) if id.starts_with(COMPACTION))
        };
        let has_own_lines =
            calls.iter().filter(|_| *agent_ref != AgentRef::Lead).find(ends_then).map(|call| call.agent_ref.clone());
        let Some(has_own_lines @ AgentRef::Id(id)) = &has_own_lines else { return true };
        for call in calls.iter_mut().filter(|call| call.agent_ref == *has_own_lines) {
            call.agent_ref = agent_ref.clone();
        }
        conversation.subagent_infos.retain(|info| info.id.as_ref() != Some(id));
        false
    });
}

pub fn role(key: &str, agent: &SubagentInfo) -> Role {
    match agent.agent_type.as_deref() {
        _ if agent.tool.is_none() && SIDE_CALLS.iter().any(|start| key.starts_with(start)) => Role::Side,
        Some("fork") => Role::Fork,
        _ => Role::Fresh,
    }
}

/// Where no line links a spawn to a file, as after an interrupt, it gets the next file that nothing else claims.
fn ids_by_spawn(conversation: &Conversation) -> FxHashMap<CompactString, CompactString> {
    let link = |info: &SubagentInfo| info.tool.clone().zip(info.id.clone());
    let mut ids: FxHashMap<_, _> = conversation.subagent_infos.iter().filter_map(link).collect();
    let of_workflow =
        |info: &&SubagentInfo| info.workflow.is_some() || info.agent_type.as_deref() == Some(WORKFLOW_AGENT);
    let linked = conversation.subagent_infos.iter().filter(|info| info.tool.is_some() || of_workflow(info));
    let mut claimed: FxHashSet<CompactString> = linked.filter_map(|info| info.id.clone()).collect();
    let is_free = |file: &&SubagentInfo| {
        file.has_own_lines
            && file.id.as_ref().is_some_and(|id| role(id, file) != Role::Side && claimed.insert(id.clone()))
    };
    let mut files: Vec<_> = conversation.subagent_infos.iter().filter(is_free).collect();
    let mut spawns: Vec<_> = conversation.subagent_infos.iter().filter(|info| info.requested).collect();
    files.sort_by_key(|file| file.started);
    spawns.sort_by_key(|spawn| spawn.started);
    let mut files = files.into_iter().peekable();
    for (spawn, tool) in spawns.into_iter().filter_map(|spawn| Some((spawn, spawn.tool.as_ref()?))) {
        let returned = conversation.tool_results.get(tool);
        while files.next_if(|file| file.started < spawn.started).is_some() {}
        let fits = |file: &&SubagentInfo| {
            let in_time = |returned: &ToolResult| !returned.outcome.is_refusal() && file.started <= returned.at;
            !ids.contains_key(tool) && returned.is_none_or(in_time)
        };
        if let Some(id) = files.next_if(fits).and_then(|file| file.id.clone()) {
            ids.insert(tool.clone(), id);
        }
    }
    ids
}

/// Fills in each subagent's parent, mode and ending from the tool call that started it.
fn apply_spawns(subagents: &mut SubagentIndex, calls: &[LoggedCall], conversation: &Conversation) {
    let asked = calls.iter().filter(|_| !subagents.is_empty());
    let callers: FxHashMap<_, _> =
        asked.flat_map(|call| call.tools.iter().map(|tool| (&tool.id, &call.agent_ref))).collect();
    for (id, agent) in subagents {
        agent.ended = agent.ended.or(conversation.task_ends.get(id).copied());
        let Some(tool) = &agent.tool else { continue };
        if let Some(AgentRef::Id(parent)) = callers.get(tool) {
            agent.parent = Some(parent.clone());
        }
        if let Some(&ToolResult { at, outcome: Outcome::Failed, .. }) = conversation.tool_results.get(tool) {
            (agent.failed, agent.ended) = (true, agent.ended.max(at));
        }
        if let Some(returned) = conversation.tool_results.get(tool).filter(|_| agent.background.is_none()) {
            // The spawn of a foreground subagent returns only when that has ended.
            let outlasts_spawn = returned.at.zip(agent.ended).map(|(back, ended)| ended - back > IMMEDIATE_MS);
            agent.background = if returned.outcome == Outcome::Launched { Some(true) } else { outlasts_spawn };
        }
        // A spawn that names no type gets this one.
        if agent.requested && agent.agent_type.is_none() {
            agent.agent_type = Some(GENERAL_PURPOSE.into());
        }
    }
}

impl SubagentInfo {
    fn merge(&mut self, other: &Self) {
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
        self.has_own_lines |= other.has_own_lines;
        self.requested |= other.requested;
    }
}

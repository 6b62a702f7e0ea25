//! Each agent's billed calls in a trial, with their tools and the subagents that those started.

use rustc_hash::FxHashMap;

use crate::api::Tokens;
use crate::trial::{Call, ToolCall, Trial};

#[derive(Debug)]
pub struct LoggedCall<'a> {
    /// Its place among the trial's calls.
    pub index: usize,
    pub call: &'a Call,
    /// Those of its last pass, which is what its context holds.
    pub tokens: Tokens,
    /// The count, or an estimate where the log has a placeholder.
    pub output: u64,
    pub tools: Vec<&'a ToolCall>,
    /// The subagents that it started, each with its tool call.
    pub started: Vec<(usize, &'a ToolCall)>,
}

impl LoggedCall<'_> {
    pub fn sent_ms(&self) -> u64 {
        self.call.sent.ms
    }

    pub fn ended_ms(&self) -> u64 {
        self.call.ended.map_or(0, |ended| ended.ms).max(self.sent_ms())
    }
}

/// The calls of each of the trial's agents, in order.
pub fn by_agent(trial: &Trial) -> Vec<Vec<LoggedCall<'_>>> {
    let mut tools = vec![Vec::new(); trial.calls.len()];
    for tool in &trial.tools {
        tools[tool.call].push(tool);
    }
    let mut agents: Vec<Vec<LoggedCall>> = trial.agents.iter().map(|_| Vec::new()).collect();
    for (index, (call, tools)) in trial.calls.iter().zip(tools).enumerate() {
        let Some(last) = call.charges.last().filter(|last| last.tokens.prompt() > 0 && !last.summed) else { continue };
        if !call.compaction {
            let output = call.estimated_output.unwrap_or(call.tokens().output);
            agents[call.agent].push(LoggedCall {
                index,
                call,
                tokens: last.tokens,
                output,
                tools,
                started: Vec::new(),
            });
        }
    }
    let mut spawned: FxHashMap<(usize, &str), Vec<usize>> = FxHashMap::default();
    for (index, agent) in trial.agents.iter().enumerate().filter(|(index, _)| !agents[*index].is_empty()) {
        if let (Some(parent), Some(spawn), true) = (agent.parent, &agent.spawn, agent.role.is_subagent()) {
            spawned.entry((parent, spawn)).or_default().push(index);
        }
    }
    for logged in agents.iter_mut().flatten() {
        for tool in &logged.tools {
            let children = spawned.remove(&(logged.call.agent, tool.id.as_str())).unwrap_or_default();
            logged.started.extend(children.into_iter().map(|child| (child, *tool)));
        }
    }
    agents
}

/// How much of a first request the agents of one type share in the cache, by the type and the model. It is the least
/// that one of them was seen to read, since a larger read holds a brief that happened to be the same.
pub fn shared_setups<'a>(trial: &'a Trial, agents: &[Vec<LoggedCall<'a>>]) -> FxHashMap<(&'a str, &'a str), u64> {
    let mut shared = FxHashMap::default();
    for first in agents.iter().filter_map(|calls| calls.first()).filter(|first| first.tokens.cache_read > 0) {
        let key = (trial.agents[first.call.agent].agent_type.as_str(), first.call.model.as_str());
        let known: &mut u64 = shared.entry(key).or_insert(u64::MAX);
        *known = first.tokens.cache_read.min(*known);
    }
    shared
}

//! Each agent's billed calls in a trial, with their tools and the subagents that those started.

use compact_str::CompactString;
use rust_decimal::Decimal;
use rustc_hash::FxHashMap;

use crate::api::{Charge, Tokens};
use crate::pricing::{Prices, canonical_model};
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
    /// The part of that which is thinking.
    pub thinking: u64,
    pub tools: Vec<&'a ToolCall>,
    /// The subagents that it started, each with its tool call.
    pub started: Vec<(usize, &'a ToolCall)>,
}

impl LoggedCall<'_> {
    pub fn sent_ms(&self) -> u64 {
        self.call.sent.ms
    }

    /// How much of the request it left in the cache.
    pub fn cached(&self) -> u64 {
        self.tokens.cache_read.saturating_add(self.tokens.cache_write())
    }

    pub fn ended_ms(&self) -> u64 {
        self.call.ended.map_or(0, |ended| ended.ms).max(self.sent_ms())
    }
}

/// What extracting and repricing need of a trial.
#[derive(Debug)]
pub struct Logged<'a> {
    pub trial: &'a Trial,
    /// The calls of each of the trial's agents, in order.
    pub agents: Vec<Vec<LoggedCall<'a>>>,
    /// How much of a first request the agents of one type share in the cache, by the type and the model.
    pub shared: FxHashMap<(&'a str, &'a str), u64>,
    /// The first charge of each model, whose terms, such as fast mode, hold for a rerun too.
    pub terms: Vec<&'a Charge>,
}

impl<'a> Logged<'a> {
    pub fn of(trial: &'a Trial) -> Self {
        let (agents, mut terms) = (by_agent(trial), Vec::<&Charge>::new());
        for (_, charge) in trial.charges() {
            if terms.iter().all(|known| known.model != charge.model) {
                terms.push(charge);
            }
        }
        Self { trial, shared: shared_setups(trial, &agents), agents, terms }
    }

    /// The cost of these calls, each with other tokens.
    pub fn cost(&self, calls: impl Iterator<Item = (&'a Call, Tokens)>, prices: &Prices) -> Decimal {
        let charge = |(call, tokens): (&Call, _)| {
            Some((Charge { tokens, ..call.charges.last()?.clone() }, self.trial.date_of(call)))
        };
        let charges: Vec<_> = calls.filter_map(charge).collect();
        prices.total(charges.iter().map(|(charge, date)| (charge, *date))).known
    }
}

fn by_agent(trial: &Trial) -> Vec<Vec<LoggedCall<'_>>> {
    let mut tools = vec![Vec::new(); trial.calls.len()];
    for tool in &trial.tools {
        tools[tool.call].push(tool);
    }
    let mut agents: Vec<Vec<LoggedCall>> = trial.agents.iter().map(|_| Vec::new()).collect();
    for (index, (call, tools)) in trial.calls.iter().zip(tools).enumerate() {
        let Some(last) = call.charges.last().filter(|last| last.tokens.prompt() > 0 && !last.summed) else { continue };
        if !call.compaction {
            let output = call.estimated_output.unwrap_or(call.tokens().output);
            let (tokens, thinking) = (last.tokens, call.thinking_tokens.unwrap_or(0).min(output));
            agents[call.agent].push(LoggedCall { index, call, tokens, output, thinking, tools, started: Vec::new() });
        }
    }
    if trial.is_counted() {
        fit_estimates(trial, &mut agents);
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

/// Where only the total of the output is known, scales each model's estimates so that they add up to it.
fn fit_estimates(trial: &Trial, agents: &mut [Vec<LoggedCall>]) {
    // By the model: the output that the counted calls leave of the total, and the sum of the estimates.
    let mut sums: FxHashMap<CompactString, (u64, u64)> = FxHashMap::default();
    for logged in agents.iter().flatten().filter(|logged| logged.call.estimated_output.is_some()) {
        let (_, estimated) = sums.entry(canonical_model(&logged.call.model)).or_default();
        *estimated = estimated.saturating_add(logged.output);
    }
    for (call, charge) in trial.charges().filter(|(call, charge)| call.estimated_output.is_some() || charge.summed) {
        if let Some((left, _)) = sums.get_mut(&canonical_model(&call.model)) {
            *left = left.saturating_add(charge.tokens.output);
        }
    }
    for logged in agents.iter_mut().flatten().filter(|logged| logged.call.estimated_output.is_some()) {
        let (left, estimated) = sums[&canonical_model(&logged.call.model)];
        let scaled = |tokens: u64| (tokens as f64 * left as f64 / estimated.max(1) as f64).round() as u64;
        (logged.output, logged.thinking) = (scaled(logged.output), scaled(logged.thinking));
    }
}

/// The least that one agent was seen to read, since a larger read holds a brief that happened to be the same.
fn shared_setups<'a>(trial: &'a Trial, agents: &[Vec<LoggedCall<'a>>]) -> FxHashMap<(&'a str, &'a str), u64> {
    let mut shared = FxHashMap::default();
    for first in agents.iter().filter_map(|calls| calls.first()).filter(|first| first.tokens.cache_read > 0) {
        let key = (trial.agents[first.call.agent].agent_type.as_str(), first.call.model.as_str());
        let known: &mut u64 = shared.entry(key).or_insert(u64::MAX);
        *known = first.tokens.cache_read.min(*known);
    }
    shared
}

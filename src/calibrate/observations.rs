//! What one conversation shows of each quantity that is fitted. Sizes are in tokens of the models from 4.7.

use std::collections::BTreeMap;

use compact_str::CompactString;
use rustc_hash::FxHashMap;

use super::latency::Timing;
use super::mean::Sum;
use super::recorded;
use crate::api::{Outcome, is_agent_tool};
use crate::import::TokenRatios;
use crate::pricing::canonical_model;
use crate::trial::{Call, Count, Role, ToolCall, Trial};

/// The tool through which newer versions of the CLI have a subagent report.
const REPORT_TOOL: &str = "SubagentHandback";
/// No API answers sooner. Such a time comes from a stand-in for it, or from lines without times of their own.
const SHORTEST_CALL_MS: u64 = 200;
const SIZES: TokenRatios = TokenRatios::FROM_4_7;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Quantity {
    CallsPerResponse,
    Output,
    Brief,
    Report,
    Reply,
    Reread,
    Summary,
    ToolResult(CompactString),
    ToolDuration(CompactString),
    /// Of a model.
    Thinking(CompactString),
}

#[derive(Default)]
pub struct Observations {
    pub sums: FxHashMap<Quantity, Sum>,
    /// By the model's id.
    pub timings: BTreeMap<CompactString, Vec<Timing>>,
    pub calls: usize,
    pub inexact_calls: usize,
}

/// A call with the tools that it asked for.
struct Response<'a> {
    call: &'a Call,
    tools: Vec<&'a ToolCall>,
}

impl Response<'_> {
    /// Its output count, if that is the API's own for this one response.
    fn exact_output(&self) -> Option<u64> {
        let [charge] = self.call.charges.as_slice() else { return None };
        let is_exact = self.call.count == Count::Measured && self.call.estimated_output.is_none() && !charge.summed;
        Some(charge.tokens.output).filter(|&output| is_exact && output > 0)
    }

    /// Its exact output without the thinking.
    fn visible_output(&self) -> Option<f64> {
        let visible = self.exact_output()?.saturating_sub(self.call.thinking_tokens.unwrap_or(0));
        Some(visible as f64 * TokenRatios::of(&self.call.model).to_newer())
    }

    fn timing(&self) -> Option<Timing> {
        let (output, tokens) = (self.exact_output()?, self.call.tokens());
        let ms = self.call.ended?.ms.checked_sub(self.call.sent.ms)?;
        let uncached_input = (tokens.prompt() - tokens.cache_read) as f64;
        let is_usual = ms >= SHORTEST_CALL_MS && !self.call.charges.iter().any(|one| one.fast || one.web_searches > 0);
        is_usual.then_some(Timing { uncached_input, output: output as f64, ms: ms as f64 })
    }
}

impl Observations {
    pub fn of(trial: &Trial) -> Self {
        let mut responses: Vec<_> = trial.calls.iter().map(|call| Response { call, tools: Vec::new() }).collect();
        for tool in &trial.tools {
            responses[tool.call].tools.push(tool);
        }
        responses.retain(|response| !response.call.failed() && trial.agents[response.call.agent].role != Role::Side);
        responses.sort_by_key(|response| response.call.agent);
        let mut seen = Self {
            calls: responses.len(),
            inexact_calls: responses.iter().filter(|response| response.exact_output().is_none()).count(),
            ..Self::default()
        };
        let result_tokens = recorded::result_tokens(trial);
        for own in responses.chunk_by(|one, other| one.call.agent == other.call.agent) {
            let role = trial.agents[own[0].call.agent].role;
            seen.add_timings(own);
            seen.add_thinking(own);
            for (index, response) in own.iter().enumerate() {
                let ends_turn = own.get(index + 1).is_none_or(|next| next.call.after_prompt);
                seen.add_response(response, role, ends_turn);
                seen.add_tools(response, &result_tokens);
            }
            if let Some(last) = own.last().filter(|_| role.is_subagent()) {
                seen.add(Quantity::Report, report_tokens(trial, last));
            }
        }
        seen.add_rereads(trial);
        seen
    }

    fn add(&mut self, quantity: Quantity, amount: Option<f64>) {
        if let Some(amount) = amount {
            self.add_weighted(quantity, amount, 1.0);
        }
    }

    fn add_weighted(&mut self, quantity: Quantity, amount: f64, weight: f64) {
        let sum = self.sums.entry(quantity).or_default();
        *sum = Sum { amount: sum.amount + amount, weight: sum.weight + weight, calls: sum.calls + 1 };
    }

    /// A log shows when a request was sent only if it has the prompt or the tool results before it.
    fn add_timings(&mut self, own: &[Response]) {
        let mut follows_tools = false;
        for response in own {
            let call = response.call;
            if let Some(timing) =
                response.timing().filter(|_| follows_tools || call.after_prompt || call.request.is_some())
            {
                self.timings.entry(canonical_model(&call.model)).or_default().push(timing);
            }
            follows_tools = response.tools.iter().any(|tool| tool.ended.is_some());
        }
    }

    /// Thinking is taken to be on for an agent that thinks at all.
    fn add_thinking(&mut self, own: &[Response]) {
        if !own.iter().any(|response| response.call.thinking_tokens > Some(0)) {
            return;
        }
        for response in own {
            if let Some(output) = response.exact_output() {
                let thinking = response.call.thinking_tokens.unwrap_or(0) as f64;
                self.add_weighted(Quantity::Thinking(canonical_model(&response.call.model)), thinking, output as f64);
            }
        }
    }

    fn add_response(&mut self, response: &Response, role: Role, ends_turn: bool) {
        let spawns = response.tools.iter().filter(|tool| is_agent_tool(&tool.name)).count();
        let others = response.tools.iter().filter(|tool| tool.name != REPORT_TOOL).count() - spawns;
        let summary = response.call.after_compaction.and_then(|compaction| compaction.summary_bytes);
        self.add(Quantity::Summary, summary.map(|bytes| SIZES.prose(bytes) as f64));
        if response.call.compaction {
            self.add(Quantity::Summary, response.visible_output());
        } else if others > 0 && spawns == 0 {
            self.add(Quantity::Output, response.visible_output());
        } else if response.tools.is_empty() && role == Role::Lead && ends_turn {
            self.add(Quantity::Reply, response.visible_output());
        }
        if others > 0 && role == Role::Lead {
            self.add(Quantity::CallsPerResponse, Some(others as f64));
        }
    }

    fn add_tools(&mut self, response: &Response, result_tokens: &FxHashMap<&str, u64>) {
        for tool in &response.tools {
            if is_agent_tool(&tool.name) {
                self.add(Quantity::Brief, tool.input_bytes.map(|bytes| SIZES.prose(bytes) as f64));
            } else if !tool.fixture && tool.has_run() == Some(true) {
                let from_size = tool.result_bytes.map(|bytes| SIZES.tool_result(bytes));
                let tokens = from_size.or_else(|| result_tokens.get(tool.id.as_str()).copied());
                self.add(Quantity::ToolResult(tool.name.clone()), tokens.map(|tokens| tokens as f64));
                // The tools of one response wait for each other, and a log without times gives each none.
                let is_timed =
                    response.tools.len() == 1 && response.call.ended.is_some_and(|end| end > response.call.sent);
                let ms = tool.ended.filter(|_| is_timed).and_then(|ended| ended.ms.checked_sub(tool.asked_ms));
                self.add(Quantity::ToolDuration(tool.name.clone()), ms.map(|ms| ms as f64));
            }
        }
    }

    /// For each file that a subagent read, whether the lead read it later.
    fn add_rereads(&mut self, trial: &Trial) {
        let mut reread: FxHashMap<u64, bool> = FxHashMap::default();
        for tool in trial.tools.iter().filter(|tool| tool.name == "Read" && tool.outcome == Some(Outcome::Done)) {
            let Some(file) = tool.target else { continue };
            let role = trial.agents[trial.calls[tool.call].agent].role;
            if role.is_subagent() {
                reread.entry(file).or_insert(false);
            } else if let (Role::Lead, Some(again)) = (role, reread.get_mut(&file)) {
                *again = true;
            }
        }
        for again in reread.into_values() {
            self.add(Quantity::Reread, Some(f64::from(again)));
        }
    }
}

/// The size of a subagent's report: its last response, or else what its spawn returned.
fn report_tokens(trial: &Trial, last: &Response) -> Option<f64> {
    let agent = &trial.agents[last.call.agent];
    let is_own_report = |tool: &&ToolCall| tool.name == REPORT_TOOL && trial.calls[tool.call].agent == last.call.agent;
    let is_spawn = |tool: &&ToolCall| Some(&tool.id) == agent.spawn.as_ref() && tool.outcome == Some(Outcome::Done);
    let from_size = |bytes: Option<u64>| bytes.map(|bytes| SIZES.prose(bytes) as f64);
    if let Some(report) = trial.tools.iter().rfind(is_own_report) {
        return from_size(report.input_bytes);
    }
    let counted = last.visible_output().filter(|_| last.tools.is_empty() && !agent.failed);
    counted.or_else(|| {
        from_size(trial.tools.iter().find(is_spawn).filter(|_| agent.background != Some(true))?.result_bytes)
    })
}

//! An agent's round of tool calls: when each starts, and what it returns.

use std::ops::Add;

use super::agent::Running;
use super::{Sim, SimEvent};
use crate::api::{Block, BlockKind, Fact, Outcome, Size};
use crate::model::{SEARCH_TOOL, ToolUse, tool_ms};
use crate::sim::blocks::block;
use crate::sim::profile::Overhead;
use crate::sim::report::Delivery;
use crate::sim::scope::{READ, Unmodelled};
use crate::sim::tools;
use crate::trial::ToolCall;

impl Sim<'_> {
    /// Starts the tools that may start, and sends the next request once all have returned.
    pub(super) fn proceed(&mut self, agent: usize) -> Result<(), Unmodelled> {
        while let state = &mut self.agents[agent]
            && let Some((_, call)) = state.queued.front()
        {
            let overlaps = state.setup.tool(&call.name).is_some_and(|tool| tool.overlaps);
            let may_start = state.running_tools.last().is_none_or(|running| overlaps && running.overlaps);
            let Some((tool, call)) = state.queued.pop_front_if(|_| may_start) else { break };
            self.start(agent, tool, &call)?;
        }
        let state = &mut self.agents[agent];
        if state.streaming.is_some() || state.is_delayed || !state.running_tools.is_empty() || state.results.is_empty()
        {
            return Ok(());
        }
        // The parsed form of a real request lists the results in the order of their calls.
        state.results.sort_by_key(|block| (block.kind != BlockKind::ToolResult, block.exact));
        if !std::mem::replace(&mut state.has_had_round, true)
            && state.last.is_some_and(|(call, _)| {
                self.trial.calls[call].request.as_ref().is_some_and(|request| request.base.is_none())
            })
        {
            state.results.extend(state.setup.late.clone());
        }
        state.add_reminder(Overhead::AfterRound);
        self.deliver(agent, Delivery::Folded);
        match self.model.take_tools_ms(agent) {
            0 => self.request(agent),
            ms => {
                self.agents[agent].is_delayed = true;
                self.events.add(self.events.now_ms() + ms, agent, SimEvent::Request);
                Ok(())
            }
        }
    }

    /// Makes a tool result of this size. `text` is the part of it that comes from the scenario.
    pub(super) fn result(&self, size: Size, text: &str) -> Block {
        Block {
            facts: if text.is_empty() { Default::default() } else { self.composer.seen(text) },
            ..block(BlockKind::ToolResult, "", 0, size)
        }
    }

    fn start(&mut self, agent: usize, tool: usize, call: &ToolUse) -> Result<(), Unmodelled> {
        let setup = self.agents[agent].setup.clone();
        let offered = setup.tool(&call.name).ok_or_else(|| {
            Unmodelled(format!(
                "a call to {}, which is not on offer (Glob and Grep are only where `tools` lists them)",
                call.name
            ))
        })?;
        self.agents[agent].stated_tokens += call.result_tokens.map_or(0, u64::from);
        match offered.fixture {
            Some((fixture, content)) => {
                let mut answer = self.memos.results.get((content, call.hash), || {
                    let answer = tools::fixture(fixture, call)?;
                    let outcome = if answer.is_error { Outcome::Failed } else { Outcome::Done };
                    Ok((self.result(answer.text.size(), &answer.text.head), outcome))
                })?;
                answer.0.size = call.result_tokens.map_or(answer.0.size, Size::of_tokens);
                self.agents[agent].running_tools.push(Running {
                    tool,
                    overlaps: offered.overlaps,
                    answer: Some(answer),
                });
                self.events.add(
                    self.events.now_ms() + tool_ms(fixture, &self.settings.latency),
                    agent,
                    SimEvent::Fixture { tool },
                );
                self.trial.tools[tool].fixture = true;
            }
            None if let Some(tokens) = call.result_tokens => {
                self.return_result(agent, tool, self.result(Size::of_tokens(tokens), ""), Outcome::Done);
            }
            None if matches!(call.name.as_str(), "Edit" | "Write") => {
                self.return_result(agent, tool, self.result(tools::confirmation(call), ""), Outcome::Done);
            }
            None if call.name == READ => {
                let path = tools::path(call)?;
                let file = tools::WorkspaceFile::of(self.variant, path, call.file_tokens)?;
                let listing = || file.listing().map(|(size, text)| (self.result(size, text), Outcome::Done));
                let (mut result, outcome) = self.memos.results.get((self.composer.watch, file.hash()), listing)?;
                let (files, asked_by) = (&mut self.agents[agent].files_read, self.trial.tools[tool].call);
                if setup.layout.shortens_rereads && *files.entry(tools::identity(path)).or_insert(asked_by) < asked_by {
                    result.size = setup.layout.overhead(Overhead::Unchanged);
                }
                self.return_result(agent, tool, result, outcome);
            }
            None if call.name == SEARCH_TOOL => {
                let wanted = call.argument("query").unwrap_or_default().split([':', ',']);
                let found = wanted.filter_map(|name| {
                    let definition =
                        self.composer.definition(name, setup.tool(name)?.fixture?, self.profile.max_found_description);
                    Some(definition.size + setup.layout.overhead(Overhead::FoundTool))
                });
                self.return_result(agent, tool, self.result(found.fold(Size::default(), Add::add), ""), Outcome::Done);
                self.agents[agent].add_reminder(Overhead::AfterSearch);
            }
            None => self.spawn(agent, tool, call, &setup)?,
        }
        Ok(())
    }

    /// Completes a running tool call: a fixture with its answer, or a spawn with `report`.
    pub(super) fn finish_tool(&mut self, agent: usize, tool: usize, report: Option<(Block, Outcome)>) {
        let running_tools = &mut self.agents[agent].running_tools;
        let answer = running_tools
            .iter()
            .position(|running| running.tool == tool)
            .and_then(|place| running_tools.swap_remove(place).answer);
        if let Some((result, outcome)) = report.or(answer) {
            self.return_result(agent, tool, result, outcome);
        }
    }

    pub(super) fn return_result(&mut self, agent: usize, tool: usize, mut result: Block, outcome: Outcome) {
        let now = self.now();
        let ToolCall { id, name, ended, outcome: came_back, .. } = &mut self.trial.tools[tool];
        (*ended, *came_back) = (Some(now), Some(outcome));
        (result.label, result.exact, result.hash) = (name.clone(), tool as u64, tool as u64);
        result.facts.insert(0, Fact::Returned { id: id.clone(), outcome });
        self.agents[agent].results.push(result);
    }
}

//! An agent's round of tools: what starts when, and what comes back.

use std::ops::Add;

use super::agent::Running;
use super::{Sim, SimEvent};
use crate::api::{Block, BlockKind, Fact, Outcome, Size};
use crate::model::{SEARCH_TOOL, ToolUse, tool_ms};
use crate::sim::compose::block;
use crate::sim::profile::Overhead;
use crate::sim::report::Delivery;
use crate::sim::scope::{READ, Unmodelled};
use crate::sim::tools;
use crate::trial::ToolCall;

impl Sim<'_> {
    /// Starts the tools that may start, and sends the next request once all are back.
    pub(super) fn proceed(&mut self, agent: usize) -> Result<(), Unmodelled> {
        while let actor = &mut self.actors[agent]
            && let Some((_, call)) = actor.queued.front()
        {
            let overlaps = actor.kit.tool(&call.name).is_some_and(|tool| tool.overlaps);
            let may_start = actor.busy.last().is_none_or(|running| overlaps && running.overlaps);
            let Some((tool, call)) = actor.queued.pop_front_if(|_| may_start) else { break };
            self.start(agent, tool, &call)?;
        }
        let actor = &mut self.actors[agent];
        if actor.streaming.is_some() || actor.is_delayed || !actor.busy.is_empty() || actor.back.is_empty() {
            return Ok(());
        }
        // The view of a real request has them in the order in which they were asked for.
        actor.back.sort_by_key(|block| (block.kind != BlockKind::ToolResult, block.exact));
        if !std::mem::replace(&mut actor.has_had_round, true)
            && actor.last.is_some_and(|(call, _)| {
                self.trial.calls[call].request.as_ref().is_some_and(|request| request.base.is_none())
            })
        {
            actor.back.extend(actor.kit.late.clone());
        }
        actor.remind(Overhead::AfterRound);
        self.deliver(agent, Delivery::Folded);
        match self.model.take_tools_ms(agent) {
            0 => self.request(agent),
            ms => {
                self.actors[agent].is_delayed = true;
                self.agenda.add(self.agenda.now_ms() + ms, agent, SimEvent::Request);
                Ok(())
            }
        }
    }

    /// A result of this size, whose text of the scenario's is `text`.
    pub(super) fn result(&self, size: Size, text: &str) -> Block {
        Block {
            facts: if text.is_empty() { Default::default() } else { self.composer.seen(text) },
            ..block(BlockKind::ToolResult, "", 0, size)
        }
    }

    fn start(&mut self, agent: usize, tool: usize, call: &ToolUse) -> Result<(), Unmodelled> {
        let kit = self.actors[agent].kit.clone();
        let offered = kit.tool(&call.name).ok_or_else(|| {
            Unmodelled(format!(
                "a call to {}, which is not on offer (Glob and Grep are only where `tools` lists them)",
                call.name
            ))
        })?;
        match offered.fixture {
            Some((fixture, content)) => {
                let mut answer = self.memos.results.get((content, call.hash), || {
                    let answer = tools::fixture(fixture, call)?;
                    let outcome = if answer.is_error { Outcome::Failed } else { Outcome::Done };
                    Ok((self.result(answer.text.size(), &answer.text.head), outcome))
                })?;
                answer.0.size = call.result_tokens.map_or(answer.0.size, Size::of_tokens);
                self.actors[agent].busy.push(Running { tool, overlaps: offered.overlaps, answer: Some(answer) });
                self.agenda.add(
                    self.agenda.now_ms() + tool_ms(fixture, &self.settings.latency),
                    agent,
                    SimEvent::Fixture { tool },
                );
                self.trial.tools[tool].fixture = true;
            }
            None if let Some(tokens) = call.result_tokens => {
                self.come_back(agent, tool, self.result(Size::of_tokens(tokens), ""), Outcome::Done);
            }
            None if matches!(call.name.as_str(), "Edit" | "Write") => {
                self.come_back(agent, tool, self.result(tools::confirmation(call), ""), Outcome::Done);
            }
            None if call.name == READ => {
                let path = tools::path(call)?;
                let file = tools::WorkspaceFile::of(self.variant, path, call.file_tokens)?;
                let listing = || file.listing().map(|(size, text)| (self.result(size, text), Outcome::Done));
                let (mut result, outcome) = self.memos.results.get((self.composer.watch, file.hash()), listing)?;
                let (files, asked_by) = (&mut self.actors[agent].files_read, self.trial.tools[tool].call);
                if kit.shape.shortens_rereads && *files.entry(tools::identity(path)).or_insert(asked_by) < asked_by {
                    result.size = kit.shape.frame(Overhead::Unchanged);
                }
                self.come_back(agent, tool, result, outcome);
            }
            None if call.name == SEARCH_TOOL => {
                let wanted = call.argument("query").unwrap_or_default().split([':', ',']);
                let found = wanted.filter_map(|name| {
                    let definition =
                        self.composer.definition(name, kit.tool(name)?.fixture?, self.profile.max_found_description);
                    Some(definition.size + kit.shape.frame(Overhead::FoundTool))
                });
                self.come_back(agent, tool, self.result(found.fold(Size::default(), Add::add), ""), Outcome::Done);
                self.actors[agent].remind(Overhead::AfterSearch);
            }
            None => self.spawn(agent, tool, call, &kit)?,
        }
        Ok(())
    }

    /// A running tool comes back: a fixture with its answer, or a spawn with `report`.
    pub(super) fn release(&mut self, agent: usize, tool: usize, report: Option<(Block, Outcome)>) {
        let busy = &mut self.actors[agent].busy;
        let answer =
            busy.iter().position(|running| running.tool == tool).and_then(|place| busy.swap_remove(place).answer);
        if let Some((result, outcome)) = report.or(answer) {
            self.come_back(agent, tool, result, outcome);
        }
    }

    pub(super) fn come_back(&mut self, agent: usize, tool: usize, mut result: Block, outcome: Outcome) {
        let now = self.now();
        let ToolCall { id, name, ended, outcome: came_back, .. } = &mut self.trial.tools[tool];
        (*ended, *came_back) = (Some(now), Some(outcome));
        (result.label, result.exact, result.hash) = (name.clone(), tool as u64, tool as u64);
        result.facts.insert(0, Fact::Returned { id: id.clone(), outcome });
        self.actors[agent].back.push(result);
    }
}

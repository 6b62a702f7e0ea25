//! An agent's round of tools: what starts when, and what comes back.

use super::{Due, Running, Sim, Step};
use crate::backend::script::ToolUse;
use crate::backend::tool_kind;
use crate::clock::tool_ms;
use crate::sim::compose::{Way, block};
use crate::sim::scope::{READ, refuse_if};
use crate::sim::{Frame, tools};
use crate::trial::ToolCall;
use crate::wire::{Block, Fact, Kind, Outcome, Size, hash};

impl Sim<'_> {
    /// Starts the tools that may start, and sends the next request once all are back.
    pub(super) fn proceed(&mut self, agent: usize) -> Step {
        while let Some((_, call)) = self.actors[agent].queued.front() {
            let overlaps = tool_kind(self.settings, &call.name).overlaps;
            let actor = &mut self.actors[agent];
            let may_start = actor.busy.last().is_none_or(|running| overlaps && running.overlaps);
            let Some((tool, call)) = actor.queued.pop_front_if(|_| may_start) else { break };
            self.start(agent, tool, &call, overlaps)?;
        }
        let actor = &mut self.actors[agent];
        if actor.streaming.is_some() || !actor.busy.is_empty() || actor.back.is_empty() {
            return Ok(());
        }
        if actor.last.is_some_and(|(call, _)| {
            self.trial.calls[call].request.as_ref().is_some_and(|request| request.base.is_none())
        }) {
            actor.back.extend(actor.kit.late.clone());
        }
        actor.remind(Frame::AfterRound);
        self.deliver(agent, Way::Folded);
        self.request(agent)
    }

    pub(super) fn result(&self, tool: usize, size: Size, text: &str) -> Block {
        let ToolCall { id, name, .. } = &self.trial.tools[tool];
        Block { facts: self.composer.seen(text), ..block(Kind::ToolResult, name.clone(), hash(&**id), size) }
    }

    fn start(&mut self, agent: usize, tool: usize, call: &ToolUse, overlaps: bool) -> Step {
        let kit = self.actors[agent].kit.clone();
        refuse_if(!kit.offers(&call.name), || format!("a call to {}, which is not on offer", call.name))?;
        match (call.name.as_str(), self.settings.fixture(&call.name)) {
            (_, Some(fixture)) => {
                let answer = tools::fixture(fixture, call)?;
                let result = self.result(tool, answer.text.size(), &answer.text.head);
                let outcome = if answer.is_error { Outcome::Failed } else { Outcome::Done };
                self.actors[agent].busy.push(Running { tool, overlaps, answer: Some((result, outcome)) });
                self.agenda.add(
                    self.agenda.now_ms() + tool_ms(fixture, &self.settings.latency),
                    agent,
                    Due::Fixture { tool },
                );
                self.trial.tools[tool].fixture = true;
            }
            (READ, _) => {
                let (size, text) = tools::read(self.variant, call)?;
                let is_new =
                    self.actors[agent].files_read.insert(hash(call.input["file_path"].as_str().unwrap_or_default()));
                let result = self.result(tool, if is_new { size } else { kit.shape.frame(Frame::Unchanged) }, &text);
                self.come_back(agent, tool, result, Outcome::Done);
            }
            _ => self.spawn(agent, tool, call, &kit)?,
        }
        Ok(())
    }

    /// A running tool comes back: a fixture with its answer, or a spawn with `report`.
    pub(super) fn release(&mut self, agent: usize, tool: usize, report: Option<(Block, Outcome)>) {
        let busy = &mut self.actors[agent].busy;
        let answer = busy.iter().position(|running| running.tool == tool).and_then(|place| busy.remove(place).answer);
        if let Some((result, outcome)) = report.or(answer) {
            self.come_back(agent, tool, result, outcome);
        }
    }

    pub(super) fn come_back(&mut self, agent: usize, tool: usize, mut result: Block, outcome: Outcome) {
        (self.trial.tools[tool].ended, self.trial.tools[tool].outcome) = (Some(self.now()), Some(outcome));
        result.facts.insert(0, Fact::Returned { id: self.trial.tools[tool].id.clone(), outcome });
        self.actors[agent].back.push(result);
    }
}

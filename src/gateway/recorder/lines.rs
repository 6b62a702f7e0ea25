//! What the client's own lines add to a trial.

use super::calls::Recorder;
use super::event::TrialEvent;
use crate::api::{Outcome, is_agent_tool};
use crate::claude::stream_json::{Line, TurnResult, is_printed};
use crate::gateway::response::Playback;
use crate::trial::{Ending, ResultMessage, Role, Spawn, SubagentEnd};

impl Recorder {
    /// Whether the client is yet to print a block that it has been sent of `call`.
    pub fn has_unprinted_block(&self, call: usize, playback: &Playback) -> bool {
        let (call, response) = (&self.trial.calls[call], &playback.response);
        let sent = call.response.iter().flat_map(|so_far| &so_far.content).filter(|stored| is_printed(&stored.block));
        let printed = response.message["id"].as_str().map(|id| self.printed.get(id).copied().unwrap_or(0));
        let is_shown = self.trial.results.is_some() && self.trial.agents[call.agent].role != Role::Side;
        is_shown && playback.streams && !response.cut && printed.is_some_and(|printed| printed < sent.count())
    }

    /// Records a line that the client printed at `ms`.
    pub fn line(&mut self, line: Line, ms: u64) -> Vec<TrialEvent> {
        let event = match line {
            Line::Returned(tools) => {
                for result in tools.iter().filter(|result| result.outcome.is_error() && !result.stopped) {
                    // The CLI waits for the hook before it prints the result, so a tool that ran has been reported.
                    if let Some(tool) = self.tool(&result.id).filter(|_| self.has_hooks) {
                        self.trial.tools[tool].ran.get_or_insert(false);
                    }
                }
                return tools
                    .iter()
                    .filter_map(|result| self.tool_returned(&result.id, Some(result.outcome), ms))
                    .collect();
            }
            Line::Hook { tool, capped, .. } => {
                if let Some(index) = self.tool(&tool) {
                    self.trial.tools[index].ran = Some(true);
                }
                self.tool_returned(&tool, capped.then_some(Outcome::Capped), ms)
            }
            Line::Result(result) => Some(self.result(result, ms)),
            Line::TaskStarted { task, tool, agent_type, background } => self.tool(&tool).map(|index| {
                let spawn = Spawn {
                    id: tool,
                    parent: self.agent_of(index),
                    agent_type: agent_type.unwrap_or("subagent".into()),
                    ..Spawn::default()
                };
                // With background tasks off, a resumed subagent is announced as a background task, yet its caller waits
                // for it.
                let waits = !is_agent_tool(&self.trial.tools[index].name)
                    && self.trial.settings.subagents == Some(crate::scenario::Subagents::Foreground);
                let background = if waits { Some(false) } else { background };
                let agent = self.registry.announce(&mut self.trial, &task, spawn, ms);
                let record = &mut self.trial.agents[agent];
                (record.background, record.ended_ms) = (record.background.or(background), None);
                if let Some(spawn) = &record.spawn {
                    self.placeholders.add_agent(&task, spawn);
                }
                self.started_by.insert(agent, index);
                TrialEvent::Started { agent, tool: index, background }
            }),
            Line::TaskEnded { task, failed } => self.registry.known(&task).map(|agent| {
                let (at, tool) = (self.moment(ms), self.started_by.get(&agent).copied());
                (self.trial.agents[agent].ended_ms, self.trial.agents[agent].failed) = (Some(ms), failed);
                self.trial.notices.push(SubagentEnd {
                    agent,
                    tool: tool.map(|tool| self.trial.tools[tool].id.clone()).unwrap_or_default(),
                    at,
                });
                TrialEvent::Ended { agent, tool }
            }),
            Line::BlockPrinted { response } => {
                *self.printed.entry(response).or_default() += 1;
                None
            }
            Line::Init { version } => {
                self.client_version = version;
                None
            }
            Line::Idle | Line::Prompted { .. } | Line::Asked { .. } | Line::Rejected(_) => None,
        };
        Vec::from_iter(event)
    }

    fn result(&mut self, result: TurnResult, ms: u64) -> TrialEvent {
        let text = self.placeholders.conceal(&result.text);
        self.ending = Some(match result.subtype.as_str() {
            "error_max_turns" => Ending::MaxTurns,
            "error_max_budget_usd" => Ending::MaxBudget,
            _ if result.is_error => Ending::Error(text.clone()),
            _ => Ending::Completed,
        });
        let (agent, at) = (self.registry.lead(&mut self.trial, &result.session, ms), self.moment(ms));
        let TurnResult { turns, total_cost_usd, total_output_tokens, is_error, .. } = result;
        let results = self.trial.results.get_or_insert_default();
        results.push(ResultMessage { agent, at, turns, total_cost_usd, total_output_tokens, is_error, text });
        TrialEvent::Result(results.len() - 1)
    }
}

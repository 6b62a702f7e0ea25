//! How subagents start, how their reports reach the parent, and which result messages follow.

use std::rc::Rc;

use compact_str::CompactString;

use super::agent::{Running, SimAgent};
use super::{Detail, Sim};
use crate::api::{BlockKind, Fact, Outcome, Size, label};
use crate::model::ToolUse;
use crate::scenario::{PaddedText, Subagents};
use crate::sim::blocks::{block, with_overhead};
use crate::sim::profile::Overhead;
use crate::sim::report::{Delivery, SubagentReport};
use crate::sim::scope::Unmodelled;
use crate::sim::setup::AgentSetup;
use crate::sim::toolset::AgentKind;
use crate::trial::{Ending, ResultMessage, Spawn, SubagentEnd};

impl<'a> Sim<'a> {
    pub(super) fn spawn(
        &mut self,
        parent: usize,
        tool: usize,
        call: &ToolUse,
        setup: &Rc<AgentSetup<'a>>,
    ) -> Result<(), Unmodelled> {
        let asked = call.spawn.as_ref().ok_or_else(|| Unmodelled(format!("a step with {}", call.name)))?;
        let agent_type = call.argument("subagent_type").unwrap_or_default();
        let (forks, enforced) = (agent_type == "fork", self.settings.subagents == Some(Subagents::Foreground));
        let cap = self.settings.max_concurrent.map(|cap| cap.get() as usize).or(self.profile.max_concurrent);
        if let Some(places) = cap.filter(|&places| self.running >= places) {
            let mut refusal = self.result(
                setup.layout.overhead(if enforced { Overhead::CappedInForeground } else { Overhead::Capped }),
                "",
            );
            refusal.facts.push(Fact::Cap { places });
            self.return_result(parent, tool, refusal, Outcome::Capped);
            return Ok(());
        }
        let definition = self.settings.agents.get(agent_type).filter(|_| !forks);
        let is_always_background = forks || definition.is_some_and(|agent| agent.background == Some(true));
        let background = !enforced && (asked.background != Some(false) || is_always_background);
        let (depth, description) = (self.agents[parent].depth + 1, call.argument("description").unwrap_or_default());
        let described = Size::of(description);
        let named = call.argument("model").or(definition.and_then(|agent| agent.model.as_deref()));
        let model = self.composer.model(named, Some(&setup.model));
        let own_setup = if forks {
            setup.clone()
        } else {
            self.composer.agent_setup(
                depth,
                if background { AgentKind::Background } else { AgentKind::Foreground },
                model,
                agent_type,
            )
        };
        let mut child = SimAgent::new(own_setup, depth, Some((tool, described)));
        if forks {
            // A fork continues its parent's request, with the one call that started it.
            let called = Fact::Called { id: call.id.clone() };
            child
                .response
                .extend(self.agents[parent].response.iter().rfind(|block| block.facts.contains(&called)).cloned());
            (child.last, child.files_read) = (self.agents[parent].last, self.agents[parent].files_read.clone());
            child.response_ends = self.agents[parent].response_ends;
            // That call gets a placeholder result, whose size is counted in `Overhead::ForkBrief`.
            child.results.push(block(BlockKind::ToolResult, call.name.clone(), 0, Size::default()));
        }
        let brief = self.composer.words(BlockKind::Prompt, label::PROMPT, &asked.brief);
        child.results.push(with_overhead(brief, setup.layout.overhead_if(forks, Overhead::ForkBrief)));
        let spawn =
            Spawn { id: call.id.clone(), parent, agent_type: agent_type.into(), description: description.into() };
        let agent = self.names.add_subagent(&mut self.trial, spawn, self.events.now_ms());
        self.trial.agents[agent].background = Some(background);
        self.agents.push(child);
        self.running += 1;
        match background {
            true => self.return_result(
                parent,
                tool,
                self.result(
                    setup.layout.overhead(Overhead::Launched)
                        + setup.for_reader(Overhead::LaunchedToReader)
                        + setup.on_others(Overhead::LaunchedOnOthers),
                    "",
                ),
                Outcome::Launched,
            ),
            false => self.agents[parent].running_tools.push(Running { tool, overlaps: true, answer: None }),
        }
        self.request(agent)
    }

    /// Ends the turn of an agent that has answered with `words` and called no tool. `words` is `None` if it failed.
    pub(super) fn end_turn(&mut self, agent: usize, words: Option<PaddedText>) -> Result<(), Unmodelled> {
        let (at, state) = (self.now(), &mut self.agents[agent]);
        let (Some((tool, description)), Some(parent)) = (state.origin, self.trial.agents[agent].parent) else {
            return self.end_lead_turn(words);
        };
        let mut report =
            SubagentReport { tool, description, text: words, tools_used: std::mem::take(&mut state.tools_used) };
        self.running -= 1;
        (self.trial.agents[agent].ended_ms, self.trial.agents[agent].failed) = (Some(at.ms), report.text.is_none());
        self.trial.notices.push(SubagentEnd { agent, tool: self.trial.tools[tool].id.clone(), at });
        if self.trial.agents[agent].background == Some(true) {
            self.agents[parent].pending_reports.push(report);
            return if self.agents[parent].idle { self.wake() } else { Ok(()) };
        }
        let size = self.agents[parent].receive_report(&mut report, Delivery::HandBack);
        let result = self.result(size, report.text.as_ref().map_or("", |report| report.head.as_str()));
        self.finish_tool(
            parent,
            tool,
            Some((result, if report.text.is_some() { Outcome::Done } else { Outcome::Failed })),
        );
        self.proceed(parent)
    }

    /// Ends the lead's turn with a result message.
    fn end_lead_turn(&mut self, words: Option<PaddedText>) -> Result<(), Unmodelled> {
        let lead = &mut self.agents[0];
        let (turns, model) = (1 + std::mem::take(&mut lead.turn_tools), &lead.setup.model);
        let Some(words) = words else {
            self.trial.ending = Ending::Error(format!("the key lacks {model}"));
            self.add_result_message(turns, None);
            return Ok(());
        };
        lead.idle = true;
        self.add_result_message(turns, Some(&words));
        match () {
            () if !self.agents[0].pending_reports.is_empty() => self.wake(),
            () if self.running == 0 => self.prompt(),
            () => Ok(()),
        }
    }

    fn add_result_message(&mut self, turns: u32, words: Option<&PaddedText>) {
        let is_whole = self.detail == Detail::Whole;
        let text = words.filter(|_| is_whole).map(PaddedText::text).unwrap_or_default();
        let (at, total_cost_usd) = (self.now(), self.spent.if_exact().filter(|_| is_whole));
        let result = ResultMessage {
            at,
            turns,
            total_cost_usd,
            is_error: turns > 0 && words.is_none(),
            text,
            ..ResultMessage::default()
        };
        self.trial.results.get_or_insert_default().push(result);
    }

    /// Wakes the lead with its pending notifications. Each but the last produces an empty result message.
    fn wake(&mut self) -> Result<(), Unmodelled> {
        for _ in 1..self.agents[0].pending_reports.len() {
            self.add_result_message(0, None);
        }
        self.deliver(0, Delivery::WakeUp);
        self.request(0)
    }

    pub(super) fn deliver(&mut self, agent: usize, delivery: Delivery) {
        let state = &mut self.agents[agent];
        for mut report in std::mem::take(&mut state.pending_reports) {
            let size = state.receive_report(&mut report, delivery);
            let id = self.trial.tools[report.tool].id.clone();
            let mut notification =
                block(BlockKind::Notification, CompactString::const_new(label::NOTIFICATION), report.tool as u64, size);
            notification.facts.push(Fact::Notified { id, failed: report.text.is_none() });
            notification.facts.extend(report.text.iter().flat_map(|report| self.composer.seen(&report.head)));
            match state
                .results
                .last_mut()
                .filter(|last| delivery == Delivery::Folded && last.kind == BlockKind::Notification)
            {
                // Notifications sent with tool results share one block. This matters because the cache looks back a
                // fixed number of blocks.
                Some(shared) => {
                    shared.size = shared.size + notification.size;
                    shared.facts.extend(notification.facts);
                }
                None => state.results.push(notification),
            }
        }
    }
}

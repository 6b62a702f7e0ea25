//! Subagents: how they start, how word of their end reaches a parent, and the result messages that follow.

use std::rc::Rc;

use compact_str::CompactString;

use super::agent::{Running, SimAgent};
use super::{Detail, Sim};
use crate::api::{BlockKind, Fact, Outcome, Size, label};
use crate::model::ToolUse;
use crate::scenario::{PaddedText, Subagents};
use crate::sim::compose::{block, framed};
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
        kit: &Rc<AgentSetup<'a>>,
    ) -> Result<(), Unmodelled> {
        let asked = call.spawn.as_ref().ok_or_else(|| Unmodelled(format!("a step with {}", call.name)))?;
        let agent_type = call.argument("subagent_type").unwrap_or_default();
        let (forks, enforced) = (agent_type == "fork", self.settings.subagents == Some(Subagents::Foreground));
        let cap = self.settings.max_concurrent.map(|cap| cap.get() as usize).or(self.profile.max_concurrent);
        if let Some(places) = cap.filter(|&places| self.running >= places) {
            let mut refusal = self
                .result(kit.shape.frame(if enforced { Overhead::CappedInForeground } else { Overhead::Capped }), "");
            refusal.facts.push(Fact::Cap { places });
            self.come_back(parent, tool, refusal, Outcome::Capped);
            return Ok(());
        }
        let definition = self.settings.agents.get(agent_type).filter(|_| !forks);
        let is_always_background = forks || definition.is_some_and(|agent| agent.background == Some(true));
        let background = !enforced && (asked.background != Some(false) || is_always_background);
        let (depth, description) = (self.actors[parent].depth + 1, call.argument("description").unwrap_or_default());
        let described = Size::of(description);
        let named = call.argument("model").or(definition.and_then(|agent| agent.model.as_deref()));
        let model = self.composer.model(named, Some(&kit.model));
        let own_kit = if forks {
            kit.clone()
        } else {
            self.composer.kit(
                depth,
                if background { AgentKind::Background } else { AgentKind::Foreground },
                model,
                agent_type,
            )
        };
        let mut child = SimAgent::new(own_kit, depth, Some((tool, described)));
        if forks {
            // A fork continues its parent's request, with the one call that started it.
            let called = Fact::Called { id: call.id.clone() };
            child.said.extend(self.actors[parent].said.iter().rfind(|block| block.facts.contains(&called)).cloned());
            (child.last, child.files_read) = (self.actors[parent].last, self.actors[parent].files_read.clone());
            // That call gets a made-up result, whose words are in the brief's frame.
            child.back.push(block(BlockKind::ToolResult, call.name.clone(), 0, Size::default()));
        }
        let brief = self.composer.words(BlockKind::Prompt, label::PROMPT, &asked.brief);
        child.back.push(framed(brief, kit.shape.frame_if(forks, Overhead::ForkBrief)));
        let spawn =
            Spawn { id: call.id.clone(), parent, agent_type: agent_type.into(), description: description.into() };
        let agent = self.names.add_subagent(&mut self.trial, spawn, self.agenda.now_ms());
        self.trial.agents[agent].background = Some(background);
        self.actors.push(child);
        self.running += 1;
        match background {
            true => self.come_back(
                parent,
                tool,
                self.result(
                    kit.shape.frame(Overhead::Launched)
                        + kit.for_reader(Overhead::LaunchedToReader)
                        + kit.on_others(Overhead::LaunchedOnOthers),
                    "",
                ),
                Outcome::Launched,
            ),
            false => self.actors[parent].busy.push(Running { tool, overlaps: true, answer: None }),
        }
        self.request(agent)
    }

    /// An agent has said `words` and called no tool, or has failed.
    pub(super) fn end_turn(&mut self, agent: usize, words: Option<PaddedText>) -> Result<(), Unmodelled> {
        let (at, actor) = (self.now(), &mut self.actors[agent]);
        let (Some((tool, description)), Some(parent)) = (actor.origin, self.trial.agents[agent].parent) else {
            return self.rest(words);
        };
        let mut word =
            SubagentReport { tool, description, report: words, tools_used: std::mem::take(&mut actor.tools_used) };
        self.running -= 1;
        (self.trial.agents[agent].ended_ms, self.trial.agents[agent].failed) = (Some(at.ms), word.report.is_none());
        self.trial.notices.push(SubagentEnd { agent, tool: self.trial.tools[tool].id.clone(), at });
        if self.trial.agents[agent].background == Some(true) {
            self.actors[parent].mail.push(word);
            return if self.actors[parent].idle { self.wake() } else { Ok(()) };
        }
        let size = self.actors[parent].hear(&mut word, Delivery::HandBack);
        let result = self.result(size, word.report.as_ref().map_or("", |report| report.head.as_str()));
        self.release(parent, tool, Some((result, if word.report.is_some() { Outcome::Done } else { Outcome::Failed })));
        self.proceed(parent)
    }

    /// The lead's turn ends with a result message.
    fn rest(&mut self, words: Option<PaddedText>) -> Result<(), Unmodelled> {
        let lead = &mut self.actors[0];
        let (turns, model) = (1 + std::mem::take(&mut lead.turn_tools), &lead.kit.model);
        let Some(words) = words else {
            self.trial.ending = Ending::Error(format!("the key lacks {model}"));
            self.print(turns, None);
            return Ok(());
        };
        lead.idle = true;
        self.print(turns, Some(&words));
        match () {
            () if !self.actors[0].mail.is_empty() => self.wake(),
            () if self.running == 0 => self.prompt(),
            () => Ok(()),
        }
    }

    fn print(&mut self, turns: u32, words: Option<&PaddedText>) {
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

    /// Notifications wake the lead. Each but the last gives an empty result.
    fn wake(&mut self) -> Result<(), Unmodelled> {
        for _ in 1..self.actors[0].mail.len() {
            self.print(0, None);
        }
        self.deliver(0, Delivery::WakeUp);
        self.request(0)
    }

    pub(super) fn deliver(&mut self, agent: usize, way: Delivery) {
        let actor = &mut self.actors[agent];
        for mut word in std::mem::take(&mut actor.mail) {
            let size = actor.hear(&mut word, way);
            let id = self.trial.tools[word.tool].id.clone();
            let mut notification =
                block(BlockKind::Notification, CompactString::const_new(label::NOTIFICATION), word.tool as u64, size);
            notification.facts.push(Fact::Notified { id, failed: word.report.is_none() });
            notification.facts.extend(word.report.iter().flat_map(|report| self.composer.seen(&report.head)));
            match actor.back.last_mut().filter(|last| way == Delivery::Folded && last.kind == BlockKind::Notification) {
                // On a tool round they share one block, which matters to how far back the cache looks.
                Some(shared) => {
                    shared.size = shared.size + notification.size;
                    shared.facts.extend(notification.facts);
                }
                None => actor.back.push(notification),
            }
        }
    }
}

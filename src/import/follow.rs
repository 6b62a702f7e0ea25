//! What each kind of line says about its conversation.

use compact_str::CompactString;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::facts::{Asked, Conversation, HandBack, Mention, Seen, Time, Who, earliest};
use super::record::{About, Message, Record};
use super::totals::{Tally, Totals};
use crate::wire::line::Line;
use crate::wire::{Outcome, hash, is_agent_tool};

/// A response that begins later than this after a user's line was asked for by something unlogged.
const LONGEST_WAIT_MS: i64 = 3_600_000;

/// Follows one conversation through one file.
#[derive(Default)]
pub struct Follower {
    facts: Conversation,
    /// For each agent that is owed a response: since when, and whether to a prompt.
    waiting: FxHashMap<Who, (Time, bool)>,
    /// The subagents that have a line of their own.
    filed: FxHashSet<CompactString>,
    /// The subagents that stream-json has started and not ended.
    running: FxHashSet<CompactString>,
    /// For each line of a subagent without an id, the first line of that subagent.
    chains: FxHashMap<CompactString, CompactString>,
    /// Within the head of a fork's file, which repeats the parent's call.
    copying: bool,
}

impl From<&About> for Mention {
    fn from(about: &About) -> Self {
        Self {
            id: about.agent_id.clone(),
            tool: about.tool_use_id.clone(),
            parent: about.parent_agent_id.clone(),
            agent_type: about.agent_type.clone(),
            description: about.description.clone(),
            ..Self::default()
        }
    }
}

impl Follower {
    pub fn new(session: CompactString) -> Self {
        Self { facts: Conversation { session, ..Conversation::default() }, ..Self::default() }
    }

    pub fn finish(self) -> Conversation {
        self.facts
    }

    pub fn take(&mut self, record: &Record, line: &str, file: &str) -> serde_json::Result<()> {
        let (facts, time) = (&mut self.facts, record.time());
        facts.opened = facts.opened.or(time);
        facts.first = earliest(facts.first, time);
        facts.last = facts.last.max(time);
        if facts.version.is_none() {
            facts.version = record.version.map(CompactString::new);
        }
        let streamed = record.session_id.is_none() && record.stream_session.is_some();
        if streamed && facts.log.is_none() {
            facts.log = Some(file.to_owned());
        }
        // Older stream-json dates only some of its lines.
        let time = time.or(facts.last);
        match (record.kind, record.subtype.unwrap_or_default()) {
            ("assistant" | "user", _) => {
                let who = self.who(record, time);
                self.facts.transcribed |= !streamed && who == Who::Lead;
                self.message(record, who, time, line, streamed);
            }
            ("progress", _) => self.nested(record, time, line),
            ("fork-context-ref", _) => {
                self.copying = true;
                let id = record.agent_id.map(CompactString::new);
                facts.mentions.push(Mention { id, agent_type: Some("fork".into()), ..Mention::default() });
            }
            ("system", "compact_boundary") => facts.compactions.push(time),
            ("cost-state", _) => facts.note_state(serde_json::from_str(line).ok().map(Totals::of_state)),
            ("ai-title", _) => facts.title = record.ai_title.as_deref().map(str::to_owned),
            ("result", _) | ("system", "init" | "task_started" | "task_notification") if streamed => {
                self.event(&serde_json::from_str(line)?, record.uuid.map_or_else(|| hash(line), hash), time)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn who(&mut self, record: &Record, time: Time) -> Who {
        let id = match (record.spawn, record.agent_id) {
            (Some(spawn), _) => return Who::SpawnedBy(spawn.into()),
            (None, Some(id)) => CompactString::new(id),
            (None, None) if record.is_sidechain == Some(true) => {
                let line = CompactString::new(record.uuid.unwrap_or_default());
                let head = record.parent_uuid.and_then(|parent| self.chains.get(parent)).unwrap_or(&line).clone();
                self.chains.insert(line, head.clone());
                head
            }
            (None, None) => return Who::Lead,
        };
        if self.filed.insert(id.clone()) {
            let own = Mention { id: Some(id.clone()), started: time, filed: true, ..Mention::default() };
            self.facts.mentions.push(own);
        }
        Who::Id(id)
    }

    /// Old versions repeat a subagent's lines inside its parent's transcript, all but the last.
    fn nested(&mut self, record: &Record, time: Time, line: &str) {
        let Some((data, spawn)) = record.data.as_ref().zip(record.nested_spawn) else { return };
        let Some(inner) = &data.message else { return };
        let who = Who::SpawnedBy(spawn.into());
        if inner.kind == "user" && !self.waiting.contains_key(&who) {
            let (id, tool) = (data.agent_id.map(CompactString::new), Some(spawn.into()));
            self.facts.mentions.push(Mention { id, tool, started: time, ..Mention::default() });
        }
        self.message(inner, who, time, line, false);
    }

    fn message(&mut self, record: &Record, who: Who, time: Time, line: &str, streamed: bool) {
        let Some(message) = &record.message else { return };
        self.facts.active = true;
        if record.kind == "user" {
            self.copying = false;
            let results = || message.content.iter().filter(|block| block.kind == "tool_result");
            let is_prompt = results().next().is_none();
            self.waiting.insert(who, (time, is_prompt));
            self.facts
                .interruptions
                .extend((is_prompt && line.contains("\"[Request interrupted by user]\"")).then_some(time));
            // Only an error's text is read, to tell a refusal from a failure. A nested line has no session.
            let is_nested = record.session_id.or(record.stream_session).is_none();
            let has_error = !is_nested && results().any(|block| block.is_error == Some(true));
            let told = match has_error.then(|| Line::parse(line.as_bytes())) {
                Some(Some(Line::Returned(outcomes))) => outcomes.into_iter().collect(),
                _ => FxHashMap::default(),
            };
            for block in results() {
                let tool = CompactString::new(block.tool_use_id.unwrap_or_default());
                let plain = if block.is_error == Some(true) { Outcome::Failed } else { Outcome::Done };
                self.facts.returns.insert(tool.clone(), (time, told.get(&tool).copied().unwrap_or(plain)));
            }
            if let Some((tool, about)) = results().find_map(|block| block.tool_use_id).zip(record.hand_back()) {
                self.handed_back(tool.into(), about, time, streamed);
            }
        } else if message.model.as_deref() != Some("<synthetic>") {
            self.facts.unfinished |= streamed;
            self.call(message.id.map_or_else(|| hash(line), hash), message, who, time);
        }
    }

    fn call(&mut self, id: u64, message: &Message, who: Who, time: Time) {
        let recent = |(since, _): &(Time, bool)| {
            time.zip(*since).is_some_and(|(now, since)| (0..LONGEST_WAIT_MS).contains(&(now - since)))
        };
        let (sent, prompted) = match self.facts.calls.contains_key(&id) {
            true => (time, false),
            false => self.waiting.remove(&who).filter(recent).unwrap_or((time, false)),
        };
        let mut tools = Vec::new();
        for block in message.content.iter().filter(|block| block.kind == "tool_use") {
            let (id, name) = (CompactString::new(block.id.unwrap_or_default()), block.name.clone().unwrap_or_default());
            if is_agent_tool(&name) {
                let about = block
                    .input
                    .as_ref()
                    .and_then(|input| serde_json::from_str(input.as_raw_str()).ok())
                    .unwrap_or_default();
                let asked = Mention { tool: Some(id.clone()), started: time, requested: true, ..Mention::from(&about) };
                self.facts.mentions.push(asked);
            }
            tools.push(Asked { id, name, at: time });
        }
        let model = message.model.clone().unwrap_or_else(|| "unknown".into());
        let seen = Seen {
            who: if self.copying { Who::Lead } else { who },
            charges: message.usage.as_ref().map(|usage| usage.charges(&model)).unwrap_or_default(),
            model,
            is_final: message.stop_reason.is_some() && message.usage.as_ref().is_some_and(|usage| usage.is_complete()),
            copied: self.copying,
            prompted,
            sent,
            first: time,
            last: time,
            tools,
        };
        self.facts.see(id, seen);
    }

    fn handed_back(&mut self, tool: CompactString, about: About, time: Time, streamed: bool) {
        let launched = about.status.as_deref() == Some("async_launched");
        if launched {
            self.facts.returns.insert(tool.clone(), (time, Outcome::Launched));
        } else if about.usage.is_none() {
            return;
        }
        let (background, ended) = (Some(launched), time.filter(|_| !launched));
        self.facts.mentions.push(Mention { tool: Some(tool), background, ended, ..Mention::from(&about) });
        if let (Some(agent), Some(usage), true) = (about.agent_id, about.usage, streamed) {
            self.running.remove(&agent);
            self.facts.hand_backs.push(HandBack { agent, model: about.resolved_model, usage, at: time });
        }
    }

    fn event(&mut self, line: &Value, id: u64, time: Time) -> serde_json::Result<()> {
        let facts = &mut self.facts;
        match Line::of(line) {
            Some(Line::Init { version }) => facts.version = version.map(CompactString::new),
            Some(Line::TaskStarted { task, tool, agent_type, background }) => {
                self.running.insert(task.clone());
                facts.unfinished = true;
                let (id, tool, description) =
                    (Some(task), Some(tool), line["description"].as_str().map(CompactString::new));
                let started = Mention { id, tool, agent_type, description, background, ..Mention::default() };
                facts.mentions.push(Mention { started: time, ..started });
            }
            Some(Line::TaskEnded { task, failed }) if self.running.remove(&task) => {
                facts.mentions.push(Mention { id: Some(task), ended: time, failed, ..Mention::default() });
            }
            Some(Line::Result(result)) => {
                facts.tallies.insert(id, Tally::of(line, result, time)?);
                (facts.active, facts.unfinished) = (true, !self.running.is_empty());
            }
            _ => {}
        }
        Ok(())
    }
}

//! What each kind of line says about its conversation.

use compact_str::CompactString;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::facts::{
    Asked, CallId, Conversation, HandBack, Mention, Returned, Seen, Time, WORKFLOW_AGENT, Who, earliest,
};
use super::identity::{SHORTEST_UNIQUE_ID, is_next_call, is_placeholder};
use super::next_request::{NextRequest, UserLine};
use super::record::{About, LogMessage, Record, WorkflowStep};
use super::totals::{Tally, Totals};
use super::waits::SHORTEST_WAIT_MS;
use crate::api::wording::logged;
use crate::api::{Outcome, chain, hash, is_agent_tool};
use crate::claude::stream_json::Line;
use crate::pricing::is_regional;

/// Tools whose results name no agent and no duration that matters. They are most of a log, and are not searched.
const PLAIN_TOOLS: [&str; 6] = ["Bash", "Read", "Edit", "Write", "Grep", "Glob"];

/// Follows one conversation through one file.
#[derive(Default)]
pub struct LogReader {
    facts: Conversation,
    /// For each agent that is owed a response, what led to it.
    waiting: FxHashMap<Who, NextRequest>,
    /// When each unanswered request was sent, by the hash of its `api-request` record's id.
    requests: FxHashMap<u64, i64>,
    /// Each agent's last call, as an index into the sightings.
    latest: FxHashMap<Who, usize>,
    /// The tasks of workflows in stream-json, and the tool calls that launched them.
    workflows: FxHashSet<CompactString>,
    /// The place of each of their agents among the mentions, which every report of progress repeats.
    workflow_agents: FxHashMap<CompactString, usize>,
    /// The permission mode asks the user for nothing.
    never_asks: bool,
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
            name: about.name.clone(),
            team: about.team_name.clone(),
            ..Self::default()
        }
    }
}

impl LogReader {
    pub fn new(session: CompactString, file: &str) -> Self {
        Self { facts: Conversation { session, file: file.to_owned(), ..Conversation::default() }, ..Self::default() }
    }

    pub fn finish(mut self) -> Conversation {
        self.facts.sightings.shrink_to_fit();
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
        if facts.project.is_none() {
            facts.project = record.project();
        }
        let streamed = record.session_id.is_none() && record.stream_session.is_some();
        if streamed && facts.log.is_none() {
            facts.log = Some(file.to_owned());
        }
        if let (Some(team), Some(name), None) = (&record.team_name, &record.agent_name, &facts.member) {
            facts.member = Some((team.clone(), name.clone()));
        }
        if let Some(model) = record.requested_model.as_deref().filter(|model| is_regional(model))
            && !facts.regional_models.iter().any(|known| known == model)
        {
            facts.regional_models.push(model.into());
        }
        facts.headless |= record.entrypoint == Some("sdk-cli");
        if let Some(mode) = record.permission_mode {
            self.never_asks = matches!(mode, "bypassPermissions" | "dontAsk");
        }
        // Older stream-json dates only some of its lines.
        let time = time.or(facts.last);
        match (record.kind, record.subtype.unwrap_or_default()) {
            ("assistant" | "user", _) => {
                let who = self.who(record, time);
                self.facts.transcribed |= !streamed && who == Who::Lead;
                self.message(record, who, time, line, streamed);
            }
            ("progress", _) => {
                self.tool_progress(record, time);
                self.nested(record, time, line);
            }
            ("fork-context-ref", _) => {
                self.copying = true;
                let id = record.agent_id.map(CompactString::new);
                facts.mentions.push(Mention { id, agent_type: Some("fork".into()), ..Mention::default() });
            }
            ("system", "compact_boundary") => {
                let who = self.who(record, time);
                self.waiting.entry(who.clone()).or_default().add_compaction(record.compaction_ms());
                self.facts.compactions.push((who, time));
            }
            ("queue-operation", _) => {
                let [open, close] = logged::TASK_ID;
                let task = line.split_once(open).and_then(|(_, rest)| rest.split_once(close));
                if let (Some((task, _)), Some(time)) = (task, time) {
                    facts.task_ends.entry(task.into()).or_insert(time);
                }
            }
            ("api-request", _) => self.requests.extend(record.id().map(hash).zip(record.time())),
            ("system", "model_refusal_fallback" | "model_refusal_no_fallback") => {
                let request = record.request_id.map(hash);
                if !self.latest.values().any(|&at| facts.sightings[at].id.request == request) {
                    facts.unlogged_refusals.push(time);
                }
            }
            ("system", "task_progress") => self.workflow_progress(record, line),
            ("cost-state", _) => facts.note_state(serde_json::from_str(line).ok().map(Totals::of_state)),
            ("ai-title", _) => facts.title = record.ai_title.as_deref().map(str::to_owned),
            ("result", _) | ("system", "init" | "task_started" | "task_notification") if streamed => {
                let id = record.uuid.filter(|id| !is_placeholder(id)).unwrap_or(line);
                self.event(&serde_json::from_str(line)?, hash(id), time)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn who(&mut self, record: &Record, time: Time) -> Who {
        let id = match (record.spawn, record.agent_id) {
            (Some(spawn), Some(id)) if self.workflows.contains(spawn) => return Who::Id(id.into()),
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

    /// Some versions log when a command or an MCP tool is running, which is after the user has allowed it.
    fn tool_progress(&mut self, record: &Record, time: Time) {
        let (Some(data), Some(tool), Some(time)) = (&record.data, record.nested_spawn, time) else { return };
        if let Some(kind @ ("bash_progress" | "mcp_progress")) = data.kind {
            let elapsed_ms = (data.elapsed_time_seconds.unwrap_or(0.0) * 1000.0) as i64;
            self.facts.progress.entry(tool.into()).or_insert(time.saturating_sub(elapsed_ms));
            self.facts.logs_commands |= kind == "bash_progress";
        }
    }

    /// Stream-json shows a workflow's agents only in its reports of progress.
    fn workflow_progress(&mut self, record: &Record, line: &str) {
        let Some(steps) = &record.workflow_progress else { return };
        let steps: Vec<WorkflowStep> = serde_json::from_str(steps.as_raw_str()).unwrap_or_default();
        let tool = sonic_rs::get(line, ["tool_use_id"]).ok().and_then(|id| serde_json::from_str(id.as_raw_str()).ok());
        for step in steps.into_iter().filter(|step| step.cached != Some(true)) {
            let Some(id) = step.agent_id else { continue };
            let state = step.state.as_deref();
            let agent = Mention {
                id: Some(id.clone()),
                tool: Option::clone(&tool),
                agent_type: step.agent_type.or(Some(WORKFLOW_AGENT.into())),
                description: step.label,
                started: step.started_at,
                ended: step.last_progress_at.filter(|_| matches!(state, Some("done" | "error"))),
                failed: state == Some("error"),
                ..Mention::default()
            };
            let mentions = &mut self.facts.mentions;
            match *self.workflow_agents.entry(id).or_insert(mentions.len()) {
                place if place < mentions.len() => mentions[place] = agent,
                _ => mentions.push(agent),
            }
        }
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
        if let Some(refused) = record.refused_message_id
            && self.latest_call(&who).is_none_or(|call| call.id.message != hash(refused))
        {
            self.facts.unlogged_refusals.push(time);
        }
        if record.kind == "user" {
            self.copying = false;
            let kind = record.user_line(message, line);
            if kind == UserLine::ToolResult {
                self.results(record, message, &who, time, line, streamed);
            } else if line.contains(logged::INTERRUPTED) {
                self.facts.interruptions.push(time);
            }
            self.waiting.entry(who).or_default().add_line(kind, time);
        } else if message.model.as_deref() != Some(logged::SYNTHETIC_MODEL) {
            self.facts.unfinished |= streamed;
            let id = CallId {
                message: message.id.map_or_else(|| hash(line), hash),
                request: record.request_id.filter(|id| !id.is_empty()).map(hash),
                line: record.uuid.filter(|id| !is_placeholder(id)).map(hash),
                is_short: message.id.is_some_and(|id| id.len() < SHORTEST_UNIQUE_ID),
                is_reused: false,
            };
            self.call(id, record, message, who, time);
        }
    }

    fn latest_call(&self, who: &Who) -> Option<&Seen> {
        self.latest.get(who).map(|&at| &self.facts.sightings[at])
    }

    fn results(&mut self, record: &Record, message: &LogMessage, who: &Who, time: Time, line: &str, streamed: bool) {
        let results = || message.content.blocks.iter().filter(|block| block.kind == "tool_result");
        // Only an error's text is read, to tell a refusal from a failure. A nested line has no session.
        let is_nested = record.session_id.or(record.stream_session).is_none();
        let has_error = results().any(|block| block.is_error == Some(true));
        let has_run = || line.contains(logged::EXIT_CODE);
        let told = match (has_error && !is_nested && !has_run()).then(|| Line::parse(line.as_bytes())) {
            Some(Some(Line::Returned(outcomes))) => {
                outcomes.into_iter().map(|result| (result.id, result.outcome)).collect()
            }
            _ => FxHashMap::default(),
        };
        let (call, tool) = (self.latest_call(who), results().find_map(|block| block.tool_use_id));
        let mut tools = call.into_iter().flat_map(|call| &call.tools);
        let is_plain = tools.any(|asked| Some(asked.id.as_str()) == tool && PLAIN_TOOLS.contains(&asked.name.as_str()));
        let asked = call.and_then(|call| call.first);
        let is_slow = time.zip(asked).is_some_and(|(now, asked)| now - asked >= SHORTEST_WAIT_MS);
        let could_wait = is_slow && !self.never_asks && !self.facts.headless && !record.was_allowed_by_rule();
        let says = |signs: &[&str]| has_error && signs.iter().any(|sign| line.contains(sign));
        let had_begun = if says(&logged::NOT_BEGUN) { Some(false) } else { says(&logged::BEGUN).then_some(true) };
        for block in results() {
            let tool = CompactString::new(block.tool_use_id.unwrap_or_default());
            let plain = if block.is_error == Some(true) { Outcome::Failed } else { Outcome::Done };
            let returned = Returned {
                at: time,
                outcome: told.get(&tool).copied().unwrap_or(plain),
                ran_ms: (could_wait && !is_plain).then(|| record.ran_ms()).flatten(),
                could_wait,
                declined: plain.is_error() && says(&[logged::DECLINED]),
                had_begun,
                bytes: block.result_bytes(),
            };
            self.facts.returns.insert(tool, returned);
        }
        if let Some(tool) = tool.filter(|_| !is_plain)
            && let Some(about) = record.hand_back()
        {
            self.handed_back(tool.into(), about, time, streamed);
        }
    }

    fn call(&mut self, id: CallId, record: &Record, message: &LogMessage, who: Who, time: Time) {
        let mut tools = Vec::new();
        for block in message.content.blocks.iter().filter(|block| block.kind == "tool_use") {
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
            let (timeout_ms, input_bytes, target) = (block.timeout_ms(), block.input_bytes(), block.target());
            tools.push(Asked { id, name, at: time, timeout_ms, input_bytes, target });
        }
        let model = message.model.clone().unwrap_or_else(|| "unknown".into());
        // No request is empty, so zeros are a relay's placeholder.
        let is_counted = message.usage.as_ref().is_some_and(|usage| usage.is_complete() && usage.tokens().prompt() > 0);
        let mut seen = Seen {
            id,
            who: if self.copying { Who::Lead } else { who.clone() },
            charges: message.usage.as_ref().map(|usage| usage.charges(&model)).unwrap_or_default(),
            model,
            is_final: message.stop_reason.is_some() && is_counted,
            copied: self.copying,
            sent: time,
            first: time,
            last: time,
            tools,
            is_dated: record.is_dated(),
            bytes: message.bytes(),
            thinking_tokens: message.usage.as_ref().and_then(|usage| usage.thinking_tokens()),
            cache_miss_reason: message.cache_miss_reason(),
            refusals: message.refusals(),
            ..Seen::default()
        };
        let latest = self.latest.get(&who).map(|&at| &mut self.facts.sightings[at]);
        if let Some(known) = latest.filter(|known| known.id.message == id.message) {
            if !is_next_call(known, &seen, self.waiting.get(&who).map(|next| next.follows_text)) {
                return known.add_line(seen);
            }
            seen.id.is_reused = true;
        }
        let (ready, trigger) = self.waiting.remove(&who).unwrap_or_default().sent(time);
        let requested = record.request_ref.and_then(|request| self.requests.remove(&hash(request)));
        seen.sent = requested.filter(|&sent| Some(sent) <= time).or(ready).or(time);
        seen.trigger = trigger;
        self.latest.insert(who, self.facts.sightings.len());
        self.facts.sightings.push(seen);
    }

    fn handed_back(&mut self, tool: CompactString, about: About, time: Time, streamed: bool) {
        let launched = matches!(about.status.as_deref(), Some("async_launched" | "teammate_spawned"));
        if let Some(returned) = self.facts.returns.get_mut(&tool).filter(|_| launched) {
            returned.outcome = Outcome::Launched;
        }
        if about.agent_id.is_none() && about.name.is_none() {
            return self.facts.workflows.extend(about.run_id.map(|run| (tool, run)));
        }
        if !launched && (about.usage.is_none() || about.agent_id.is_none()) {
            return;
        }
        let (background, ended) = (Some(launched), time.filter(|_| !launched));
        // A teammate's process can begin before this line is written.
        let asks = |mention: &&Mention| mention.requested && mention.tool.as_ref() == Some(&tool);
        let started = about.team_name.as_ref().and_then(|_| self.facts.mentions.iter().rfind(asks)?.started);
        self.facts.mentions.push(Mention { tool: Some(tool), background, started, ended, ..Mention::from(&about) });
        if let (Some(agent), Some(usage), true) = (about.agent_id, about.usage, streamed) {
            self.running.remove(&agent);
            self.facts.hand_backs.push(HandBack { agent, model: about.resolved_model, usage, at: time });
        }
    }

    fn event(&mut self, line: &Value, id: u64, time: Time) -> serde_json::Result<()> {
        let facts = &mut self.facts;
        let task = line["task_id"].as_str().unwrap_or_default();
        // A workflow is work in progress, and no agent itself.
        if line["task_type"] == "local_workflow" && line["subtype"] == "task_started" {
            self.workflows
                .extend([Some(task), line["tool_use_id"].as_str()].into_iter().flatten().map(CompactString::new));
            self.running.insert(task.into());
            facts.unfinished = true;
            return Ok(());
        }
        if self.workflows.contains(task) {
            self.running.remove(task);
            return Ok(());
        }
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
                let tally = Tally::of(line, result, time)?;
                facts.tallies.insert(chain(id, tally.duration_ms), tally);
                (facts.active, facts.unfinished) = (true, !self.running.is_empty());
            }
            _ => {}
        }
        Ok(())
    }
}

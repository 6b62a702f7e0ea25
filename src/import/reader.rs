//! Reads the records of one file into a `Conversation`.

use compact_str::CompactString;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::conversation::{
    AgentRef, CallId, Conversation, Handback, LoggedCall, SubagentInfo, ToolResult, ToolUse, WORKFLOW_AGENT,
};
use super::identity::{SHORTEST_UNIQUE_ID, is_next_call, is_placeholder};
use super::next_request::{NextRequest, UserLine};
use super::record::{LogMessage, Record, SubagentMeta, WorkflowAgent};
use super::time::{Time, earliest};
use super::totals::{LoggedResult, Totals};
use super::waits::SHORTEST_WAIT_MS;
use crate::api::wording::logged;
use crate::api::{Outcome, chain, hash, is_agent_tool};
use crate::claude::stream_json::Line;
use crate::pricing::is_regional;

/// Tools whose results name no agent and no duration that matters. They are most of a log, and are not searched.
const PLAIN_TOOLS: [&str; 6] = ["Bash", "Read", "Edit", "Write", "Grep", "Glob"];

/// The state of reading one conversation in one file.
#[derive(Default)]
pub struct LogReader {
    conversation: Conversation,
    /// For each agent that waits for a response, the user lines that led to its request.
    waiting: FxHashMap<AgentRef, NextRequest>,
    /// When each unanswered request was sent, by the hash of its `api-request` record's id.
    requests: FxHashMap<u64, i64>,
    /// Each agent's last call, as an index into `unkeyed_calls`.
    latest: FxHashMap<AgentRef, usize>,
    /// The tasks of workflows in stream-json, and the tool calls that launched them.
    workflows: FxHashSet<CompactString>,
    /// The index of each workflow agent in `subagent_infos`. Every progress record repeats all agents.
    workflow_agents: FxHashMap<CompactString, usize>,
    /// The permission mode asks the user for nothing.
    skips_permissions: bool,
    /// The subagents that have a line of their own.
    has_own_lines: FxHashSet<CompactString>,
    /// The subagents that stream-json has started and not ended.
    running: FxHashSet<CompactString>,
    /// For each line of a subagent without an id, the first line of that subagent.
    chains: FxHashMap<CompactString, CompactString>,
    /// Within the head of a fork's file, which repeats the parent's call.
    copying: bool,
}

impl From<&SubagentMeta> for SubagentInfo {
    fn from(meta: &SubagentMeta) -> Self {
        Self {
            id: meta.agent_id.clone(),
            tool: meta.tool_use_id.clone(),
            parent: meta.parent_agent_id.clone(),
            agent_type: meta.agent_type.clone(),
            description: meta.description.clone(),
            name: meta.name.clone(),
            team: meta.team_name.clone(),
            ..Self::default()
        }
    }
}

impl LogReader {
    pub fn new(session: CompactString, file: &str) -> Self {
        Self {
            conversation: Conversation { session, file: file.to_owned(), ..Conversation::default() },
            ..Self::default()
        }
    }

    pub fn finish(mut self) -> Conversation {
        self.conversation.unkeyed_calls.shrink_to_fit();
        self.conversation
    }

    pub fn read(&mut self, record: &Record, line: &str, file: &str) -> serde_json::Result<()> {
        let (conversation, time) = (&mut self.conversation, record.time());
        conversation.opened = conversation.opened.or(time);
        conversation.first = earliest(conversation.first, time);
        conversation.last = conversation.last.max(time);
        if conversation.version.is_none() {
            conversation.version = record.version.map(CompactString::new);
        }
        if conversation.project.is_none() {
            conversation.project = record.project();
        }
        let streamed = record.session_id.is_none() && record.stream_session.is_some();
        if streamed && conversation.log.is_none() {
            conversation.log = Some(file.to_owned());
        }
        if let (Some(team), Some(name), None) = (&record.team_name, &record.agent_name, &conversation.member) {
            conversation.member = Some((team.clone(), name.clone()));
        }
        if let Some(model) = record.requested_model.as_deref().filter(|model| is_regional(model))
            && !conversation.regional_models.iter().any(|known| known == model)
        {
            conversation.regional_models.push(model.into());
        }
        conversation.headless |= record.entrypoint == Some("sdk-cli");
        if let Some(mode) = record.permission_mode {
            self.skips_permissions = matches!(mode, "bypassPermissions" | "dontAsk");
        }
        // Older stream-json dates only some of its lines.
        let time = time.or(conversation.last);
        match (record.kind, record.subtype.unwrap_or_default()) {
            ("assistant" | "user", _) => {
                let agent_ref = self.agent_ref(record, time);
                self.conversation.has_transcript |= !streamed && agent_ref == AgentRef::Lead;
                self.message(record, agent_ref, time, line, streamed);
            }
            ("progress", _) => {
                self.tool_progress(record, time);
                self.nested(record, time, line);
            }
            ("fork-context-ref", _) => {
                self.copying = true;
                let id = record.agent_id.map(CompactString::new);
                conversation.subagent_infos.push(SubagentInfo {
                    id,
                    agent_type: Some("fork".into()),
                    ..SubagentInfo::default()
                });
            }
            ("system", "compact_boundary") => {
                let agent_ref = self.agent_ref(record, time);
                self.waiting.entry(agent_ref.clone()).or_default().add_compaction(record.compaction_ms());
                self.conversation.compactions.push((agent_ref, time));
            }
            ("queue-operation", _) => {
                let [open, close] = logged::TASK_ID;
                let task = line.split_once(open).and_then(|(_, rest)| rest.split_once(close));
                if let (Some((task, _)), Some(time)) = (task, time) {
                    conversation.task_ends.entry(task.into()).or_insert(time);
                }
            }
            ("api-request", _) => {
                if let (Some(id), Some(sent)) = (record.id(), record.time()) {
                    self.requests.insert(hash(id), sent);
                }
            }
            ("system", "model_refusal_fallback" | "model_refusal_no_fallback") => {
                let request = record.request_id.map(hash);
                if !self.latest.values().any(|&at| conversation.unkeyed_calls[at].id.request == request) {
                    conversation.unlogged_refusals.push(time);
                }
            }
            ("system", "task_progress") => self.workflow_progress(record, line),
            ("cost-state", _) => conversation.add_cost_state(serde_json::from_str(line).ok().map(Totals::of_state)),
            ("ai-title", _) => conversation.title = record.ai_title.as_deref().map(str::to_owned),
            ("result", _) | ("system", "init" | "task_started" | "task_notification") if streamed => {
                let id = record.uuid.filter(|id| !is_placeholder(id)).unwrap_or(line);
                self.event(&serde_json::from_str(line)?, hash(id), time)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn agent_ref(&mut self, record: &Record, time: Time) -> AgentRef {
        let id = match (record.spawn, record.agent_id) {
            (Some(spawn), Some(id)) if self.workflows.contains(spawn) => return AgentRef::Id(id.into()),
            (Some(spawn), _) => return AgentRef::SpawnedBy(spawn.into()),
            (None, Some(id)) => CompactString::new(id),
            (None, None) if record.is_sidechain == Some(true) => {
                let line = CompactString::new(record.uuid.unwrap_or_default());
                let head = record.parent_uuid.and_then(|parent| self.chains.get(parent)).unwrap_or(&line).clone();
                self.chains.insert(line, head.clone());
                head
            }
            (None, None) => return AgentRef::Lead,
        };
        if self.has_own_lines.insert(id.clone()) {
            let own =
                SubagentInfo { id: Some(id.clone()), started: time, has_own_lines: true, ..SubagentInfo::default() };
            self.conversation.subagent_infos.push(own);
        }
        AgentRef::Id(id)
    }

    /// Some versions log when a command or an MCP tool is running, which is after the user has allowed it.
    fn tool_progress(&mut self, record: &Record, time: Time) {
        let (Some(data), Some(tool), Some(time)) = (&record.data, record.nested_spawn, time) else { return };
        if let Some(kind @ ("bash_progress" | "mcp_progress")) = data.kind {
            let elapsed_ms = (data.elapsed_time_seconds.unwrap_or(0.0) * 1000.0) as i64;
            self.conversation.progress.entry(tool.into()).or_insert(time.saturating_sub(elapsed_ms));
            self.conversation.logs_commands |= kind == "bash_progress";
        }
    }

    /// Stream-json shows a workflow's agents only in its reports of progress.
    fn workflow_progress(&mut self, record: &Record, line: &str) {
        let Some(steps) = &record.workflow_progress else { return };
        let steps: Vec<WorkflowAgent> = serde_json::from_str(steps.as_raw_str()).unwrap_or_default();
        let tool = sonic_rs::get(line, ["tool_use_id"]).ok().and_then(|id| serde_json::from_str(id.as_raw_str()).ok());
        for step in steps.into_iter().filter(|step| step.cached != Some(true)) {
            let Some(id) = step.agent_id else { continue };
            let state = step.state.as_deref();
            let agent = SubagentInfo {
                id: Some(id.clone()),
                tool: Option::clone(&tool),
                agent_type: step.agent_type.or(Some(WORKFLOW_AGENT.into())),
                description: step.label,
                started: step.started_at,
                ended: step.last_progress_at.filter(|_| matches!(state, Some("done" | "error"))),
                failed: state == Some("error"),
                ..SubagentInfo::default()
            };
            let subagent_infos = &mut self.conversation.subagent_infos;
            match *self.workflow_agents.entry(id).or_insert(subagent_infos.len()) {
                place if place < subagent_infos.len() => subagent_infos[place] = agent,
                _ => subagent_infos.push(agent),
            }
        }
    }

    /// Old versions repeat a subagent's lines inside its parent's transcript, all but the last.
    fn nested(&mut self, record: &Record, time: Time, line: &str) {
        let Some((data, spawn)) = record.data.as_ref().zip(record.nested_spawn) else { return };
        let Some(inner) = &data.message else { return };
        let agent_ref = AgentRef::SpawnedBy(spawn.into());
        if inner.kind == "user" && !self.waiting.contains_key(&agent_ref) {
            let (id, tool) = (data.agent_id.map(CompactString::new), Some(spawn.into()));
            self.conversation.subagent_infos.push(SubagentInfo { id, tool, started: time, ..SubagentInfo::default() });
        }
        self.message(inner, agent_ref, time, line, false);
    }

    fn message(&mut self, record: &Record, agent_ref: AgentRef, time: Time, line: &str, streamed: bool) {
        let Some(message) = &record.message else { return };
        self.conversation.active = true;
        if let Some(refused) = record.refused_message_id
            && self.latest_call(&agent_ref).is_none_or(|call| call.id.message != hash(refused))
        {
            self.conversation.unlogged_refusals.push(time);
        }
        if record.kind == "user" {
            self.copying = false;
            let kind = record.user_line(message, line);
            if kind == UserLine::ToolResult {
                self.results(record, message, &agent_ref, time, line, streamed);
            } else if line.contains(logged::INTERRUPTED) {
                self.conversation.interruptions.push(time);
            }
            self.waiting.entry(agent_ref).or_default().add_line(kind, time);
        } else if message.model.as_deref() != Some(logged::SYNTHETIC_MODEL) {
            self.conversation.unfinished |= streamed;
            let id = CallId {
                message: message.id.map_or_else(|| hash(line), hash),
                request: record.request_id.filter(|id| !id.is_empty()).map(hash),
                line: record.uuid.filter(|id| !is_placeholder(id)).map(hash),
                is_short: message.id.is_some_and(|id| id.len() < SHORTEST_UNIQUE_ID),
                is_reused: false,
            };
            self.call(id, record, message, agent_ref, time);
        }
    }

    fn latest_call(&self, agent_ref: &AgentRef) -> Option<&LoggedCall> {
        self.latest.get(agent_ref).map(|&at| &self.conversation.unkeyed_calls[at])
    }

    fn results(
        &mut self,
        record: &Record,
        message: &LogMessage,
        agent_ref: &AgentRef,
        time: Time,
        line: &str,
        streamed: bool,
    ) {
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
        let (call, tool) = (self.latest_call(agent_ref), results().find_map(|block| block.tool_use_id));
        let mut tools = call.into_iter().flat_map(|call| &call.tools);
        let is_plain = tools.any(|asked| Some(asked.id.as_str()) == tool && PLAIN_TOOLS.contains(&asked.name.as_str()));
        let asked = call.and_then(|call| call.first);
        let is_slow = time.zip(asked).is_some_and(|(now, asked)| now - asked >= SHORTEST_WAIT_MS);
        let could_wait =
            is_slow && !self.skips_permissions && !self.conversation.headless && !record.was_allowed_by_rule();
        let says = |phrases: &[&str]| has_error && phrases.iter().any(|phrase| line.contains(phrase));
        let had_begun = if says(&logged::NOT_BEGUN) { Some(false) } else { says(&logged::BEGUN).then_some(true) };
        for block in results() {
            let tool = CompactString::new(block.tool_use_id.unwrap_or_default());
            let plain = if block.is_error == Some(true) { Outcome::Failed } else { Outcome::Done };
            let returned = ToolResult {
                at: time,
                outcome: told.get(&tool).copied().unwrap_or(plain),
                ran_ms: (could_wait && !is_plain).then(|| record.ran_ms()).flatten(),
                could_wait,
                declined: plain.is_error() && says(&[logged::DECLINED]),
                had_begun,
                bytes: block.result_bytes(),
            };
            self.conversation.tool_results.insert(tool, returned);
        }
        if let Some(tool) = tool.filter(|_| !is_plain)
            && let Some(meta) = record.handback()
        {
            self.spawn_result(tool.into(), meta, time, streamed);
        }
    }

    fn call(&mut self, id: CallId, record: &Record, message: &LogMessage, agent_ref: AgentRef, time: Time) {
        let mut tools = Vec::new();
        for block in message.content.blocks.iter().filter(|block| block.kind == "tool_use") {
            let (id, name) = (CompactString::new(block.id.unwrap_or_default()), block.name.clone().unwrap_or_default());
            if is_agent_tool(&name) {
                let meta = block
                    .input
                    .as_ref()
                    .and_then(|input| serde_json::from_str(input.as_raw_str()).ok())
                    .unwrap_or_default();
                let asked = SubagentInfo {
                    tool: Some(id.clone()),
                    started: time,
                    requested: true,
                    ..SubagentInfo::from(&meta)
                };
                self.conversation.subagent_infos.push(asked);
            }
            let (timeout_ms, input_bytes, target) = (block.timeout_ms(), block.input_bytes(), block.target());
            tools.push(ToolUse { id, name, at: time, timeout_ms, input_bytes, target });
        }
        let model = message.model.clone().unwrap_or_else(|| "unknown".into());
        // No request is empty, so zeros are a relay's placeholder.
        let is_counted = message.usage.as_ref().is_some_and(|usage| usage.is_complete() && usage.tokens().prompt() > 0);
        let mut seen = LoggedCall {
            id,
            agent_ref: if self.copying { AgentRef::Lead } else { agent_ref.clone() },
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
            ..LoggedCall::default()
        };
        let latest = self.latest.get(&agent_ref).map(|&at| &mut self.conversation.unkeyed_calls[at]);
        if let Some(known) = latest.filter(|known| known.id.message == id.message) {
            if !is_next_call(known, &seen, self.waiting.get(&agent_ref).map(|next| next.follows_text)) {
                return known.add_line(seen);
            }
            seen.id.is_reused = true;
        }
        let (ready, trigger) = self.waiting.remove(&agent_ref).unwrap_or_default().sent(time);
        let requested = record.request_ref.and_then(|request| self.requests.remove(&hash(request)));
        seen.sent = requested.filter(|&sent| Some(sent) <= time).or(ready).or(time);
        seen.trigger = trigger;
        self.latest.insert(agent_ref, self.conversation.unkeyed_calls.len());
        self.conversation.unkeyed_calls.push(seen);
    }

    fn spawn_result(&mut self, tool: CompactString, meta: SubagentMeta, time: Time, streamed: bool) {
        let launched = matches!(meta.status.as_deref(), Some("async_launched" | "teammate_spawned"));
        if let Some(returned) = self.conversation.tool_results.get_mut(&tool).filter(|_| launched) {
            returned.outcome = Outcome::Launched;
        }
        if meta.agent_id.is_none() && meta.name.is_none() {
            return self.conversation.workflows.extend(meta.run_id.map(|run| (tool, run)));
        }
        if !launched && (meta.usage.is_none() || meta.agent_id.is_none()) {
            return;
        }
        let (background, ended) = (Some(launched), time.filter(|_| !launched));
        // A teammate's process can begin before this line is written.
        let asks = |info: &&SubagentInfo| info.requested && info.tool.as_ref() == Some(&tool);
        let started =
            meta.team_name.as_ref().and_then(|_| self.conversation.subagent_infos.iter().rfind(asks)?.started);
        self.conversation.subagent_infos.push(SubagentInfo {
            tool: Some(tool),
            background,
            started,
            ended,
            ..SubagentInfo::from(&meta)
        });
        if let (Some(agent), Some(usage), true) = (meta.agent_id, meta.usage, streamed) {
            self.running.remove(&agent);
            self.conversation.handbacks.push(Handback { agent, model: meta.resolved_model, usage, at: time });
        }
    }

    fn event(&mut self, line: &Value, id: u64, time: Time) -> serde_json::Result<()> {
        let conversation = &mut self.conversation;
        let task = line["task_id"].as_str().unwrap_or_default();
        // A running workflow leaves the log unfinished, but is not an agent itself.
        if line["task_type"] == "local_workflow" && line["subtype"] == "task_started" {
            self.workflows
                .extend([Some(task), line["tool_use_id"].as_str()].into_iter().flatten().map(CompactString::new));
            self.running.insert(task.into());
            conversation.unfinished = true;
            return Ok(());
        }
        if self.workflows.contains(task) {
            self.running.remove(task);
            return Ok(());
        }
        match Line::of(line) {
            Some(Line::Init { version }) => conversation.version = version.map(CompactString::new),
            Some(Line::TaskStarted { task, tool, agent_type, background }) => {
                self.running.insert(task.clone());
                conversation.unfinished = true;
                let (id, tool, description) =
                    (Some(task), Some(tool), line["description"].as_str().map(CompactString::new));
                let started = SubagentInfo { id, tool, agent_type, description, background, ..SubagentInfo::default() };
                conversation.subagent_infos.push(SubagentInfo { started: time, ..started });
            }
            Some(Line::TaskEnded { task, failed }) if self.running.remove(&task) => {
                conversation.subagent_infos.push(SubagentInfo {
                    id: Some(task),
                    ended: time,
                    failed,
                    ..SubagentInfo::default()
                });
            }
            Some(Line::Result(result)) => {
                let turn_result = LoggedResult::of(line, result, time)?;
                conversation.results.insert(chain(id, turn_result.duration_ms), turn_result);
                (conversation.active, conversation.unfinished) = (true, !self.running.is_empty());
            }
            _ => {}
        }
        Ok(())
    }
}

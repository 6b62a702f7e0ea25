//! The data that is kept from a conversation's log lines. It holds no message text.

use compact_str::CompactString;
use indexmap::IndexMap;
use indexmap::map::Entry;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::next_request::Trigger;
use super::text_size::{ResponseBytes, TokenRatios};
use super::time::{Time, earliest};
use super::totals::{LoggedResult, Totals};
use crate::api::{Charges, Outcome, Refusal, Tokens, Usage};

/// The type of an agent that a workflow starts without naming one.
pub const WORKFLOW_AGENT: &str = "workflow-subagent";

/// How a log line identifies its agent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum AgentRef {
    #[default]
    Lead,
    Id(CompactString),
    SpawnedBy(CompactString),
}

#[derive(Default)]
pub struct Conversation {
    pub session: CompactString,
    /// The file that it is in, or the lead's if there are several.
    pub file: String,
    /// Its team and its name there, if it is a teammate with a process of its own.
    pub member: Option<(CompactString, CompactString)>,
    /// It ran in print mode, where nobody is asked for permission and the CLI makes few calls of its own.
    pub headless: bool,
    /// What its row is called.
    pub name: String,
    /// The name of the stream-json log that it is in.
    pub log: Option<String>,
    /// Whether the lead's own transcript was read.
    pub has_transcript: bool,
    /// Whether it has any message or result, and not only metadata records.
    pub active: bool,
    pub version: Option<CompactString>,
    pub title: Option<String>,
    pub project: Option<CompactString>,
    /// The time of its first line. In a fork that can be later than the lines that it copies.
    pub opened: Time,
    pub first: Time,
    pub last: Time,
    /// The calls of one file, until their ids have been checked against those of all files.
    pub unkeyed_calls: Vec<LoggedCall>,
    /// By a key that is the same for one call in any file.
    pub calls: IndexMap<u64, LoggedCall, FxBuildHasher>,
    /// The calls that it repeats from another conversation, where they count.
    pub inherited: Vec<LoggedCall>,
    /// By the id of the tool call.
    pub tool_results: FxHashMap<CompactString, ToolResult>,
    /// When a tool began to run, where a progress record says.
    pub progress: FxHashMap<CompactString, i64>,
    /// Its version logs the progress of commands.
    pub logs_commands: bool,
    /// The tool call and the run of each workflow that it launched.
    pub workflows: Vec<(CompactString, CompactString)>,
    /// When the notification of each background task's end was queued, by the task's id.
    pub task_ends: FxHashMap<CompactString, i64>,
    pub subagent_infos: Vec<SubagentInfo>,
    pub handbacks: Vec<Handback>,
    /// The result messages, by the hash of their id.
    pub results: IndexMap<u64, LoggedResult, FxBuildHasher>,
    /// Work went on after the last result message of a log.
    pub unfinished: bool,
    /// The highest `cost-state` of its transcript.
    pub state: Option<Totals>,
    pub compactions: Vec<(AgentRef, Time)>,
    /// When a response was refused and left no line.
    pub unlogged_refusals: Vec<Time>,
    /// The regional ids under which the CLI asked for models.
    pub regional_models: Vec<CompactString>,
    /// Reasons, found before it is built, why its cost is a lower bound.
    pub gaps: Vec<&'static str>,
    /// When a call was cut off, which can leave no line of it.
    pub interruptions: Vec<Time>,
    /// A note for each of its files that has damaged lines.
    pub damage: Vec<String>,
}

/// One API call, merged from all the lines that repeat it.
#[derive(Default)]
pub struct LoggedCall {
    pub id: CallId,
    pub agent_ref: AgentRef,
    pub model: CompactString,
    /// Empty if no line has its usage.
    pub charges: Charges,
    /// The output count is no placeholder.
    pub is_final: bool,
    /// It was seen only at the head of a fork's file, and so is the parent's.
    pub copied: bool,
    pub trigger: Trigger,
    pub bytes: ResponseBytes,
    /// The API's count of its thinking.
    pub thinking_tokens: Option<u64>,
    /// Its part, by the size of its text, of output that is known only for several calls together.
    pub apportioned_output: Option<u64>,
    pub cache_miss_reason: Option<CompactString>,
    pub sent: Time,
    pub first: Time,
    pub last: Time,
    pub tools: Vec<ToolUse>,
    /// Its lines have times of their own, which those of older stream-json lack.
    pub is_dated: bool,
    /// Its declined attempts, each with whether the log has kept its category.
    pub refusals: Vec<(Refusal, bool)>,
    /// A teammate's process made it, so it is not in the totals of the lead's.
    pub own_process: bool,
}

/// The hashed ids that identify a call.
#[derive(Clone, Copy, Default)]
pub struct CallId {
    pub message: u64,
    pub request: Option<u64>,
    /// The id of its last line.
    pub line: Option<u64>,
    /// The message's id is too short to be taken for unique.
    pub is_short: bool,
    /// The agent's previous call had the same message id.
    pub is_reused: bool,
}

/// A tool's result.
pub struct ToolResult {
    pub at: Time,
    pub outcome: Outcome,
    /// How long the tool ran, where it was slow and its result says.
    pub ran_ms: Option<i64>,
    /// Nothing rules out that the user was asked for permission.
    pub could_wait: bool,
    /// The user declined the tool call.
    pub declined: bool,
    /// For an error, whether its text tells that the tool had begun to work.
    pub had_begun: Option<bool>,
    pub bytes: Option<u64>,
}

pub struct ToolUse {
    pub id: CompactString,
    pub name: CompactString,
    pub at: Time,
    pub timeout_ms: Option<i64>,
    pub input_bytes: u64,
    pub target: Option<u64>,
}

/// What one line says of a subagent.
#[derive(Clone, Default)]
pub struct SubagentInfo {
    pub id: Option<CompactString>,
    /// The tool call that started or resumed it.
    pub tool: Option<CompactString>,
    pub parent: Option<CompactString>,
    pub agent_type: Option<CompactString>,
    pub description: Option<CompactString>,
    /// What a teammate is addressed by.
    pub name: Option<CompactString>,
    pub team: Option<CompactString>,
    /// The workflow run that started it.
    pub workflow: Option<CompactString>,
    pub background: Option<bool>,
    pub started: Time,
    pub ended: Time,
    pub failed: bool,
    /// The line was written by the subagent itself.
    pub has_own_lines: bool,
    /// The line is the spawning tool call, which the CLI can still refuse.
    pub requested: bool,
}

/// The last call of a foreground subagent, which stream-json has no line for.
pub struct Handback {
    pub agent: CompactString,
    pub model: Option<CompactString>,
    pub usage: Usage,
    pub at: Time,
}

impl LoggedCall {
    pub fn tokens(&self) -> Tokens {
        self.charges.iter().map(|charge| charge.tokens).sum()
    }

    /// Its output from the size of its text, thinking and tool calls.
    pub fn output_from_size(&self) -> u64 {
        let ratios = TokenRatios::of(&self.model);
        let tools: u64 = self.tools.iter().map(|tool| ratios.tool_call(tool.input_bytes)).sum();
        ratios.prose(self.bytes.text) + ratios.thinking(self.bytes).unwrap_or(0) + tools
    }

    /// Adds the next line of the same response.
    pub fn add_line(&mut self, line: Self) {
        let is_repeat = line.id.line.is_some() && line.id.line == self.id.line;
        let mut bytes = self.bytes;
        if !is_repeat {
            bytes += line.bytes;
        }
        self.merge(line);
        self.bytes = bytes;
    }

    /// Takes the token counts of another line of the same call, if that was written later in the stream.
    pub fn take_better_counts(&mut self, other: &mut Self) {
        let progress = |call: &Self| (call.tokens().output, call.is_final, call.tokens().prompt());
        if progress(other) > progress(self) {
            (self.charges, self.is_final) = (std::mem::take(&mut other.charges), other.is_final);
            self.model = other.model.clone();
        }
    }

    /// Merges another copy of the same call.
    pub fn merge(&mut self, mut other: Self) {
        self.take_better_counts(&mut other);
        self.bytes = self.bytes.max(other.bytes);
        self.thinking_tokens = self.thinking_tokens.max(other.thinking_tokens);
        self.cache_miss_reason = self.cache_miss_reason.take().or(other.cache_miss_reason);
        for refusal in other.refusals {
            if !self.refusals.contains(&refusal) {
                self.refusals.push(refusal);
            }
        }
        self.id.line = other.id.line;
        self.is_dated |= other.is_dated;
        // A subagent's file can repeat its parent's calls. Of two subagents, the earlier one is read first.
        if (other.copied, other.agent_ref != AgentRef::Lead) < (self.copied, self.agent_ref != AgentRef::Lead) {
            (self.agent_ref, self.copied, self.trigger) = (other.agent_ref, other.copied, other.trigger);
        } else if other.agent_ref == self.agent_ref {
            // Stream-json has no line for a prompt, and the transcript of the same call has.
            self.trigger.after_prompt |= other.trigger.after_prompt;
            self.trigger.compaction = self.trigger.compaction.or(other.trigger.compaction);
        }
        self.sent = earliest(self.sent, other.sent);
        self.first = earliest(self.first, other.first);
        self.last = self.last.max(other.last);
        for tool in other.tools {
            if !self.tools.iter().any(|known| known.id == tool.id) {
                self.tools.push(tool);
            }
        }
    }
}

impl Conversation {
    pub fn add_call(&mut self, id: u64, call: LoggedCall) {
        match self.calls.entry(id) {
            Entry::Occupied(mut known) => known.get_mut().merge(call),
            Entry::Vacant(entry) => {
                entry.insert(call);
            }
        }
    }

    pub fn add_cost_state(&mut self, state: Option<Totals>) {
        self.state = self.state.take().into_iter().chain(state).max_by_key(|state| state.usd);
    }

    /// Adds what a later file holds of the same conversation.
    pub fn merge(&mut self, other: Self) {
        if other.has_transcript && !self.has_transcript {
            (self.file, self.member) = (other.file, other.member);
            self.project = other.project.or(self.project.take());
        } else {
            self.project = self.project.take().or(other.project);
        }
        self.headless |= other.headless;
        self.progress.extend(other.progress);
        self.logs_commands |= other.logs_commands;
        self.task_ends.extend(other.task_ends);
        self.workflows.extend(other.workflows);
        self.unlogged_refusals.extend(other.unlogged_refusals);
        self.regional_models.extend(other.regional_models);
        self.gaps.extend(other.gaps);
        self.log = self.log.take().or(other.log);
        self.has_transcript |= other.has_transcript;
        self.active |= other.active;
        self.version = other.version.or(self.version.take());
        self.title = other.title.or(self.title.take());
        self.opened = earliest(self.opened, other.opened);
        self.first = earliest(self.first, other.first);
        self.last = self.last.max(other.last);
        for (id, call) in other.calls {
            self.add_call(id, call);
        }
        self.tool_results.extend(other.tool_results);
        self.subagent_infos.extend(other.subagent_infos);
        self.handbacks.extend(other.handbacks);
        self.results.extend(other.results);
        self.unfinished |= other.unfinished;
        self.add_cost_state(other.state);
        self.compactions.extend(other.compactions);
        self.interruptions.extend(other.interruptions);
        self.damage.extend(other.damage);
    }
}

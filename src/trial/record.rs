//! One execution of one variant. Times are milliseconds from its start.

use compact_str::CompactString;
use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{Call, Moment, TrialSettings};
use crate::api::{Outcome, is_agent_tool, is_default};
use crate::scenario::Range;

/// The start of the failure message of a trial whose `command` exited with an error.
pub const COMMAND_FAILED: &str = "the command failed";

/// Everything that analysis and reports know about one execution.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trial {
    /// The row that the trial belongs to. For an import, the log or conversation.
    pub variant: String,
    /// Which repeat of the variant this is, from 1.
    pub number: u32,
    /// The resolved variant, without the values of environment variables and headers.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default", serialize_with = "TrialSettings::serialize_compactly")]
    pub settings: TrialSettings,
    /// What the client was told about its upstream. `None` without a client, and in runs of agentfare 0.1.0.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub route: Option<Route>,
    /// The last name of the folder that an imported conversation ran in.
    #[serde(skip_serializing_if = "is_default")]
    pub project: Option<CompactString>,
    /// When it was measured. A modelled trial has no date.
    pub started: Option<Timestamp>,
    /// How it ended.
    pub ending: Ending,
    /// The ending is not `Completed`, but it is the one that the scenario expects.
    #[serde(skip_serializing_if = "is_default")]
    pub ending_expected: bool,
    /// From the start to the last response, idle gaps included.
    pub duration_ms: Option<u64>,
    /// The gaps between prompts, in which the user and not the agent took the time.
    #[serde(skip_serializing_if = "is_default")]
    pub idle_ms: u64,
    /// Whether the first call read a cache that the trial had not written. Only a measurement can tell.
    pub warm: Option<bool>,
    /// A parent comes before its children.
    pub agents: Vec<Agent>,
    /// The API calls, in the order in which they were sent.
    pub calls: Vec<Call>,
    /// The tool calls that the responses asked for.
    pub tools: Vec<ToolCall>,
    /// `None` if the client's output could not be seen.
    pub results: Option<Vec<ResultMessage>>,
    #[doc(hidden)]
    pub notices: Vec<SubagentEnd>,
    /// What `count_tokens` answered, by the hash of the request's view.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub token_counts: Vec<(u64, u64)>,
    /// The outcome of each expectation.
    pub checks: Vec<Check>,
    /// Texts that an expectation came to name after the trial had run, so that its requests were not searched for them.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub unwatched: Vec<CompactString>,
    /// The end of what a failed client wrote to stderr. It can hold secrets, so it is shown and never stored.
    #[doc(hidden)]
    #[serde(skip)]
    pub stderr: String,
    /// Things that a reader of the row should know, such as a model that never delegated.
    #[serde(skip_serializing_if = "is_default")]
    pub flags: Vec<String>,
    /// Spending that happened but has no call here. Any gap makes the cost a lower bound.
    #[serde(skip_serializing_if = "is_default")]
    pub gaps: Vec<Gap>,
    /// The client's own last total.
    pub client_cost_usd: Option<Decimal>,
}

/// How a trial ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The client finished every prompt.
    Completed,
    /// The client stopped at the scenario's own `max_turns`.
    MaxTurns,
    /// The client stopped at the scenario's own `max_budget_usd`.
    MaxBudget,
    /// The client's last result was an error.
    Error(String),
    /// A replay could not follow its recording.
    Miss(String),
    /// The run's `--budget` was reached.
    OverBudget,
    /// The client or the upstream died, hung or stalled.
    Failed(String),
    /// The run was interrupted, or its process died.
    #[default]
    Interrupted,
}

/// The CLI sends other requests to the Anthropic API than to a relay, so a replay must be told the same again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Direct,
    Relay,
    /// A relay, with a credential that looks like Anthropic's. The CLI then sends its side calls to Haiku.
    RelayWithAnthropicKey,
}

impl std::fmt::Display for Ending {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Completed => write!(out, "completed"),
            Self::MaxTurns => write!(out, "stopped at max_turns"),
            Self::MaxBudget => write!(out, "stopped at max_budget_usd"),
            Self::Error(why) => write!(out, "ended with an error: {why}"),
            Self::Miss(why) => write!(out, "left its recording: {why}"),
            Self::OverBudget => write!(out, "stopped at the run's --budget"),
            Self::Failed(why) => write!(out, "failed: {why}"),
            Self::Interrupted => write!(out, "was interrupted"),
        }
    }
}

/// A lead, a subagent or a source of side calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    /// Unique in the trial: `lead`, or the type and a number, such as `order-analyst#2`.
    pub name: CompactString,
    /// How it was started.
    pub role: Role,
    /// `lead`, `side`, or the `subagent_type`.
    pub agent_type: CompactString,
    /// The task's short description from the tool call that started it.
    #[serde(skip_serializing_if = "is_default")]
    pub description: CompactString,
    /// An index into the trial's agents.
    pub parent: Option<usize>,
    /// The id of the tool call that started it.
    pub spawn: Option<CompactString>,
    /// Whether it ran in the background, if that is known.
    pub background: Option<bool>,
    /// When it started.
    pub started_ms: Option<u64>,
    /// When it last stopped.
    pub ended_ms: Option<u64>,
    /// It ended with an error.
    #[serde(skip_serializing_if = "is_default")]
    pub failed: bool,
    /// Its calls were not seen, so its cost is unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub unseen: bool,
}

/// What kind of conversation an agent has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A top-level conversation. A user's program can have several.
    #[default]
    Lead,
    /// A subagent that began with its own prompt and a brief.
    Fresh,
    /// A subagent that began with its parent's history.
    Fork,
    /// The client's own calls, such as titles and prompt hooks.
    Side,
}

impl Role {
    /// Whether another agent started it.
    pub fn is_subagent(self) -> bool {
        matches!(self, Self::Fresh | Self::Fork)
    }
}

/// A tool call that a model asked for, spawns included.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    /// The `tool_use` block's id.
    pub id: CompactString,
    /// The tool's name.
    pub name: CompactString,
    /// The index of the call whose response asked for it.
    pub call: usize,
    /// When the response's block for it ended.
    pub asked_ms: u64,
    /// When its result came back.
    pub ended: Option<Moment>,
    /// `None` if it never came back, or that was not seen.
    #[doc(hidden)]
    pub outcome: Option<Outcome>,
    /// Whether the tool itself was run, as the client's hooks showed. `None` where only `outcome` can tell.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub ran: Option<bool>,
    /// agentfare answered it from a fixture, so a replay can hold the answer back.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub fixture: bool,
    /// A hash of the path of the file that it reads or changes, comparable within the trial. Only imports fill in
    /// this field and the sizes.
    #[serde(skip_serializing_if = "is_default")]
    pub target: Option<u64>,
    /// The size of its input as JSON. For a spawn, that is mostly the brief.
    #[serde(skip_serializing_if = "is_default")]
    pub input_bytes: Option<u64>,
    /// The size of its result as JSON. `None` if that was not seen, or holds an image or a document.
    #[serde(skip_serializing_if = "is_default")]
    pub result_bytes: Option<u64>,
}

impl ToolCall {
    /// Whether the tool was run, or else turned down by the client. `None` if it never came back.
    pub(crate) fn has_run(&self) -> Option<bool> {
        // The hooks fire for a spawn even if it is then refused.
        let ran = self.ran.filter(|_| !self.is_refused_spawn());
        ran.or(self.fixture.then_some(true)).or(self.outcome.map(|outcome| !outcome.is_refusal()))
    }
    pub(crate) fn is_refused_spawn(&self) -> bool {
        is_agent_tool(&self.name) && self.outcome.is_some_and(Outcome::is_refusal)
    }
}

/// A `result` line of the client.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResultMessage {
    /// The index of the lead whose turn it ends.
    #[serde(skip_serializing_if = "is_default")]
    pub agent: usize,
    /// When it arrived.
    pub at: Moment,
    /// The line's `num_turns`.
    pub turns: u32,
    /// The client's running total, subagents included.
    pub total_cost_usd: Option<Decimal>,
    /// The output tokens in that total, which tell a replay which calls the client had counted.
    #[doc(hidden)]
    pub total_output_tokens: Option<u64>,
    /// The turn ended with an error.
    #[serde(skip_serializing_if = "is_default")]
    pub is_error: bool,
    /// The lead's answer, which can be empty.
    pub text: String,
}

/// The client's notification that a subagent has stopped. A resumed subagent has several.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SubagentEnd {
    pub agent: usize,
    /// The tool call that started or resumed it.
    pub tool: CompactString,
    pub at: Moment,
}

/// The outcome of one expectation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The expectation, as a sentence.
    pub expected: String,
    /// What the trial showed.
    pub found: String,
    /// Whether the expectation was met.
    pub passed: bool,
}

impl Check {
    const OF_SCRIPT: &str = ", which the script needs";

    /// The expectation that the figure `name` lies in `range`. An unknown value fails.
    pub(crate) fn of_range(name: String, range: Range, value: Option<f64>) -> Self {
        let found = value.map_or_else(|| "unknown".to_owned(), |value| ((value * 1e4).round() / 1e4).to_string());
        Self { expected: format!("{name} is {range}"), found, passed: value.is_some_and(|value| range.holds(value)) }
    }

    /// A part of the script's work that could not be done.
    pub(crate) fn of_script(needed: &str, found: String) -> Self {
        Self { expected: format!("{needed}{}", Self::OF_SCRIPT), found, passed: false }
    }

    pub(crate) fn is_of_script(&self) -> bool {
        self.expected.ends_with(Self::OF_SCRIPT)
    }
}

/// Why a trial's calls are not all of its spending.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap(pub String);

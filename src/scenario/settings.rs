//! The keys of a scenario file. Their comments become the JSON Schema that editors show.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Calibration, Expect, Fixture, Latency, Script};

/// One variant, with everything that it inherits.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The question that the scenario asks, for its report.
    pub question: Option<String>,
    /// The answer that its expectations hold it to, for its report.
    pub finding: Option<String>,
    /// The task.
    pub prompt: Option<String>,
    /// Several user turns, in place of `prompt`.
    pub prompts: Vec<Prompt>,
    /// Added to the prompt that sets the task, such as a request to delegate.
    pub prompt_suffix: Option<String>,
    /// Tokens of filler in the first prompt, standing for an earlier conversation.
    pub history_tokens: u32,
    /// Short follow-up prompts after the last one.
    pub later_turns: u32,
    /// Your own program, in place of the prompt: a shell line, or a list of arguments.
    pub command: Option<CommandLine>,
    /// The lead's model: an id, or an alias such as `sonnet`.
    pub model: Option<String>,
    /// Left out, Claude Code's own prompt is used.
    pub system_prompt: Option<String>,
    pub append_system_prompt: Option<String>,
    /// The built-in tools on offer. Left out, all of them.
    pub tools: Option<Vec<String>>,
    /// The tools that run without asking.
    pub allowed_tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    /// How subagents run. Left out, as the CLI and the model choose.
    pub subagents: Option<Subagents>,
    /// What a subagent starts from.
    pub start: Start,
    /// The most subagents at once. Further spawns are refused.
    pub max_concurrent: Option<NonZeroU32>,
    /// The deepest level of subagents.
    pub max_depth: Option<NonZeroU32>,
    pub max_turns: Option<NonZeroU32>,
    /// The CLI's own cap on spending, which it can overshoot.
    pub max_budget_usd: Option<f64>,
    pub effort: Option<Effort>,
    /// `dontAsk` if left out.
    pub permission_mode: Option<PermissionMode>,
    pub agents: IndexMap<String, AgentDefinition>,
    pub mcp: IndexMap<String, Server>,
    /// What each trial's working folder is copied from. Left out, `workspace/` if there is one.
    pub workspace: Option<Workspace>,
    /// Files to write into the working folder, by path.
    pub files: IndexMap<PathBuf, String>,
    /// An untimed command, run in the working folder before each trial.
    pub setup: Option<CommandLine>,
    /// Which settings, CLAUDE.md files, skills and agents load. Left out, all.
    pub setting_sources: Option<Vec<SettingSource>>,
    /// The skills that may be used: their names, or `all`.
    pub skills: Option<Skills>,
    /// Folders of local plugins.
    pub plugins: Vec<PathBuf>,
    /// Hooks by event, as in Claude Code's settings.
    pub hooks: IndexMap<String, Vec<Value>>,
    /// Variables for the client, whose environment is otherwise cleared.
    pub env: IndexMap<String, String>,
    /// Names of your own variables to pass on.
    pub pass_env: Vec<String>,
    /// Further arguments for the CLI.
    pub args: Vec<String>,
    /// The kind of credential that the CLI believes it has, which changes its caching.
    pub auth: Option<Auth>,
    /// How long the lead's cache lives. Left out, an hour with a subscription and otherwise five minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_cache_ttl: Option<CacheTtl>,
    /// How long a subagent's cache lives. Left out, five minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent_prompt_cache_ttl: Option<CacheTtl>,
    /// On `sim` and `mock`, every agent's tools and system prompt are in the cache already, as after a recent session.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub warm_start: bool,
    /// A file that `agentfare calibrate` wrote, whose figures take the place of the defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calibration: Option<PathBuf>,
    /// What that file holds.
    #[serde(skip)]
    pub calibrated: Option<Arc<Calibration>>,
    /// Real seconds after which a trial is stopped.
    pub timeout_s: Option<NonZeroU32>,
    /// How far above its baseline `check` lets the cost rise, as a fraction. 0.05 if left out.
    pub tolerance: Option<f64>,
    pub script: Option<Script>,
    pub latency: Latency,
    pub expect: Expect,
    /// In a variant: another variant to start from.
    pub extends: Option<String>,
    /// The ways to do the task. Each can override any key above, and the first is the baseline.
    pub variants: IndexMap<String, Settings>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a text, or a table of `text` and `idle_s`")]
pub enum Prompt {
    Text(String),
    AfterGap {
        text: String,
        /// Seconds that the user waits before sending it.
        #[serde(default)]
        idle_s: u32,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a shell line, or a list of arguments")]
pub enum CommandLine {
    Shell(String),
    Arguments(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CacheTtl {
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    OneHour,
}

impl Settings {
    /// What the scripted model assumes where the scenario says nothing.
    pub fn calibrated(&self) -> &Calibration {
        self.calibrated.as_ref().unwrap_or(Calibration::built_in())
    }
}

impl CommandLine {
    /// The first word.
    pub fn program(&self) -> Option<String> {
        match self {
            Self::Shell(line) => shlex::Shlex::new(line).next(),
            Self::Arguments(arguments) => arguments.first().cloned(),
        }
    }
    pub fn arguments(&self) -> Vec<String> {
        match self {
            Self::Shell(line) => vec!["/bin/sh".to_owned(), "-c".to_owned(), line.clone()],
            Self::Arguments(arguments) => arguments.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Subagents {
    None,
    Foreground,
    Background,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    #[default]
    Fresh,
    Fork,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PermissionMode {
    #[default]
    DontAsk,
    Default,
    AcceptEdits,
    Plan,
    BypassPermissions,
    Auto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SettingSource {
    User,
    Project,
    Local,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Auth {
    ApiKey,
    Subscription,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", expecting = "expected \"all\", or a list of names")]
pub enum Skills {
    All,
    #[serde(untagged)]
    Named(Vec<String>),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a folder, or a table of `revision` and `git`")]
pub enum Workspace {
    Folder(PathBuf),
    Git {
        /// A folder of a local repository. Left out, the whole repository that holds the scenario.
        git: Option<PathBuf>,
        revision: String,
    },
}

/// A subagent, as in the SDK. Both `max_turns` and `maxTurns` are understood.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
pub struct AgentDefinition {
    pub description: String,
    pub prompt: String,
    /// Left out, the lead's tools.
    pub tools: Option<Vec<String>>,
    #[serde(alias = "disallowedTools")]
    pub disallowed_tools: Option<Vec<String>>,
    /// An id, an alias or `inherit`.
    pub model: Option<String>,
    /// Skills whose text it starts with.
    pub skills: Option<Vec<String>>,
    /// Names of servers under `mcp`.
    #[serde(alias = "mcpServers")]
    pub mcp_servers: Option<Vec<String>>,
    #[serde(alias = "permissionMode")]
    pub permission_mode: Option<PermissionMode>,
    #[serde(alias = "maxTurns")]
    pub max_turns: Option<NonZeroU32>,
    /// It runs in the background whatever the call asks for.
    pub background: Option<bool>,
    pub effort: Option<Effort>,
}

/// An MCP server: fixture tools that agentfare serves, or a real one.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// A file of `[tools.NAME]` tables.
    pub fixtures: Option<PathBuf>,
    /// Fixture tools, laid over those of the file.
    pub tools: IndexMap<String, Fixture>,
    /// Pads the result of every fixture tool to this size.
    pub result_tokens: Option<u32>,
    /// The program of a real server, started in the working folder.
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    /// The address of a real server that speaks streamable HTTP.
    pub url: Option<String>,
    pub headers: IndexMap<String, String>,
    /// Only the agents that name it in `mcp_servers` get it, and the lead does not.
    pub agents_only: bool,
}

impl Server {
    pub fn is_real(&self) -> bool {
        self.command.is_some() || self.url.is_some()
    }
}

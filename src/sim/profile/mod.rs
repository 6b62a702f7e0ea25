//! What one version of the CLI adds to requests: sizes and defaults, but none of its text.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::scope::PROFILED_TOOLS;
use crate::api::Size;
use crate::fs::{cache_folder, read_text};
use crate::pricing::canonical_model;
use crate::trial::METHOD;

/// The first is the default.
const SHIPPED: [(&str, &str); 2] =
    [("2.1.358", include_str!("2.1.358.json")), ("2.1.294", include_str!("2.1.294.json"))];

/// What `sim` knows of one version of the CLI.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The version.
    pub claude: String,
    /// The [`METHOD`] of the agentfare that measured it.
    #[serde(default)]
    pub(crate) method: u32,
    /// How many subagents may run at once unless a scenario says otherwise. It is `None` if the probes reached no cap.
    pub(crate) max_concurrent: Option<usize>,
    pub(crate) max_depth: usize,
    /// How many characters of an MCP tool's description are sent, normally and when a tool search finds the tool. Each
    /// is `None` if the description was not truncated.
    pub(crate) max_description: Option<usize>,
    pub(crate) max_found_description: Option<usize>,
    /// Which kinds of agent use the one-hour cache under a subscription.
    pub(crate) subscription: Lifetimes,
    /// The model that each alias stands for. The empty key holds the default model.
    pub(crate) aliases: BTreeMap<String, String>,
    /// The profile of each model, by id. The empty key stands for any model that the CLI does not know.
    pub(crate) models: BTreeMap<String, ModelProfile>,
    pub(crate) layouts: Vec<PromptLayout>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lifetimes {
    pub lead: bool,
    pub subagent: bool,
    pub fork: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelProfile {
    /// An index into the layouts.
    pub layout: usize,
    /// The context size at which the CLI compacts. It is `None` if the CLI waits for the API to reject a request.
    pub compacts_at: Option<u64>,
    /// The size of a sample first message. It differs between models of one layout, since it describes the model.
    pub opening: Size,
}

/// The CLI words its requests differently for different models. This is one such wording.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PromptLayout {
    /// A hash of the `Agent` tool's definition, which tells when a wording has changed.
    pub hash: u64,
    /// The size of each built-in tool's definition, and of the text that offering the tool adds to the first message.
    pub tools: BTreeMap<String, (Size, Size)>,
    /// The definition of `Bash` where `Glob` or `Grep` is offered too.
    pub shell_beside_search: Size,
    /// Where a scenario lists no tools: those that a lead is shown, and those that an agent's definition can name.
    pub shown_unlisted: BTreeSet<String>,
    pub known_unlisted: BTreeSet<String>,
    /// Whether the CLI omits the content of a file that the agent has read in an earlier round.
    pub shortens_rereads: bool,
    /// The `opening` of the model that the overheads were measured on.
    pub opening: Size,
    pub overheads: BTreeMap<Overhead, Size>,
}

/// A piece of text that the CLI adds to requests. Its size excludes any of the user's text inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overhead {
    FixtureTool,
    AgentTool,
    ForegroundAgentTool,
    ForkAgentTool,
    ForegroundForkAgentTool,
    /// What the definition of `Bash` gains where tasks can run in the background.
    BackgroundShell,
    /// The first system block.
    Identity,
    /// Claude Code's own system prompt, its addition for the `Agent` tool, and its addition to the first message.
    Preset,
    PresetOnAgents,
    PresetContext,
    SubagentPrompt,
    GeneralPurposePrompt,
    LeadContext,
    SubagentContext,
    /// The list of agent types, for the lead and for a subagent. A subagent gets it only with its second request.
    AgentList,
    LateAgentList,
    /// The built-in agent that is listed only where files can be read or edited.
    AgentListOnFiles,
    /// The text around CLAUDE.md.
    Memory,
    /// The reminders that follow each round of tool results, and each later prompt.
    AfterRound,
    AfterPrompt,
    ForkBrief,
    /// The result of reading a file again.
    Unchanged,
    /// The acknowledgement of a spawn in the background, and what it gains where the lead can read files.
    Launched,
    LaunchedToReader,
    Capped,
    CappedInForeground,
    /// The text around a report, for each variant of `Delivery`.
    HandBack,
    WakeUp,
    Folded,
    /// What a notification gains where the lead can read files.
    NotificationToReader,
    /// The text of a subagent's failure, for each variant of `Delivery`.
    FailedHandBack,
    FailedWakeUp,
    FailedFolded,
    /// The text around the list of a subagent's tools, for each variant of `Delivery`. It is empty if the CLI sends no
    /// such list.
    ToolsInHandBack,
    ToolsInWakeUp,
    ToolsInFolded,
    /// The "other tools", for each kind of agent. They are the built-in tools outside `PROFILED_TOOLS` and `Agent`,
    /// which are offered where a scenario lists no tools.
    OtherToolsOfLead,
    OtherToolsOfForegroundLead,
    OtherToolsOfSoloLead,
    OtherToolsInForeground,
    OtherToolsInBackground,
    /// The other tools under a subscription.
    SubscribedToolsOfLead,
    SubscribedToolsOfForegroundLead,
    SubscribedToolsOfSoloLead,
    SubscribedToolsInForeground,
    SubscribedToolsInBackground,
    /// What the other tools add to each agent's first message, to Claude Code's own prompt and to the `Agent` tool.
    OtherContextOfLead,
    OtherContextOfSoloLead,
    OtherContextInForeground,
    OtherContextInBackground,
    OtherContextOnSubscription,
    PresetOnOthers,
    AgentToolOnOthers,
    /// What the other tools add to the acknowledgement of a spawn, to a report as a tool result, and to a notification.
    LaunchedOnOthers,
    HandBackOnOthers,
    NotificationOnOthers,
    /// What a tool search returns around each definition, and what follows its result.
    FoundTool,
    AfterSearch,
    /// The text around the list of a subagent's tools in a wake-up, for a lead that can search for tools.
    ToolsToSearcher,
}

impl Overhead {
    /// The number of variants.
    pub const COUNT: usize = 59;
}

impl PromptLayout {
    /// Returns the size of `overhead`. One can be missing only while the profile is being measured, since
    /// [`Profile::of`] returns only complete profiles.
    pub fn overhead(&self, overhead: Overhead) -> Size {
        self.overheads.get(&overhead).copied().unwrap_or_default()
    }

    pub(super) fn overhead_if(&self, applies: bool, overhead: Overhead) -> Size {
        if applies { self.overhead(overhead) } else { Size::default() }
    }

    fn is_whole(&self) -> bool {
        self.overheads.len() == Overhead::COUNT && PROFILED_TOOLS.iter().all(|tool| self.tools.contains_key(*tool))
    }
}

impl Profile {
    /// The profile of `version`, or the default one: shipped, or else stored by `agentfare profile`.
    pub fn of(version: Option<&str>) -> Result<Self, crate::Error> {
        Ok(Self::read(version)?)
    }

    fn read(version: Option<&str>) -> Result<Self> {
        let version = version.unwrap_or(SHIPPED[0].0);
        let remedy = format!("measure one with `agentfare profile --claude {version}`, or use --backend mock");
        let profile: Self = match SHIPPED.iter().find(|(shipped, _)| *shipped == version) {
            Some((_, json)) => serde_json::from_str(json)?,
            None => {
                let json = read_text(&Self::path(version)?).ok();
                let stored = json.and_then(|json| serde_json::from_str::<Self>(&json).ok());
                let stored = stored.with_context(|| format!("sim has no profile of {version}: {remedy}"))?;
                ensure!(stored.method == METHOD, "the profile of {version} is from another agentfare: {remedy}");
                stored
            }
        };
        ensure!(profile.is_whole(), "the profile of {version} is incomplete: {remedy}");
        Ok(profile)
    }

    /// JSON with each size on one line.
    pub(crate) fn to_json(&self) -> Result<String> {
        let (lists, json) = (regex::Regex::new(r"\[[\[\]0-9,\s]+\]")?, serde_json::to_string_pretty(self)?);
        Ok(format!(
            "{}\n",
            lists.replace_all(&json, |list: &regex::Captures| list[0].split_whitespace().collect::<String>())
        ))
    }

    /// Where a measured profile is stored.
    pub(crate) fn path(version: &str) -> Result<PathBuf> {
        Ok(cache_folder()?.join(format!("profile-{version}.json")))
    }

    fn is_whole(&self) -> bool {
        self.aliases.contains_key("")
            && self.layouts.iter().all(PromptLayout::is_whole)
            && self.models.contains_key("")
            && self.models.values().all(|model| model.layout < self.layouts.len())
    }

    pub(crate) fn model(&self, id: &str) -> ModelProfile {
        let known = self.models.get(id).or_else(|| self.models.get(canonical_model(id).as_str()));
        known.or(self.models.get("")).copied().unwrap_or_default()
    }
}

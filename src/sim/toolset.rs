//! The tools that the CLI offers an agent.

use super::blocks::{block, with_overhead};
use super::profile::{Overhead, PromptLayout};
use super::scope::names;
use crate::api::{AGENT_TOOL, Block, BlockKind, Size, hash};
use crate::model::SEARCH_TOOL;
use crate::scenario::{AgentDefinition, Auth, Settings, Start, Subagents};

/// The label of one block that stands for all built-in tools that a profile does not measure separately.
pub(super) const OTHER_TOOLS: &str = "(other built-in tools)";
const SHELL: &str = "Bash";

/// The CLI offers a different set of tools to each kind of agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AgentKind {
    Lead,
    Foreground,
    Background,
}

pub(super) struct Toolset {
    pub shown: Vec<Block>,
    /// The fixtures that the agent must load with a tool search.
    pub deferred: Vec<Block>,
}

impl Toolset {
    pub fn of<'a>(
        settings: &Settings,
        layout: &PromptLayout,
        fixtures: impl Iterator<Item = &'a Block>,
        (kind, agent): (AgentKind, Option<&AgentDefinition>),
        may_delegate: bool,
    ) -> Self {
        let (only, except) =
            agent.map_or((None, None), |agent| (agent.tools.as_ref(), agent.disallowed_tools.as_ref()));
        let is_there = |name: &str| match &settings.tools {
            Some(listed) => names(listed, name),
            None if only.is_some_and(|rules| rules.iter().any(|rule| rule == name)) => {
                layout.known_unlisted.contains(name) || layout.shown_unlisted.contains(name)
            }
            None => name == OTHER_TOOLS || layout.shown_unlisted.contains(name),
        };
        let mut shown = built_in(settings, layout, kind, may_delegate);
        shown.retain(|tool| is_there(&tool.label));
        let built_in = shown.len();
        shown.extend(
            fixtures.map(|definition| with_overhead(definition.clone(), layout.overhead(Overhead::FixtureTool))),
        );
        let is_kept = |tool: &Block| {
            let is_in = |rules: &Vec<String>| names(rules, &tool.label);
            !is_in(&settings.disallowed_tools) && only.is_none_or(is_in) && !except.is_some_and(is_in)
        };
        let searches = shown.iter().any(|tool| tool.label == SEARCH_TOOL && is_kept(tool));
        let mut deferred = if searches { shown.split_off(built_in) } else { Vec::new() };
        shown.retain(is_kept);
        deferred.retain(is_kept);
        // An agent gets its tools in the order of its own list, and the order decides whose cache it can share.
        shown.sort_by_key(|tool| {
            only.and_then(|rules| rules.iter().position(|rule| names(std::slice::from_ref(rule), &tool.label)))
        });
        Self { shown, deferred }
    }
}

/// Every built-in tool, as it would be defined for this agent.
fn built_in(settings: &Settings, layout: &PromptLayout, kind: AgentKind, may_delegate: bool) -> Vec<Block> {
    let in_foreground = settings.subagents == Some(Subagents::Foreground);
    let agent = match (in_foreground, settings.start == Start::Fork) {
        (false, false) => Overhead::AgentTool,
        (true, false) => Overhead::ForegroundAgentTool,
        (false, true) => Overhead::ForkAgentTool,
        (true, true) => Overhead::ForegroundForkAgentTool,
    };
    let agent = (
        AGENT_TOOL,
        layout.overhead(agent) + layout.overhead_if(settings.tools.is_none(), Overhead::AgentToolOnOthers),
    );
    let delegates = may_delegate && settings.subagents != Some(Subagents::None);
    let beside_search = settings.tools.iter().flatten().any(|tool| tool == "Glob" || tool == "Grep");
    let known = layout.tools.iter().map(|(name, &(size, _))| match name.as_str() {
        SHELL => (
            SHELL,
            if beside_search { layout.shell_beside_search } else { size }
                + layout.overhead_if(!in_foreground, Overhead::BackgroundShell),
        ),
        name => (name, size),
    });
    let (with_key, subscribed) = match kind {
        AgentKind::Lead if in_foreground => {
            (Overhead::OtherToolsOfForegroundLead, Overhead::SubscribedToolsOfForegroundLead)
        }
        AgentKind::Lead if !delegates => (Overhead::OtherToolsOfSoloLead, Overhead::SubscribedToolsOfSoloLead),
        AgentKind::Lead => (Overhead::OtherToolsOfLead, Overhead::SubscribedToolsOfLead),
        AgentKind::Foreground => (Overhead::OtherToolsInForeground, Overhead::SubscribedToolsInForeground),
        AgentKind::Background => (Overhead::OtherToolsInBackground, Overhead::SubscribedToolsInBackground),
    };
    let others = if settings.auth == Some(Auth::Subscription) { subscribed } else { with_key };
    // The size of the search tool is included in that of the other tools.
    let others = [(OTHER_TOOLS, layout.overhead(others)), (SEARCH_TOOL, Size::default())];
    let all = delegates.then_some(agent).into_iter().chain(known).chain(others);
    all.map(|(name, size)| with_overhead(block(BlockKind::Tool, name, hash(name), Size::default()), size)).collect()
}

//! Detects unknown names of tools and agents.

use std::path::Path;

use super::{Validated, require};
use crate::scenario::tree::{is_misspelt, unknown};
use crate::scenario::{Settings, Variant, Workspace};

const BUILT_IN_AGENTS: [&str; 7] =
    ["general-purpose", "Explore", "Plan", "claude", "claude-code-guide", "statusline-setup", "fork"];
/// The common tools of the CLI, for detecting typos. Other names are accepted, since versions differ.
const COMMON_TOOLS: [&str; 13] = [
    "Agent",
    "Task",
    "Bash",
    "Edit",
    "Glob",
    "Grep",
    "Read",
    "Write",
    "Skill",
    "SendMessage",
    "ToolSearch",
    "WebFetch",
    "WebSearch",
];

/// The common hook events, for detecting typos.
const COMMON_EVENTS: &str = "Notification PermissionDenied PermissionRequest PostCompact PostToolUse PostToolUseFailure \
    PreCompact PreToolUse SessionEnd SessionStart Stop SubagentStart SubagentStop UserPromptSubmit";

pub(super) fn hook_events(settings: &Settings) -> Validated {
    let known = || COMMON_EVENTS.split_whitespace();
    for event in settings.hooks.keys() {
        require(!is_misspelt(event, known()), &["hooks", event], || unknown("event", event, known()))?;
    }
    Ok(())
}

pub(super) fn tool_lists(settings: &Settings) -> Validated {
    let list = |names: &[String], path: &[&str]| {
        let wrong = names.iter().enumerate().find_map(|(index, name)| Some((index, wrong_tool(settings, name)?)));
        wrong.map_or(Ok(()), |(index, message)| require(false, &[path, &[&index.to_string()]].concat(), || message))
    };
    list(settings.tools.as_deref().unwrap_or_default(), &["tools"])?;
    list(&settings.allowed_tools, &["allowed_tools"])?;
    list(&settings.disallowed_tools, &["disallowed_tools"])?;
    for (name, agent) in &settings.agents {
        list(agent.tools.as_deref().unwrap_or_default(), &["agents", name, "tools"])?;
        list(agent.disallowed_tools.as_deref().unwrap_or_default(), &["agents", name, "disallowed_tools"])?;
    }
    Ok(())
}

/// Describes what is wrong with a tool's name, if that can be determined without the CLI.
pub(super) fn wrong_tool(settings: &Settings, name: &str) -> Option<String> {
    let Some(rest) = name.strip_prefix("mcp__") else {
        let name = name.split('(').next().unwrap_or(name);
        return is_misspelt(name, COMMON_TOOLS).then(|| unknown("tool", name, COMMON_TOOLS));
    };
    let (server, tool) = rest.split_once("__").unwrap_or((rest, "*"));
    let is_wrong = match settings.mcp.get(server) {
        Some(found) => !found.is_real() && tool != "*" && !found.tools.contains_key(tool),
        // Plugins and `.mcp.json` bring servers of their own.
        None => settings.fixture(name).is_none() && is_misspelt(server, settings.mcp.keys().map(String::as_str)),
    };
    is_wrong.then(|| {
        let fixtures: Vec<_> = settings.fixtures().map(|(name, ..)| name).collect();
        unknown("tool", name, fixtures.iter().map(String::as_str))
    })
}

/// The agent types that can be listed without the CLI.
pub(super) fn known_agents(settings: &Settings) -> impl Iterator<Item = &str> {
    settings.agents.keys().map(String::as_str).chain(BUILT_IN_AGENTS)
}

pub(super) fn agent(variant: &Variant, name: &str, path: &[&str]) -> Validated {
    let settings = &variant.settings;
    let known = || known_agents(settings);
    // Agents can also come from files, plugins and the user's program, which only the CLI can list.
    let from_elsewhere = || {
        let folder = Path::new(".claude/agents");
        settings.command.is_some()
            || settings.setup.is_some()
            || (name.contains(':') && !settings.plugins.is_empty())
            || matches!(settings.workspace, Some(Workspace::Git { .. }))
            || settings.files.keys().any(|path| path.starts_with(folder))
            || variant.workspace_folder().is_some_and(|workspace| workspace.join(folder).is_dir())
    };
    require(known().any(|agent| agent == name) || from_elsewhere(), path, || {
        unknown("agent", name, known().chain(path.contains(&"expect").then_some("lead")))
    })
}

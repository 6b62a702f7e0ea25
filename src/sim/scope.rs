//! Detects what `sim` cannot model, and refuses it with an error that names the backend to use.

use std::path::Path;

use crate::api::{GENERAL_PURPOSE, is_agent_tool};
use crate::scenario::{
    FollowUp, PermissionMode, STAND_IN_TOOLS, SettingSource, Settings, ToolRule, Variant, Workspace, model_alias,
};

pub(super) const READ: &str = "Read";
/// The built-in tools whose definitions a profile holds, beside `Agent`.
pub const PROFILED_TOOLS: [&str; 8] = ["Bash", "Edit", "Glob", "Grep", READ, "WebFetch", "WebSearch", "Write"];
/// What the CLI reads in a working folder, beside CLAUDE.md.
const PROJECT_FILES: [&str; 5] = [".claude", ".mcp.json", ".git", "CLAUDE.local.md", "AGENTS.md"];

/// Something in a variant that only the real CLI can do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("sim cannot model {0}: use --backend mock")]
pub struct Unmodelled(pub String);

/// An [`Unmodelled`] feature that the variant's settings show before the trial begins. A smaller task cannot avoid it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct Unsupported(pub Unmodelled);

pub(super) fn refuse_if(found: bool, what: impl FnOnce() -> String) -> Result<(), Unmodelled> {
    if found { Err(Unmodelled(what())) } else { Ok(()) }
}

/// Refuses the features that the variant alone shows. Sizes and files are checked when the trial reaches them.
pub(super) fn ensure_modelled(variant: &Variant, knows_alias: impl Fn(&str) -> bool) -> Result<(), Unmodelled> {
    let settings = &variant.settings;
    let agents = || settings.agents.values();
    let script = || settings.script.iter();
    let nests_in_background = script().any(|script| {
        script.delegation_depth > 1
            && (script.spawn.get("run_in_background") == Some(&true.into())
                || agents().any(|agent| agent.background == Some(true)))
    });
    let features = [
        ("`command`", settings.command.is_some()),
        ("a real MCP server", settings.mcp.values().any(|server| server.is_real())),
        ("a hook", !settings.hooks.is_empty()),
        ("`setup`, which is a shell command", settings.setup.is_some()),
        ("a plugin", !settings.plugins.is_empty()),
        ("skills", settings.skills.is_some() || agents().any(|agent| agent.skills.is_some())),
        ("a git workspace", matches!(settings.workspace, Some(Workspace::Git { .. }))),
        ("`max_turns`", settings.max_turns.is_some() || agents().any(|agent| agent.max_turns.is_some())),
        ("`max_budget_usd`", settings.max_budget_usd.is_some()),
        ("`args` or `pass_env`", !settings.args.is_empty() || !settings.pass_env.is_empty()),
        (
            "this `permission_mode`",
            matches!(settings.permission_mode, Some(PermissionMode::Plan | PermissionMode::Auto)),
        ),
        (
            "an agent's own servers",
            agents().any(|agent| agent.mcp_servers.is_some()) || settings.mcp.values().any(|server| server.agents_only),
        ),
        (
            "an agent's own `permission_mode` or `effort`",
            agents().any(|agent| agent.permission_mode.is_some() || agent.effort.is_some()),
        ),
        ("resuming a subagent", script().any(|script| script.follow_up == FollowUp::Resume)),
        ("a subagent's own subagents in the background", nests_in_background),
        (
            "this `spawn` input",
            script().flat_map(|script| script.spawn.keys()).any(|key| key != "model" && key != "run_in_background"),
        ),
        (
            "a slash command or an @file in a prompt",
            settings.turns().iter().any(|turn| turn.text.head.starts_with(['/', '@']) || turn.text.head.contains(" @")),
        ),
    ];
    for (what, found) in features {
        refuse_if(found, || what.to_owned())?;
    }
    for name in settings.env.keys() {
        refuse_if(!(name.starts_with("ANTHROPIC_DEFAULT_") && name.ends_with("_MODEL")), || {
            format!("the variable {name}")
        })?;
    }
    for alias in settings.chosen_models().filter_map(|(_, name)| model_alias(name)) {
        let is_redirected = || settings.env.contains_key(&format!("ANTHROPIC_DEFAULT_{}_MODEL", alias.to_uppercase()));
        let is_known = alias == "default" || knows_alias(alias) || is_redirected();
        refuse_if(!is_known, || format!("the alias `{alias}`, whose model only the CLI knows"))?;
    }
    tools(settings)?;
    let folder = variant.workspace_folder();
    for name in PROJECT_FILES {
        let is_there = folder.as_ref().is_some_and(|folder| folder.join(name).exists())
            || settings.files.keys().any(|path| path.starts_with(Path::new(name)));
        refuse_if(is_there, || format!("a workspace with {name}"))?;
    }
    Ok(())
}

fn is_profiled(tool: &str) -> bool {
    is_agent_tool(tool) || PROFILED_TOOLS.contains(&tool)
}

fn tools(settings: &Settings) -> Result<(), Unmodelled> {
    for name in settings.tools.iter().flatten() {
        refuse_if(!is_profiled(name), || format!("offering the tool {name}"))?;
    }
    let of_agents =
        settings.agents.values().flat_map(|agent| agent.tools.iter().chain(&agent.disallowed_tools).flatten());
    for rule in settings.disallowed_tools.iter().chain(of_agents) {
        refuse_if(rule.contains('('), || format!("the rule {rule}"))?;
        let has_a_size = is_profiled(rule) || rule.starts_with("mcp__") || rule == "*";
        refuse_if(settings.tools.is_none() && !has_a_size, || format!("giving or taking away the tool {rule}"))?;
    }
    // The CLI's other tools are one block here, so a request does not show which of them are on offer.
    let asked = settings.expect.agents.values().flat_map(|agent| agent.offered.iter().chain(&agent.not_offered));
    for rule in asked.filter(|_| settings.tools.is_none()) {
        let is_shown = is_profiled(rule) || rule.parse::<ToolRule>().is_ok_and(|rule| rule.server().is_some());
        refuse_if(!is_shown, || format!("whether {rule} is among the CLI's whole set of tools"))?;
    }
    let Some(script) = &settings.script else { return Ok(()) };
    for delegate in script.agent_types() {
        refuse_if(delegate != GENERAL_PURPOSE && !settings.agents.contains_key(delegate), || {
            format!("the agent type {delegate}")
        })?;
    }
    for step in script.all_steps() {
        let tool = step.tool.as_str();
        let is_fixture = settings.fixture(tool).is_some();
        refuse_if(!is_fixture && !STAND_IN_TOOLS.contains(&tool), || format!("a step with {tool}"))?;
        let has_size =
            is_fixture || step.is_stand_in() || step.result_tokens.is_some() || matches!(tool, READ | "Edit" | "Write");
        refuse_if(!has_size, || {
            format!("what a real call to {tool} returns, unless the step states its `result_tokens`")
        })?;
        let is_allowed = matches!(
            (tool, settings.permission_mode),
            (READ | "Glob" | "Grep", _)
                | (_, Some(PermissionMode::BypassPermissions))
                | ("Edit" | "Write", Some(PermissionMode::AcceptEdits))
        ) || (tool == "Bash" && step.is_stand_in())
            || names(&settings.allowed_tools, tool);
        refuse_if(!is_allowed, || format!("the refusal of {tool}, which is not in `allowed_tools`"))?;
    }
    Ok(())
}

/// Whether a list of rules covers `tool`, by its name or by its server's.
pub(super) fn names(rules: &[String], tool: &str) -> bool {
    rules.iter().any(|rule| {
        let server = rule.strip_suffix("__*").unwrap_or(rule);
        rule == tool
            || rule == "*"
            || (is_agent_tool(rule) && is_agent_tool(tool))
            || (rule.starts_with("mcp__") && tool.strip_prefix(server).is_some_and(|rest| rest.starts_with("__")))
    })
}

pub(super) fn loads_project(settings: &Settings) -> bool {
    settings.setting_sources.as_ref().is_none_or(|sources| sources.contains(&SettingSource::Project))
}

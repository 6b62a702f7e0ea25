//! Rejects tool patterns in `[expect]` that can match nothing, since `not_called` and `not_offered` would always pass.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::names::{agent, known_agents};
use super::{Validated, require};
use crate::scenario::rule::{Specifier, ToolRule, Wildcard};
use crate::scenario::tree::{is_misspelt, unknown};
use crate::scenario::{Settings, Variant, Workspace};

/// The CLI's tools, over the versions that agentfare runs.
const BUILT_IN_TOOLS: &str = "Agent AskUserQuestion Bash BashOutput CronCreate CronDelete CronList Edit EnterPlanMode \
    EnterWorktree ExitPlanMode ExitWorktree Glob Grep LSP ListAgents ListMcpResourcesTool Monitor MultiEdit \
    NotebookEdit PowerShell PushNotification REPL Read ReadMcpResourceTool RemoteTrigger ReportFindings ScheduleWakeup \
    SendMessage SendUserMessage Skill StructuredOutput SubagentHandback TaskCreate TaskGet TaskList TaskOutput TaskStop \
    TaskUpdate TeamCreate TeamDelete TodoWrite ToolSearch WebFetch WebSearch Workflow Write";

/// `all` are the scenario's variants, since an expectation at the top can name what only one of them has.
pub(super) fn tool_rules(variant: &Variant, all: &[Variant]) -> Validated {
    for (who, expect) in &variant.settings.expect.agents {
        let lists = [
            ("offered", &expect.offered),
            ("not_offered", &expect.not_offered),
            ("called", &expect.called),
            ("not_called", &expect.not_called),
            ("refused", &expect.refused),
        ];
        for (key, rules) in lists {
            for (index, text) in rules.iter().enumerate() {
                let wrong = match text.parse::<ToolRule>() {
                    Ok(rule) if rule.specifier.is_some() && key.ends_with("offered") => Some(format!(
                        "a tool is offered as a whole, so `{text}` cannot be checked: use `called`, `not_called` or `refused`"
                    )),
                    Ok(rule) => {
                        let wrong_in =
                            |variants| wrong_tool(&rule, text, variants).or_else(|| wrong_specifier(&rule, variants));
                        wrong_in(std::slice::from_ref(variant)).and_then(|_| wrong_in(all))
                    }
                    Err(message) => Some(message),
                };
                let path = ["expect", "agents", who, key, &index.to_string()];
                require(wrong.is_none(), &path, || wrong.unwrap_or_default())?;
            }
        }
    }
    Ok(())
}

fn wrong_tool(rule: &ToolRule, text: &str, all: &[Variant]) -> Option<String> {
    let settings = || all.iter().map(|variant| &variant.settings);
    let fixtures: Vec<_> = settings().flat_map(Settings::fixtures).map(|(name, ..)| name).collect();
    let known = || BUILT_IN_TOOLS.split_whitespace().chain(fixtures.iter().map(String::as_str));
    if known().any(|tool| rule.covers(tool)) {
        return None;
    }
    let name = text.split('(').next().unwrap_or(text);
    let servers = || settings().flat_map(|settings| &settings.mcp);
    let could_exist = match rule.server() {
        Some(server) => {
            let pattern = Wildcard::new(server).ok()?;
            let is_elsewhere = !servers().any(|(name, _)| name == server)
                && !is_misspelt(server, servers().map(|(name, _)| name.as_str()))
                && all.iter().any(has_other_servers);
            text == "mcp__*"
                || is_elsewhere
                || servers().any(|(name, server)| server.is_real() && pattern.matches(name))
        }
        None if rule.tool().text.starts_with('*') => {
            servers().any(|(_, server)| server.is_real()) || all.iter().any(has_other_servers)
        }
        // A program has tools of its own, and a newer CLI's can be named in the scenario's lists.
        None => {
            let is_listed = |settings: &Settings| {
                let lists =
                    settings.tools.iter().flatten().chain(&settings.allowed_tools).chain(&settings.disallowed_tools);
                settings.command.is_some() || lists.into_iter().any(|listed| listed == name)
            };
            settings().any(is_listed) && !is_misspelt(name, known())
        }
    };
    (!could_exist).then(|| {
        let in_full = fixtures.iter().find(|fixture| fixture.ends_with(&format!("__{name}")));
        match in_full {
            Some(fixture) => unknown("tool", name, [fixture.as_str()]),
            None if rule.server().is_some() => unknown("tool", name, fixtures.iter().map(String::as_str)),
            None => format!(
                "{} A tool of a newer CLI is accepted once `allowed_tools` or `disallowed_tools` has it",
                unknown("tool", name, known())
            ),
        }
    })
}

/// Whether the CLI can have MCP servers that `[mcp]` does not list.
fn has_other_servers(variant: &Variant) -> bool {
    let (settings, project_file) = (&variant.settings, Path::new(".mcp.json"));
    settings.command.is_some()
        || settings.setup.is_some()
        || !settings.plugins.is_empty()
        || !settings.args.is_empty()
        || matches!(settings.workspace, Some(Workspace::Git { .. }))
        || settings.files.keys().any(|path| path == project_file || path.starts_with(".claude"))
        || variant
            .workspace_folder()
            .is_some_and(|folder| folder.join(project_file).exists() || folder.join(".claude").exists())
}

fn wrong_specifier(rule: &ToolRule, all: &[Variant]) -> Option<String> {
    match rule.specifier.as_ref()? {
        Specifier::AgentTypes(types) => types.iter().find_map(|pattern| {
            let own = all.iter().flat_map(|variant| known_agents(&variant.settings)).map(str::to_owned);
            let known: Vec<_> = own.chain(defined_in_files(all, "agents")).collect();
            let (name, known) = (&pattern.text, || known.iter().map(String::as_str));
            let could_exist =
                || all.iter().any(|variant| agent(variant, name, &[]).is_ok()) && !is_misspelt(name, known());
            (!known().any(|agent| pattern.matches(agent)) && !could_exist()).then(|| unknown("agent", name, known()))
        }),
        // The CLI has skills of its own, so only a name that is close to one of the scenario's skills is reported.
        Specifier::Skill(pattern) => {
            let name = pattern.text.split(' ').next()?.trim_end_matches(":*");
            let known = defined_in_files(all, "skills");
            let known = || known.iter().map(String::as_str);
            (!name.contains('*') && is_misspelt(name, known())).then(|| unknown("skill", name, known()))
        }
        _ => None,
    }
}

/// The names of the `agents` or `skills` that workspaces and plugins define, with and without the plugin's name.
fn defined_in_files(all: &[Variant], kind: &str) -> Vec<String> {
    let name_of = |path: &Path, text: &str| {
        let declared = text.lines().find_map(|line| line.strip_prefix("name:"));
        let named = if path.ends_with("SKILL.md") { path.parent()? } else { path };
        let name = declared.map(|name| name.trim().trim_matches(['"', '\''])).or(named.file_stem()?.to_str())?;
        (path.extension()? == "md").then(|| name.to_owned())
    };
    let in_folder = |folder: PathBuf| {
        let entries = WalkDir::new(folder.join(kind)).max_depth(2).into_iter().flatten();
        entries.filter_map(|entry| name_of(entry.path(), &crate::fs::read_text(entry.path()).ok()?))
    };
    let mut names = Vec::new();
    for variant in all {
        let written =
            variant.settings.files.iter().filter(|(path, _)| path.starts_with(Path::new(".claude").join(kind)));
        names.extend(written.filter_map(|(path, text)| name_of(path, text)));
        names.extend(variant.workspace_folder().into_iter().flat_map(|folder| in_folder(folder.join(".claude"))));
        for plugin in &variant.settings.plugins {
            let prefix = plugin.file_name().unwrap_or_default().to_string_lossy();
            names.extend(in_folder(variant.folder.join(plugin)).flat_map(|name| [format!("{prefix}:{name}"), name]));
        }
    }
    names
}

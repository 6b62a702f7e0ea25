//! The mistakes that a scenario's types cannot rule out: wrong names, missing files and absurd sizes.

use std::path::Path;

use super::tree::unknown;
use super::{Script, Settings, Step, Variant, Workspace, is_inside};

/// The key path of the mistake, and what is wrong.
type Checked = Result<(), (Vec<String>, String)>;

const MAX_ITEMS: usize = 10_000;
const MAX_TURNS: u32 = 10_000;
const MAX_TOOL_CALLS: usize = 1_000_000;
const MAX_TOKENS: u32 = 2_000_000;
const MAX_FILE_TOKENS: u64 = 200_000_000;
const MAX_DEPTH: u32 = 100;
const MAX_SCALE: f64 = 100.0;

const BUILT_IN_AGENTS: [&str; 7] =
    ["general-purpose", "Explore", "Plan", "claude", "claude-code-guide", "statusline-setup", "fork"];
/// Enough of the CLI's tools to catch a slip of the hand. Other names pass, since versions differ.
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

fn require(holds: bool, path: &[&str], message: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err((path.iter().map(|&part| part.to_owned()).collect(), message())) }
}

fn at_most<T: PartialOrd + std::fmt::Display>(value: T, limit: T, path: &[&str], what: &str) -> Checked {
    require(value <= limit, path, || format!("{value} {what} is past the limit of {limit}"))
}

fn scale(value: f64, path: &[&str]) -> Checked {
    require((1.0 / MAX_SCALE..=MAX_SCALE).contains(&value), path, || {
        format!("a scale must be from {} to {MAX_SCALE}", 1.0 / MAX_SCALE)
    })
}

/// Whether a variable carries a credential, or could send the client's calls around the gateway.
pub fn is_reserved_variable(name: &str) -> bool {
    let exact =
        ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_UNIX_SOCKET", "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"];
    let providers = ["BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "GATEWAY"];
    exact.contains(&name)
        || name.starts_with("CLAUDE_CODE_OAUTH_")
        || name.starts_with("ANTHROPIC_") && name.ends_with("BASE_URL")
        || name.strip_prefix("CLAUDE_CODE_USE_").is_some_and(|provider| providers.contains(&provider))
}

pub(super) fn check(variant: &Variant, variant_names: &[&str]) -> Checked {
    let settings = &variant.settings;
    task(settings)?;
    places(variant)?;
    servers(settings)?;
    tool_lists(settings)?;
    for name in settings.env.keys().chain(&settings.pass_env) {
        let key = if settings.env.contains_key(name) { "env" } else { "pass_env" };
        require(!is_reserved_variable(name), &[key, name], || {
            format!("agentfare sets {name} itself, so that every call goes through its gateway: see --upstream")
        })?;
    }
    scale(settings.latency.first_token_scale.unwrap_or(1.0), &["latency", "first_token_scale"])?;
    scale(settings.latency.output_speed_scale.unwrap_or(1.0), &["latency", "output_speed_scale"])?;
    require(settings.max_budget_usd.is_none_or(|cap| cap > 0.0), &["max_budget_usd"], || {
        "the cap must be above 0".to_owned()
    })?;
    require(settings.tolerance.is_none_or(|share| (0.0..=1.0).contains(&share)), &["tolerance"], || {
        "the tolerance is a fraction from 0 to 1: write 0.1 for 10%".to_owned()
    })?;
    for name in settings.expect.ratio_to.keys() {
        let known = || variant_names.iter().copied();
        require(known().any(|other| other == name), &["expect", "ratio_to", name], || {
            unknown("variant", name, known())
        })?;
    }
    for name in settings.expect.agents.keys().filter(|name| *name != "lead") {
        // `clerk#2` is the second agent of the type `clerk`.
        let agent_type = name.rsplit_once('#').map_or(name.as_str(), |(agent_type, _)| agent_type);
        agent(variant, agent_type, &["expect", "agents", name])?;
    }
    settings.script.as_ref().map_or(Ok(()), |found| script(variant, found))
}

fn task(settings: &Settings) -> Checked {
    require(settings.variants.is_empty(), &["variants"], || {
        "a variant has no variants of its own: use `extends`".to_owned()
    })?;
    let ways = [settings.prompt.is_some(), !settings.prompts.is_empty(), settings.command.is_some()];
    let key = if settings.command.is_some() { "command" } else { "prompts" };
    require(ways.iter().filter(|given| **given).count() == 1, &[key], || {
        "give the task in exactly one of `prompt`, `prompts` and `command`".to_owned()
    })?;
    let key = if settings.prompt.is_some() { "prompt" } else { "prompts" };
    require(settings.written_prompts().all(|(text, _)| !text.trim().is_empty()), &[key], || {
        "a prompt cannot be empty".to_owned()
    })?;
    for (key, command) in [("command", &settings.command), ("setup", &settings.setup)] {
        require(command.as_ref().is_none_or(|line| !line.arguments().is_empty()), &[key], || {
            "the command is empty".to_owned()
        })?;
    }
    at_most(settings.later_turns, MAX_TURNS, &["later_turns"], "turns")?;
    at_most(settings.history_tokens, MAX_TOKENS, &["history_tokens"], "tokens")
}

fn places(variant: &Variant) -> Checked {
    let settings = &variant.settings;
    let folder = |path: &Path, key: &str| {
        require(variant.folder.join(path).is_dir(), &[key], || {
            format!("there is no folder `{}` beside the scenario", path.display())
        })
    };
    if let Some(Workspace::Folder(path) | Workspace::Git { git: Some(path), .. }) = &settings.workspace {
        folder(path, "workspace")?;
    }
    settings.plugins.iter().try_for_each(|path| folder(path, "plugins"))?;
    settings.files.keys().try_for_each(|path| {
        require(is_inside(path), &["files", &path.to_string_lossy()], || {
            "the path must stay inside the working folder".to_owned()
        })
    })
}

fn servers(settings: &Settings) -> Checked {
    for (name, server) in &settings.mcp {
        let kinds = [!server.tools.is_empty(), server.command.is_some(), server.url.is_some()];
        require(kinds.iter().filter(|given| **given).count() == 1, &["mcp", name], || {
            "a server needs exactly one of `fixtures` (or `tools`), `command` and `url`".to_owned()
        })?;
        let plain =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        let rule = || "the API allows only letters, digits, `_` and `-` in a tool's name".to_owned();
        require(plain(name), &["mcp", name], rule)?;
        for (tool, fixture) in &server.tools {
            require(plain(tool), &["mcp", name, "tools", tool], rule)?;
            at_most(fixture.result_tokens.unwrap_or(0), MAX_TOKENS, &["mcp", name, "tools", tool], "tokens")?;
        }
    }
    for (name, agent) in &settings.agents {
        for server in agent.mcp_servers.iter().flatten() {
            let known = settings.mcp.keys().map(String::as_str);
            require(settings.mcp.contains_key(server), &["agents", name, "mcp_servers"], || {
                unknown("server", server, known)
            })?;
        }
    }
    Ok(())
}

fn tool_lists(settings: &Settings) -> Checked {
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
    // A misspelt name would make `not_called` and `not_offered` pass for ever.
    settings.expect.agents.iter().try_for_each(|(name, expect)| {
        let lists = [
            ("offered", &expect.offered),
            ("not_offered", &expect.not_offered),
            ("called", &expect.called),
            ("not_called", &expect.not_called),
            ("refused", &expect.refused),
        ];
        lists.into_iter().try_for_each(|(key, names)| list(names, &["expect", "agents", name, key]))
    })
}

/// What is wrong with a tool's name, where that can be told without the CLI.
fn wrong_tool(settings: &Settings, name: &str) -> Option<String> {
    let near = |given: &str, known: &str| {
        given != known && strsim::damerau_levenshtein(&given.to_lowercase(), &known.to_lowercase()) <= 1
    };
    let Some(rest) = name.strip_prefix("mcp__") else {
        let slip = !COMMON_TOOLS.contains(&name) && COMMON_TOOLS.iter().any(|known| near(name, known));
        return slip.then(|| unknown("tool", name, COMMON_TOOLS));
    };
    let (server, tool) = rest.split_once("__").unwrap_or((rest, "*"));
    let is_wrong = match settings.mcp.get(server) {
        Some(found) => !found.is_real() && tool != "*" && !found.tools.contains_key(tool),
        // Plugins and `.mcp.json` bring servers of their own.
        None => settings.fixture(name).is_none() && settings.mcp.keys().any(|known| near(server, known)),
    };
    is_wrong.then(|| {
        let fixtures: Vec<_> = settings.fixtures().map(|(name, ..)| name).collect();
        unknown("tool", name, fixtures.iter().map(String::as_str))
    })
}

fn agent(variant: &Variant, name: &str, path: &[&str]) -> Checked {
    let settings = &variant.settings;
    let known = || settings.agents.keys().map(String::as_str).chain(BUILT_IN_AGENTS);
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
        unknown("agent", name, known().chain(["lead"]))
    })
}

fn script(variant: &Variant, script: &Script) -> Checked {
    let settings = &variant.settings;
    let items = script.item_total();
    let key = if script.item_count.is_some() { "item_count" } else { "items" };
    require(items > 0, &["script", key], || "the script needs at least one item".to_owned())?;
    at_most(items, MAX_ITEMS, &["script", key], "items")?;
    at_most(script.step_count.unwrap_or(0), MAX_TURNS, &["script", "step_count"], "steps")?;
    at_most(script.delegation_depth, MAX_DEPTH, &["script", "delegation_depth"], "levels")?;
    scale(script.size_scale, &["script", "size_scale"])?;
    let answer = script.answer_tokens.saturating_mul(items as u32);
    let sizes = [script.brief_tokens, script.report_tokens, script.waiting_tokens, script.reply_tokens, answer];
    at_most(sizes.into_iter().max().unwrap_or(0), MAX_TOKENS, &["script"], "tokens in one response")?;
    let prompts = settings.written_prompts().count().max(1);
    require(script.turn.get() as usize <= prompts, &["script", "turn"], || {
        format!("there are only {prompts} prompts")
    })?;
    agent(variant, &script.delegate_to, &["script", "delegate_to"])?;

    for (key, steps) in [("before", &script.before), ("steps", &script.steps)] {
        for (index, found) in steps.iter().enumerate() {
            step(settings, found, &["script", key, &index.to_string()])?;
        }
    }
    let calls = script.rounds().take(MAX_TOOL_CALLS + 1).map(|(_, repeats)| repeats.size_hint().0).sum::<usize>();
    at_most(calls * items, MAX_TOOL_CALLS, &["script", "steps"], "tool calls")?;
    let written = |step: &Step| u64::from(step.file_tokens.unwrap_or(0)) * u64::from(step.repeat.map_or(1, Into::into));
    at_most(
        script.all_steps().map(written).sum::<u64>() * items as u64,
        MAX_FILE_TOKENS,
        &["script", "steps"],
        "tokens of files",
    )
}

fn step(settings: &Settings, step: &Step, path: &[&str]) -> Checked {
    if let Some(message) = wrong_tool(settings, &step.tool) {
        require(false, &[path, &["tool"]].concat(), || message)?;
    }
    at_most(step.repeat.map_or(1, Into::into), MAX_TURNS, path, "repeats")?;
    at_most(step.file_tokens.unwrap_or(0), MAX_TOKENS, path, "tokens")?;
    require(
        step.file_tokens.is_none() || step.input.get("file_path").is_some_and(|path| path.is_string()),
        path,
        || "`file_tokens` needs a `file_path` in the step's input".to_owned(),
    )
}

//! Checks for the mistakes that a scenario's types cannot rule out: wrong names, missing files and sizes out of range.

mod expect;
mod models;
mod names;
mod script;

use std::path::Path;

use super::tree::unknown;
use super::{Settings, Variant, Workspace, is_inside, is_reserved_variable};

/// The key path of the mistake, and what is wrong.
type Validated = Result<(), (Vec<String>, String)>;

const MAX_TURNS: u32 = 10_000;
const MAX_TOKENS: u32 = 2_000_000;
const MAX_SCALE: f64 = 100.0;

fn require(holds: bool, path: &[&str], message: impl FnOnce() -> String) -> Validated {
    if holds { Ok(()) } else { Err((path.iter().map(|&part| part.to_owned()).collect(), message())) }
}

fn at_most<T: PartialOrd + std::fmt::Display>(value: T, limit: T, path: &[&str], what: &str) -> Validated {
    require(value <= limit, path, || format!("{value} {what} is past the limit of {limit}"))
}

fn scale(value: f64, path: &[&str]) -> Validated {
    require((1.0 / MAX_SCALE..=MAX_SCALE).contains(&value), path, || {
        format!("a scale must be from {} to {MAX_SCALE}", 1.0 / MAX_SCALE)
    })
}

pub(super) fn check(variant: &Variant, all: &[Variant]) -> Validated {
    let settings = &variant.settings;
    task(settings)?;
    places(variant)?;
    servers(settings)?;
    names::tool_lists(settings)?;
    names::hook_events(settings)?;
    expect::tool_rules(variant, all)?;
    models::check(variant, all)?;
    for name in settings.env.keys().chain(&settings.pass_env) {
        let key = if settings.env.contains_key(name) { "env" } else { "pass_env" };
        require(!is_reserved_variable(name), &[key, name], || {
            format!("agentfare sets {name} itself, so that every call goes through its gateway: see --upstream")
        })?;
    }
    scale(settings.latency.first_token_scale.unwrap_or(1.0), &["latency", "first_token_scale"])?;
    scale(settings.latency.cold_start_scale.unwrap_or(1.0), &["latency", "cold_start_scale"])?;
    scale(settings.latency.output_speed_scale.unwrap_or(1.0), &["latency", "output_speed_scale"])?;
    require(settings.max_budget_usd.is_none_or(|cap| cap > 0.0), &["max_budget_usd"], || {
        "the cap must be above 0".to_owned()
    })?;
    require(settings.tolerance.is_none_or(|share| (0.0..=1.0).contains(&share)), &["tolerance"], || {
        "the tolerance is a fraction from 0 to 1: write 0.1 for 10%".to_owned()
    })?;
    for name in settings.expect.ratio_to.keys() {
        let known = || all.iter().map(|variant| variant.name.as_str());
        require(known().any(|other| other == name), &["expect", "ratio_to", name], || {
            unknown("variant", name, known())
        })?;
    }
    for name in settings.expect.agents.keys().filter(|name| *name != "lead") {
        // `clerk#2` is the second agent of the type `clerk`.
        let agent_type = name.rsplit_once('#').map_or(name.as_str(), |(agent_type, _)| agent_type);
        names::agent(variant, agent_type, &["expect", "agents", name])?;
    }
    settings.script.as_ref().map_or(Ok(()), |found| script::check(variant, found))
}

fn task(settings: &Settings) -> Validated {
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

fn places(variant: &Variant) -> Validated {
    let settings = &variant.settings;
    let folder = |path: &Path, key: &str| {
        require(variant.folder.join(path).is_dir(), &[key], || {
            format!("there is no folder `{}` beside the scenario", path.display())
        })
    };
    if let Some(Workspace::Folder(path) | Workspace::Git { git: Some(path), .. }) = &settings.workspace {
        folder(path, "workspace")?;
    }
    for path in &settings.plugins {
        folder(path, "plugins")?;
    }
    for path in settings.files.keys() {
        require(is_inside(path), &["files", &path.to_string_lossy()], || {
            "the path must stay inside the working folder".to_owned()
        })?;
    }
    Ok(())
}

fn servers(settings: &Settings) -> Validated {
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

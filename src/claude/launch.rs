//! How a variant becomes the CLI's arguments, environment and `initialize` request, as the SDK would make them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::connection::Connection;
use crate::api::{AGENT_TOOL, unquoted};
use crate::scenario::{
    Server, Settings, Skills, Start, Subagents, Variables, Variant, is_model_variable, without_nulls,
};

/// Everything that a variant changes about a CLI, whether agentfare starts it or a user's program does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    pub arguments: Vec<String>,
    /// For the client, whether that is the CLI or a user's program.
    pub environment: Variables,
    /// Further variables for the CLI only. They include the variant's own, which override those of a settings file.
    pub cli_environment: Variables,
    /// The value of `--settings`, which overrides the settings of the user and the project.
    pub settings: Value,
    /// Fields for the `initialize` request.
    pub initialize: Map<String, Value>,
}

/// A setting as the CLI spells it.
fn cli_spelling(setting: &impl Serialize) -> String {
    unquoted(json!(setting))
}

impl Launch {
    /// Builds the launch from only what the variant sets, so that a user's program keeps its own choice for the rest.
    /// Long texts go in files in `scratch`, since an argument's size is limited.
    pub fn of(variant: &Variant, gateway: &Connection, scratch: &Path) -> Result<Self> {
        let settings = &variant.settings;
        let file = |name: &str, text: &str| -> Result<String> {
            let path: PathBuf = scratch.join(name);
            std::fs::write(&path, text)?;
            Ok(path.to_string_lossy().into_owned())
        };
        let servers: Map<_, _> =
            settings.mcp.iter().map(|(name, server)| (name.clone(), server_config(name, server, gateway))).collect();
        let mut for_lead = servers.clone();
        for_lead.retain(|name, _| !settings.mcp[name].agents_only);

        let list = |names: Vec<String>| Some(names.join(",")).filter(|list| !list.is_empty());
        let mut denied = settings.disallowed_tools.clone();
        if settings.subagents == Some(Subagents::None) {
            denied.extend([AGENT_TOOL, "Workflow"].map(str::to_owned));
        }
        let flags = [
            ("model", settings.model.clone()),
            (
                "system-prompt-file",
                settings.system_prompt.as_ref().map(|text| file("system-prompt.txt", text)).transpose()?,
            ),
            (
                "append-system-prompt-file",
                settings.append_system_prompt.as_ref().map(|text| file("appended.txt", text)).transpose()?,
            ),
            ("tools", settings.tools.as_ref().map(|tools| tools.join(","))),
            ("allowedTools", list(allowed_tools(settings))),
            ("disallowedTools", list(denied)),
            ("permission-mode", settings.permission_mode.as_ref().map(cli_spelling)),
            ("effort", settings.effort.as_ref().map(cli_spelling)),
            ("max-turns", settings.max_turns.as_ref().map(cli_spelling)),
            ("max-budget-usd", settings.max_budget_usd.as_ref().map(f64::to_string)),
            (
                "setting-sources",
                settings
                    .setting_sources
                    .as_ref()
                    .map(|sources| sources.iter().map(cli_spelling).collect::<Vec<_>>().join(",")),
            ),
            (
                "mcp-config",
                (!for_lead.is_empty())
                    .then(|| file("mcp.json", &json!({"mcpServers": for_lead}).to_string()))
                    .transpose()?,
            ),
        ];
        let plugins = settings
            .plugins
            .iter()
            .map(|path| ("plugin-dir", Some(variant.folder.join(path).to_string_lossy().into_owned())));
        let flags = flags.into_iter().chain(plugins).filter_map(|(name, value)| Some(format!("--{name}={}", value?)));

        let mut environment = gateway.environment.clone();
        let switches = switches(settings);
        let mut pinned = switches.clone();
        pinned.extend(["NO_PROXY", "no_proxy"].map(|name| (name.to_owned(), environment[name].clone())));
        environment.extend(switches);
        let mut cli_environment = gateway.cli_environment.clone();
        let is_ours_to_set = |name: &String| is_model_variable(name) || gateway.cli_environment.contains_key(name);
        cli_environment.extend(settings.variables().into_iter().filter(|(name, _)| is_ours_to_set(name)));
        Ok(Self {
            arguments: flags.chain(settings.args.iter().cloned()).collect(),
            environment,
            cli_environment,
            settings: without_nulls(&json!({
                "env": pinned,
                "hooks": settings.hooks,
                "promptCacheTtl": settings.prompt_cache_ttl,
                "subagentPromptCacheTtl": settings.subagent_prompt_cache_ttl,
            })),
            initialize: initialize(settings, &servers),
        })
    }
}

/// The CLI's switches for a strategy. The variant's own `env` wins over them.
fn switches(settings: &Settings) -> Variables {
    let on = |wanted: bool| wanted.then(|| "1".to_owned());
    let switches = [
        ("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS", on(true)),
        ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", on(settings.subagents == Some(Subagents::Foreground))),
        ("CLAUDE_CODE_FORK_SUBAGENT", on(settings.start == Start::Fork)),
        ("CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS", settings.max_concurrent.as_ref().map(cli_spelling)),
        ("CLAUDE_CODE_MAX_SUBAGENT_SPAWN_DEPTH", settings.max_depth.as_ref().map(cli_spelling)),
    ];
    let set = switches.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    set.filter(|(name, _)| !settings.env.contains_key(name)).collect()
}

fn allowed_tools(settings: &Settings) -> Vec<String> {
    let skills = match &settings.skills {
        Some(Skills::All) => vec!["Skill".to_owned()],
        Some(Skills::Named(names)) => names.iter().map(|name| format!("Skill({name})")).collect(),
        None => Vec::new(),
    };
    [settings.allowed_tools.clone(), skills].concat()
}

fn server_config(name: &str, server: &Server, gateway: &Connection) -> Value {
    match (&server.command, &server.url) {
        (Some(command), _) => json!({"type": "stdio", "command": command, "args": server.args, "env": server.env}),
        (_, Some(url)) => json!({"type": "http", "url": url, "headers": server.headers}),
        _ => {
            json!({"type": "http", "url": format!("{}/mcp/{name}", gateway.url), "headers": {"x-api-key": gateway.secret}})
        }
    }
}

fn initialize(settings: &Settings, servers: &Map<String, Value>) -> Map<String, Value> {
    let agents = settings.agents.iter().map(|(name, agent)| {
        let mut definition = without_nulls(agent);
        if let Some(names) = &agent.mcp_servers {
            let server =
                |name: &String| if settings.mcp[name].agents_only { json!({name: servers[name]}) } else { json!(name) };
            definition["mcpServers"] = names.iter().map(server).collect();
        }
        (name.clone(), definition)
    });
    let mut fields = Map::new();
    if !settings.agents.is_empty() {
        fields.insert("agents".to_owned(), agents.collect());
    }
    if let Some(Skills::Named(names)) = &settings.skills {
        fields.insert("skills".to_owned(), json!(names));
    }
    fields
}

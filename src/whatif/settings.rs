//! The settings under which a segment runs. They offer only the tools that it used, so that no set-up is larger than
//! the real one, and stated sizes make up the rest.

use std::collections::BTreeSet;

use compact_str::{CompactString, format_compact};
use indexmap::IndexMap;

use super::segment::{Action, Segment, Step, Subagent, visit_actions};
use crate::api::AGENT_TOOL;
use crate::scenario::{AgentDefinition, Fixture, Latency, STAND_IN_TOOLS, Server, Settings, Start, Subagents};
use crate::tokens::context_window;

/// The fixture server that stands for every tool without a stand-in.
const SERVER: &str = "logged";
/// The API limits a tool's name to 64 characters, with its prefix.
const LONGEST_NAME: usize = 48;
/// Calls that seem faster or slower than this were not timed, as in the logs of a `mock` run.
const PLAUSIBLE_SLOWNESS: std::ops::RangeInclusive<f64> = 0.3..=5.0;

/// `name` with only the characters that the name of a tool or an agent can have.
fn safe_name(name: &str) -> CompactString {
    let safe = |letter: char| if letter.is_ascii_alphanumeric() || letter == '_' { letter } else { '-' };
    name.chars().take(LONGEST_NAME).map(safe).collect()
}

fn fixture_name(tool: &str) -> CompactString {
    safe_name(&tool.trim_start_matches("mcp__").replace("__", "-"))
}

/// The one tool that stands for a step's calls.
pub fn tool_of(step: &Step) -> CompactString {
    match step.tools.first().map_or("Bash", |tool| tool.name.as_str()) {
        name if STAND_IN_TOOLS.contains(&name) => name.into(),
        name => format_compact!("mcp__{SERVER}__{}", fixture_name(name)),
    }
}

/// The names of the agent definitions: one for each type on each model.
#[derive(Debug, Default)]
pub struct Definitions(IndexMap<(CompactString, CompactString), String>);

impl Definitions {
    pub fn of(segment: &Segment) -> Self {
        let mut names: IndexMap<_, String> = IndexMap::new();
        for subagent in segment.subagents() {
            let key = (subagent.agent_type.clone(), subagent.model.clone());
            if !names.contains_key(&key) {
                let mut name = safe_name(&subagent.agent_type).into_string();
                while name.is_empty() || names.values().any(|taken| *taken == name) {
                    name += &format!("-{}", names.len() + 1);
                }
                names.insert(key, name);
            }
        }
        Self(names)
    }

    pub fn name(&self, subagent: &Subagent) -> &str {
        &self.0[&(subagent.agent_type.clone(), subagent.model.clone())]
    }

    /// The agent type that the definition `name` stands for.
    pub fn agent_type(&self, name: &str) -> Option<&CompactString> {
        self.0.iter().find(|(_, own)| *own == name).map(|((agent_type, _), _)| agent_type)
    }
}

fn tools_in(actions: &[Action]) -> impl Iterator<Item = CompactString> {
    actions.iter().filter_map(|action| match action {
        Action::Step(step) => Some(tool_of(step)),
        Action::Spawn(..) => Some(AGENT_TOOL.into()),
        Action::Wait => None,
    })
}

/// The factor by which the modelled calls are slowed, to take as long as the real ones.
pub fn applied_slowness(segment: &Segment) -> f64 {
    if PLAUSIBLE_SLOWNESS.contains(&segment.slowness) { segment.slowness } else { 1.0 }
}

pub fn settings(segment: &Segment, definitions: &Definitions) -> Settings {
    let subagents = segment.subagents();
    let mut tools = BTreeSet::new();
    for turn in &segment.turns {
        tools.extend(tools_in(&turn.actions));
    }
    let mut by_definition: IndexMap<&str, (&str, BTreeSet<CompactString>)> = IndexMap::new();
    for subagent in &subagents {
        let (_, own) = by_definition.entry(definitions.name(subagent)).or_insert((&subagent.model, BTreeSet::new()));
        // A subagent that is refused a spawn does the work itself.
        visit_actions(&subagent.actions, &mut |action| own.extend(tools_in(std::slice::from_ref(action))));
    }
    tools.extend(by_definition.values().flat_map(|(_, own)| own.iter().cloned()));
    let prefix = format!("mcp__{SERVER}__");
    let fixture =
        Fixture { description: "Stands for a tool.".to_owned(), result: Some("Done.".into()), ..Fixture::default() };
    let fixtures: IndexMap<_, _> =
        tools.iter().filter_map(|tool| Some((tool.strip_prefix(&prefix)?.to_owned(), fixture.clone()))).collect();
    let built_in: Vec<String> =
        tools.iter().filter(|tool| !tool.starts_with(&prefix)).map(|tool| tool.to_string()).collect();
    let server = (!fixtures.is_empty()).then(|| (SERVER.to_owned(), Server { tools: fixtures, ..Server::default() }));
    let is_long = segment.peak_context > context_window(&segment.model, false);
    let slowness = applied_slowness(segment);
    Settings {
        model: Some(format!("{}{}", segment.model, if is_long { "[1m]" } else { "" })),
        system_prompt: Some("Do the work.".to_owned()),
        allowed_tools: tools.iter().map(|tool| tool.to_string()).collect(),
        tools: Some(built_in),
        mcp: server.into_iter().collect(),
        agents: by_definition
            .iter()
            .map(|(name, (model, tools))| (name.to_string(), definition(name, model, tools)))
            .collect(),
        subagents: match &subagents[..] {
            [] => None,
            all if all.iter().any(|subagent| subagent.background) => Some(Subagents::Background),
            _ => Some(Subagents::Foreground),
        },
        start: if subagents.iter().any(|subagent| subagent.forks) { Start::Fork } else { Start::Fresh },
        max_concurrent: segment.cap,
        prompt_cache_ttl: segment.lead_ttl,
        subagent_prompt_cache_ttl: segment.subagent_ttl,
        latency: Latency {
            tool_ms: Some(0),
            startup_ms: Some(0),
            first_token_scale: Some((slowness * 100.0).round() / 100.0),
            output_speed_scale: Some((100.0 / slowness).round() / 100.0),
            ..Latency::default()
        },
        ..Settings::default()
    }
}

fn definition(name: &str, model: &str, tools: &BTreeSet<CompactString>) -> AgentDefinition {
    AgentDefinition {
        description: "Does one item.".to_owned(),
        // Each type has a prompt of its own, and so an entry of its own in the cache.
        prompt: format!("Work as {name}."),
        tools: Some(tools.iter().map(|tool| tool.to_string()).collect()),
        model: Some(model.to_owned()),
        disallowed_tools: None,
        skills: None,
        mcp_servers: None,
        permission_mode: None,
        max_turns: None,
        background: None,
        effort: None,
    }
}

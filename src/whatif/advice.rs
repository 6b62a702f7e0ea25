//! The changes that are worth making, each with where and how to make it.

use std::collections::BTreeMap;

use super::change::{Basis, CUSTOM, Change};
use super::conversation::{Conversation, Effect};
use super::difference::{CostVerdict, Estimate};
use super::reading::READER;
use crate::api::GENERAL_PURPOSE;
use crate::scenario::{CacheTtl, Start, Subagents};

const MOST: usize = 5;
const BUILT_IN_TYPES: [&str; 4] = [GENERAL_PURPOSE, "Bash", "Explore", "Plan"];
/// A smaller share of the whole cost is not worth a change.
const LEAST_SHARE: f64 = 0.005;

#[derive(Clone, Debug)]
pub struct Advice {
    pub variant: &'static str,
    pub basis: Basis,
    pub scope: Scope,
    /// The difference in dollars, which is below zero.
    pub cost_usd: Estimate,
    /// The file to change, and the line to put there.
    pub file: String,
    pub setting: String,
}

#[derive(Clone, Debug)]
pub enum Scope {
    AgentType(String),
    /// Those in which it saves, from the largest saving on. `None` stands for logs that name no project.
    Projects(Vec<Option<String>>),
}

/// Those that keep the same calls come first, and then the larger savings.
pub fn advice(conversations: &[Conversation], variants: &[(&'static str, Change)], whole_usd: f64) -> Vec<Advice> {
    let mut all = Vec::new();
    for (place, (variant, change)) in variants.iter().enumerate().filter(|(_, (name, _))| *name != CUSTOM) {
        let mut parts: BTreeMap<Option<&str>, Estimate> = BTreeMap::new();
        for conversation in conversations {
            let Effect::Changed(difference) = &conversation.effects[place] else { continue };
            if change.subagent_model.is_some() {
                for (agent_type, part) in &difference.by_type {
                    *parts.entry(Some(agent_type)).or_default() += *part;
                }
            } else {
                *parts.entry(conversation.trial.project.as_deref()).or_default() += difference.cost_usd;
            }
        }
        let mut savings: Vec<_> =
            parts.into_iter().filter(|(_, part)| part.verdict() == CostVerdict::Cheaper).collect();
        savings.sort_by(|(_, one), (_, other)| one.likely.total_cmp(&other.likely));
        let advise = |scope, cost_usd, (file, setting)| Advice {
            variant,
            basis: change.basis(),
            scope,
            cost_usd,
            file,
            setting,
        };
        if let Some(model) = &change.subagent_model {
            for (agent_type, part) in savings.into_iter().filter_map(|(name, part)| Some((name?, part))) {
                let line = (agent_file(agent_type), format!("model: {model}"));
                all.push(advise(Scope::AgentType(agent_type.to_owned()), part, line));
            }
        } else if !savings.is_empty() {
            let mut sum = Estimate::default();
            for (_, part) in &savings {
                sum += *part;
            }
            let projects = savings.iter().map(|(name, _)| name.map(str::to_owned)).collect();
            all.push(advise(Scope::Projects(projects), sum, project_setting(change)));
        }
    }
    all.retain(|advice| -advice.cost_usd.likely >= whole_usd * LEAST_SHARE);
    let is_unsure = |advice: &Advice| advice.basis != Basis::SameCalls;
    all.sort_by(|one, other| {
        is_unsure(one).cmp(&is_unsure(other)).then(one.cost_usd.likely.total_cmp(&other.cost_usd.likely))
    });
    // An agent has one model, so only the best is advised.
    let mut types = std::collections::BTreeSet::new();
    all.retain(|advice| if let Scope::AgentType(name) = &advice.scope { types.insert(name.clone()) } else { true });
    all.truncate(MOST);
    all
}

/// Where an agent type's front matter is.
fn agent_file(agent_type: &str) -> String {
    match agent_type.split_once(':') {
        Some((plugin, name)) => format!("the front matter of agents/{name}.md in the plugin {plugin}"),
        None if BUILT_IN_TYPES.contains(&agent_type) => {
            format!("the front matter of a new .claude/agents/{agent_type}.md, which replaces the built-in agent")
        }
        None => format!("the front matter of .claude/agents/{agent_type}.md"),
    }
}

/// The file of a project, and the line in it, that makes a named change.
fn project_setting(change: &Change) -> (String, String) {
    let variable = |name: &str, value: &str| format!(r#""env": {{"CLAUDE_CODE_{name}": "{value}"}}"#);
    let lifetime = |key: &str, ttl| format!(r#""{key}": "{}""#, if ttl == CacheTtl::OneHour { "1h" } else { "5m" });
    let setting = match change {
        Change { delegates_reading: true, .. } => {
            let line = format!("Give long reading and searching to the {READER} subagent.");
            return ("CLAUDE.md".to_owned(), line);
        }
        Change { subagents: Some(Subagents::Background), .. } => {
            return ("CLAUDE.md".to_owned(), "Run subagents in the background.".to_owned());
        }
        Change { subagents: Some(Subagents::None), .. } => r#""permissions": {"deny": ["Agent"]}"#.to_owned(),
        Change { subagents: Some(Subagents::Foreground), .. } => variable("DISABLE_BACKGROUND_TASKS", "1"),
        Change { max_concurrent: Some(cap), .. } => variable("MAX_CONCURRENT_SUBAGENTS", &cap.to_string()),
        Change { start: Some(start), .. } => variable("FORK_SUBAGENT", if *start == Start::Fork { "1" } else { "0" }),
        Change { lead_ttl, subagent_ttl, .. } => {
            let lead = lead_ttl.map(|ttl| lifetime("promptCacheTtl", ttl));
            let subagents = subagent_ttl.map(|ttl| lifetime("subagentPromptCacheTtl", ttl));
            Vec::from_iter(lead.into_iter().chain(subagents)).join(", ")
        }
    };
    (".claude/settings.json".to_owned(), setting)
}

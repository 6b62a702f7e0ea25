//! Adding agents to a trial under unique names.

use compact_str::{CompactString, format_compact};
use rustc_hash::FxHashMap;

use super::{Agent, Role, Trial};

/// A spawn that a model has asked for.
#[derive(Clone, Debug, Default)]
pub struct Spawn {
    pub id: CompactString,
    pub parent: usize,
    pub agent_type: CompactString,
    pub description: CompactString,
}

/// Adds agents to a trial under unique names.
#[derive(Debug, Default)]
pub struct AgentNames {
    counts: FxHashMap<CompactString, u32>,
}

impl AgentNames {
    pub fn add(&mut self, trial: &mut Trial, agent: Agent) -> usize {
        let count = self.counts.entry(agent.agent_type.clone()).or_default();
        *count += 1;
        let name = match *count {
            1 if !agent.role.is_subagent() => agent.agent_type.clone(),
            count => format_compact!("{}#{count}", agent.agent_type),
        };
        trial.agents.push(Agent { name, ..agent });
        trial.agents.len() - 1
    }

    pub fn add_root(&mut self, trial: &mut Trial, role: Role, started_ms: u64) -> usize {
        let agent_type = if role == Role::Side { "side" } else { "lead" }.into();
        self.add(trial, Agent { role, agent_type, started_ms: Some(started_ms), ..Agent::default() })
    }

    pub fn add_subagent(&mut self, trial: &mut Trial, spawn: Spawn, started_ms: u64) -> usize {
        self.add(
            trial,
            Agent {
                role: if spawn.agent_type == "fork" { Role::Fork } else { Role::Fresh },
                agent_type: spawn.agent_type,
                description: spawn.description,
                parent: Some(spawn.parent).filter(|&parent| parent < trial.agents.len()),
                spawn: Some(spawn.id).filter(|id| !id.is_empty()),
                started_ms: Some(started_ms),
                ..Agent::default()
            },
        )
    }
}

//! Who started whom, and what each subagent cost together with those below it.

use super::spending::{Share, Split};
use crate::trial::Agent;

/// A subagent in the tree of its conversation.
pub struct SpawnNode<'a> {
    pub agent: &'a Agent,
    pub parent: Option<&'a Agent>,
    /// 1 if the lead asked for it, and more if it is nested.
    pub depth: usize,
    pub own: Share,
    /// It and all subagents below it.
    pub subtree: Share,
}

/// The subagents of one conversation, in the order of its agents.
pub fn spawn_tree<'a>(split: &Split<'a>) -> Vec<SpawnNode<'a>> {
    let agents = &split.trial.agents;
    let (mut depths, mut subtrees) = (vec![0; agents.len()], split.agents.clone());
    // A parent comes before its children.
    for (index, agent) in agents.iter().enumerate().filter(|(_, agent)| agent.role.is_subagent()) {
        depths[index] = agent.parent.map_or(0, |parent| depths[parent]) + 1;
    }
    for (index, agent) in agents.iter().enumerate().rev() {
        if let Some(parent) = agent.parent {
            let subtree = subtrees[index];
            subtrees[parent].add(&subtree);
        }
    }
    let node = |index: usize| SpawnNode {
        agent: &agents[index],
        parent: agents[index].parent.map(|parent| &agents[parent]),
        depth: depths[index],
        own: split.agents[index],
        subtree: subtrees[index],
    };
    (0..agents.len()).filter(|&index| depths[index] > 0).map(node).collect()
}

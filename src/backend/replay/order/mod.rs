//! The order in which a replay releases a recording.

mod constraints;
mod graph;
mod totals;

use std::collections::BTreeMap;

pub use graph::ReplayEvent;

use crate::trial::{Role, Trial};

/// The marks of each lead with its subagents, and of each side call. These lists do not wait for each other.
pub fn recorded_order(trial: &Trial) -> Vec<Vec<ReplayEvent>> {
    let mut lists = BTreeMap::<_, Vec<ReplayEvent>>::new();
    for (agent, mark) in constraints::graph(trial).sorted() {
        let side_call = match mark {
            ReplayEvent::Request(call)
            | ReplayEvent::Block(call, _)
            | ReplayEvent::Usage(call)
            | ReplayEvent::End(call) => Some(call).filter(|_| trial.agents[agent].role == Role::Side),
            _ => None,
        };
        lists.entry((trial.root(agent), side_call)).or_default().push(mark);
    }
    lists.into_values().collect()
}

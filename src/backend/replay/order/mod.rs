//! The order in which a replay releases a recording.
//!
//! # The problem
//!
//! Subagents race. What a lead's request contains depends on which of them had finished when the client built it, so
//! a replay that answers every request at once soon gets requests that its recording lacks. Sleeping for the recorded
//! times is slow, and still loses close races. Even the order in which the gateway saw events is not enough: the
//! client needs a moment to act on a response, and its lines come through a pipe, later than its requests.
//!
//! # The method
//!
//! Every [`ReplayEvent`] of the recording becomes a node of a graph. What the client sent and printed shows in which
//! order it really acted, and each such fact becomes an edge:
//!
//! - [`constraints`]: an agent's own events keep their order; a notification arrives between the last request without
//!   it and the request with it; a spawn under a concurrency cap finds as many subagents running as it did.
//! - [`totals`]: a call's usage comes before the first result whose running total counts it, and after the one before.
//!
//! [`graph`] sorts the nodes topologically, and keeps the recorded order wherever no edge says otherwise.
//!
//! # Example
//!
//! The gateway saw a subagent's last response end, and then the lead's request 2, which carries no notification.
//! Request 3 carries it. So the client had built request 2 before it noticed the end.
//!
//! ```text
//! recorded:  End(subagent)  Request(2)     SubagentEnd  End(2)  Request(3)
//! replayed:  Request(2)     End(subagent)  SubagentEnd  End(2)  Request(3)
//! ```
//!
//! In the recorded order, a faster client could put the notification in request 2. The edge
//! `Request(2) → End(subagent)` rules that out, and `SubagentEnd → End(2)` makes sure that it is in request 3.

mod constraints;
mod graph;
#[cfg(test)]
mod tests;
mod totals;

use std::collections::BTreeMap;

pub use graph::ReplayEvent;

use crate::trial::{Role, Trial};

/// One list of events for each lead with its subagents, and one for each side call. The lists do not wait for each
/// other.
pub fn recorded_order(trial: &Trial) -> Vec<Vec<ReplayEvent>> {
    let mut lists = BTreeMap::<_, Vec<ReplayEvent>>::new();
    for (agent, event) in constraints::graph(trial).sorted() {
        let side_call = match event {
            ReplayEvent::Request(call)
            | ReplayEvent::Block(call, _)
            | ReplayEvent::Usage(call)
            | ReplayEvent::End(call) => (trial.agents[agent].role == Role::Side).then_some(call),
            _ => None,
        };
        lists.entry((trial.root(agent), side_call)).or_default().push(event);
    }
    lists.into_values().collect()
}

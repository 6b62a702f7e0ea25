//! The order in which a replay releases a recording, and what it waits for in between.
//!
//! The gateway saw events in one order, but the client may have acted on close ones in another. The recorded order
//! is therefore kept only as far as the rules of [`super::constraints`] allow.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

/// One event of a recording, by its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReplayEvent {
    /// Awaited: the client sends this call.
    Request(usize),
    /// Released: a call's content block.
    Block(usize, usize),
    /// Released: a call's final usage, which is when the client adds it to its total.
    Usage(usize),
    /// Released: the end of a call, which is when the agent moves on.
    End(usize),
    /// Released: the answer of a fixture tool.
    Fixture(usize),
    /// Awaited: the client refuses this spawn.
    Refusal(usize),
    /// Awaited: the client prints this result message.
    Result(usize),
    /// Awaited: the client prints this notice.
    SubagentEnd(usize),
    /// Awaited: this idle lead is paused, so that notifications queue up for it.
    Pause(usize, usize),
    /// Released: the same lead. The second number, here and above, is the call that it wakes for.
    Resume(usize, usize),
    /// Released: the notification that a lead takes up without a call, giving this empty result.
    TakeUp(usize),
}

/// Why one mark goes before another. Where rules contradict each other, the weakest gives way.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reason {
    /// The conversation would otherwise differ.
    Cause,
    /// A running total would otherwise differ.
    Total,
    /// It shows that the client has taken in what was released.
    Receipt,
}

#[derive(Default)]
pub(super) struct Graph {
    places: FxHashMap<ReplayEvent, usize>,
    nodes: Vec<Node>,
}

struct Node {
    mark: ReplayEvent,
    agent: usize,
    order: u32,
    later: Vec<(usize, Reason)>,
    /// How many marks must still go before it, for each reason.
    unmet: [u32; 3],
}

impl Graph {
    /// Adds a mark of `agent`, at its place among everything that the gateway saw.
    pub fn add(&mut self, mark: ReplayEvent, agent: usize, order: u32) {
        self.places.insert(mark, self.nodes.len());
        self.nodes.push(Node { mark, agent, order, later: Vec::new(), unmet: [0; 3] });
    }

    pub fn order_of(&self, mark: ReplayEvent) -> Option<u32> {
        self.places.get(&mark).map(|&place| self.nodes[place].order)
    }

    /// Puts `first` before `then`, if both exist.
    pub fn rule(&mut self, first: ReplayEvent, then: ReplayEvent, reason: Reason) {
        if let (Some(&first), Some(&then)) = (self.places.get(&first), self.places.get(&then)) {
            self.nodes[first].later.push((then, reason));
            self.nodes[then].unmet[reason as usize] += 1;
        }
    }

    /// The marks with their agents, each as early as its recorded place and the rules allow.
    pub fn sorted(mut self) -> Vec<(usize, ReplayEvent)> {
        let rank = |node: &Node, place: usize| (node.unmet.map(|count| count > 0), node.order, place);
        let mut waiting: BTreeSet<_> = self.nodes.iter().enumerate().map(|(place, node)| rank(node, place)).collect();
        let mut sorted = Vec::new();
        while let Some((.., place)) = waiting.pop_first() {
            sorted.push((self.nodes[place].agent, self.nodes[place].mark));
            for (later, reason) in std::mem::take(&mut self.nodes[place].later) {
                let node = &mut self.nodes[later];
                if waiting.remove(&rank(node, later)) {
                    node.unmet[reason as usize] -= 1;
                    waiting.insert(rank(node, later));
                }
            }
        }
        sorted
    }
}

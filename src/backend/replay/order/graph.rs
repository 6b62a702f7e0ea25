//! The events of a recording as a dependency graph, and its topological sort.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

/// One event of a recording, by the index of its call, tool, result or notice. The replay sends a *released* event, and
/// the client produces an *awaited* one.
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
    /// Awaited: the client prints this subagent's end.
    SubagentEnd(usize),
    /// Awaited: this idle lead is paused, so that notifications queue up for it.
    Pause(usize, usize),
    /// Released: the paused lead goes on. In both, the numbers are the lead and the call that it wakes for.
    Resume(usize, usize),
    /// Released: the lead takes one notification from its queue without making a call, and so prints this empty result.
    Dequeue(usize),
}

/// Why one event goes before another, strongest first. In a cycle, the edge with the weakest reason is dropped.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reason {
    /// The conversation would otherwise differ.
    Cause,
    /// A running total would otherwise differ.
    Total,
    /// The first event only confirms that the client has processed an earlier release.
    Acknowledgement,
}

#[derive(Default)]
pub(super) struct Graph {
    indices: FxHashMap<ReplayEvent, usize>,
    nodes: Vec<Node>,
}

struct Node {
    event: ReplayEvent,
    agent: usize,
    order: u32,
    successors: Vec<(usize, Reason)>,
    /// How many of its predecessors are not sorted yet, for each [`Reason`].
    unmet: [u32; 3],
}

impl Graph {
    /// Adds an event of `agent`. `order` is its sequence number in the recording.
    pub fn add(&mut self, event: ReplayEvent, agent: usize, order: u32) {
        self.indices.insert(event, self.nodes.len());
        self.nodes.push(Node { event, agent, order, successors: Vec::new(), unmet: [0; 3] });
    }

    pub fn order_of(&self, event: ReplayEvent) -> Option<u32> {
        self.indices.get(&event).map(|&index| self.nodes[index].order)
    }

    /// Puts `first` before `then`, if both exist.
    pub fn add_edge(&mut self, first: ReplayEvent, then: ReplayEvent, reason: Reason) {
        if let (Some(&first), Some(&then)) = (self.indices.get(&first), self.indices.get(&then)) {
            self.nodes[first].successors.push((then, reason));
            self.nodes[then].unmet[reason as usize] += 1;
        }
    }

    /// The events with their agents, in topological order. Of those that are ready, the earliest recorded goes first.
    pub fn sorted(mut self) -> Vec<(usize, ReplayEvent)> {
        let rank = |node: &Node, index: usize| (node.unmet.map(|count| count > 0), node.order, index);
        let mut waiting: BTreeSet<_> = self.nodes.iter().enumerate().map(|(index, node)| rank(node, index)).collect();
        let mut sorted = Vec::new();
        while let Some((.., index)) = waiting.pop_first() {
            sorted.push((self.nodes[index].agent, self.nodes[index].event));
            for (next, reason) in std::mem::take(&mut self.nodes[index].successors) {
                let node = &mut self.nodes[next];
                if waiting.remove(&rank(node, next)) {
                    node.unmet[reason as usize] -= 1;
                    waiting.insert(rank(node, next));
                }
            }
        }
        sorted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_is_broken_at_its_weakest_edge() {
        let [early, late] = [ReplayEvent::End(0), ReplayEvent::End(1)];
        for (strong, weak) in [(Reason::Cause, Reason::Total), (Reason::Total, Reason::Acknowledgement)] {
            let mut graph = Graph::default();
            graph.add(early, 0, 1);
            graph.add(late, 0, 2);
            graph.add_edge(early, late, weak);
            graph.add_edge(late, early, strong);
            assert_eq!(graph.sorted(), [(0, late), (0, early)]);
        }
    }
}

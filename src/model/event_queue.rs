//! Events in virtual time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Orders events by virtual time, then by agent, then by insertion. Real time never affects the order.
#[derive(Debug)]
pub struct EventQueue<E> {
    now_ms: u64,
    events: Vec<E>,
    /// The time, the agent and the place in `events`, as one number, which is quick to compare.
    due: BinaryHeap<Reverse<u128>>,
}

impl<E: Copy> EventQueue<E> {
    pub fn starting_at(now_ms: u64) -> Self {
        Self { now_ms, events: Vec::new(), due: BinaryHeap::new() }
    }

    pub fn now_ms(&self) -> u64 {
        self.now_ms
    }

    pub fn add(&mut self, at_ms: u64, agent: usize, event: E) {
        self.due.push(Reverse(u128::from(at_ms) << 64 | (agent as u128) << 32 | self.events.len() as u128));
        self.events.push(event);
    }

    /// Moves the clock to the next event, and returns it with its agent.
    pub fn advance(&mut self) -> Option<(usize, E)> {
        let Reverse(due) = self.due.pop()?;
        self.now_ms = self.now_ms.max((due >> 64) as u64);
        Some(((due >> 32) as u32 as usize, self.events[due as u32 as usize]))
    }

    /// Advances the clock by `ms` without an event.
    pub fn skip(&mut self, ms: u64) {
        self.now_ms += ms;
    }
}

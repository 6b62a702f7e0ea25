//! Events in virtual time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Orders events by time, then by agent, then as they were added. Real arrival never decides.
#[derive(Debug)]
pub struct Agenda<E> {
    now_ms: u64,
    added: u64,
    events: BinaryHeap<Reverse<(u64, usize, u64, E)>>,
}

impl<E: Ord> Agenda<E> {
    pub fn starting_at(now_ms: u64) -> Self {
        Self { now_ms, added: 0, events: BinaryHeap::new() }
    }

    pub fn now_ms(&self) -> u64 {
        self.now_ms
    }

    pub fn add(&mut self, at_ms: u64, agent: usize, event: E) {
        self.added += 1;
        self.events.push(Reverse((at_ms, agent, self.added, event)));
    }

    /// Moves the clock to the next event, and returns it with its agent.
    pub fn advance(&mut self) -> Option<(usize, E)> {
        let Reverse((at_ms, agent, _, event)) = self.events.pop()?;
        self.now_ms = self.now_ms.max(at_ms);
        Some((agent, event))
    }

    /// Lets time pass in which nothing happens.
    pub fn skip(&mut self, ms: u64) {
        self.now_ms += ms;
    }
}

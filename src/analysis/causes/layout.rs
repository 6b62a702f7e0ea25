//! An agent's request as stretches of tokens, each with its cause.

use super::{ByCause, Cause};

#[derive(Debug, Default)]
pub struct Layout {
    stretches: Vec<Stretch>,
}

#[derive(Clone, Copy, Debug)]
struct Stretch {
    cause: Cause,
    end: u64,
    /// The tokens of each cause up to `end`.
    sums: ByCause<u64>,
}

impl Layout {
    pub fn len(&self) -> usize {
        self.stretches.len()
    }

    pub fn truncate(&mut self, stretches: usize) {
        self.stretches.truncate(stretches);
    }

    pub fn push(&mut self, cause: Cause, tokens: u64) {
        let start = self.tokens();
        let end = start.saturating_add(tokens);
        let mut sums = self.stretches.last().map(|last| last.sums).unwrap_or_default();
        sums[cause as usize] += end - start;
        self.stretches.push(Stretch { cause, end, sums });
    }

    pub fn tokens(&self) -> u64 {
        self.start_of(self.len())
    }

    /// How many tokens come before a stretch.
    pub fn start_of(&self, stretch: usize) -> u64 {
        self.stretches[..stretch.min(self.len())].last().map_or(0, |before| before.end)
    }

    /// The tokens of each cause between two positions.
    pub fn between(&self, from: u64, to: u64) -> ByCause<u64> {
        let (before, after) = (self.up_to(from), self.up_to(to.max(from)));
        std::array::from_fn(|cause| after[cause] - before[cause])
    }

    fn up_to(&self, position: u64) -> ByCause<u64> {
        let position = position.min(self.tokens());
        let index = self.stretches.partition_point(|stretch| stretch.end < position);
        let Some(&Stretch { cause, end, mut sums }) = self.stretches.get(index) else { return ByCause::default() };
        sums[cause as usize] -= end - position;
        sums
    }
}

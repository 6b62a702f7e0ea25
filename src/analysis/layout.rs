//! What each part of a request cost. The causes of a trial's cost and the changes between two runs both rest on it.

use std::ops::Range;

use rust_decimal::Decimal;

use crate::api::Tokens;
use crate::pricing::Rates;

/// An agent's request as segments of estimated tokens. Each belongs to a group, which is a small number.
#[derive(Debug, Default)]
pub struct Layout {
    /// The group and the end of each segment.
    segments: Vec<(usize, u64)>,
    /// Each group's own segments.
    groups: Vec<Vec<Segment>>,
}

#[derive(Clone, Copy, Debug)]
struct Segment {
    start: u64,
    tokens: u64,
    /// The tokens of the group's earlier segments.
    before: u64,
}

impl Layout {
    pub fn len(&self) -> usize {
        self.segments.len()
    }

    pub fn truncate(&mut self, segments: usize) {
        for (group, _) in self.segments.drain(segments.min(self.len())..) {
            self.groups[group].pop();
        }
    }

    pub fn push(&mut self, group: usize, tokens: u64) {
        let start = self.tokens();
        let end = start.saturating_add(tokens);
        self.groups.resize_with(self.groups.len().max(group + 1), Vec::new);
        let before = self.groups[group].last().map_or(0, |last| last.before + last.tokens);
        self.groups[group].push(Segment { start, tokens: end - start, before });
        self.segments.push((group, end));
    }

    pub fn tokens(&self) -> u64 {
        self.start_of(self.len())
    }

    /// How many tokens come before a segment.
    pub fn start_of(&self, segment: usize) -> u64 {
        self.segments[..segment.min(self.len())].last().map_or(0, |(_, end)| *end)
    }

    /// Where the tokens `billed` of a request of `prompt` real tokens lie in the estimate.
    pub fn scaled(&self, billed: Range<u64>, prompt: u64) -> Range<u64> {
        let scale = |position: u64| u128::from(position) * u128::from(self.tokens());
        (scale(billed.start) / u128::from(prompt)) as u64..scale(billed.end).div_ceil(prompt.into()) as u64
    }

    /// The tokens of a group between two positions.
    pub fn between(&self, group: usize, positions: &Range<u64>) -> u64 {
        let Some(segments) = self.groups.get(group) else { return 0 };
        let up_to = |position: u64| {
            let begun = &segments[..segments.partition_point(|segment| segment.start < position)];
            begun.last().map_or(0, |last| last.before + last.tokens.min(position - last.start))
        };
        up_to(positions.end).saturating_sub(up_to(positions.start))
    }
}

/// Where each bucket of input tokens lies in a request, and its rate. Empty ones are left out.
pub fn input_buckets(tokens: Tokens, rates: &Rates) -> impl Iterator<Item = (Range<u64>, Decimal)> + use<> {
    let [input, _, read, short, long] = *rates;
    let buckets = [
        (tokens.cache_read, read),
        (tokens.cache_write_1h, long),
        (tokens.cache_write_5m, short),
        (tokens.input, input),
    ];
    let placed = buckets.into_iter().scan(0_u64, |end, (count, rate)| {
        let start = std::mem::replace(end, end.saturating_add(count));
        Some((start..*end, rate))
    });
    placed.filter(|(positions, _)| !positions.is_empty())
}

/// Adds the cost of `tokens` to `costs`, in whole tokens and in proportion to `weights`. Rounding the running sum
/// loses none. Returns false, and adds nothing, if every weight is 0.
pub fn allocate(costs: &mut [Decimal], tokens: u64, rate: Decimal, weights: &[u64]) -> bool {
    let total: u128 = weights.iter().copied().map(u128::from).sum();
    let (mut weight_so_far, mut allocated) = (0, 0);
    for (cost, &weight) in costs.iter_mut().zip(weights).filter(|(_, weight)| **weight > 0) {
        weight_so_far += u128::from(weight);
        let due = (weight_so_far * u128::from(tokens) / total) as u64;
        *cost = cost.saturating_add(rate.saturating_mul((due - allocated).into()));
        allocated = due;
    }
    total > 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_takes_its_share_of_each_segment_that_is_left() {
        let mut layout = Layout::default();
        for (group, tokens) in [(0, 10), (2, 0), (2, 5), (0, 10), (2, 99)] {
            layout.push(group, tokens);
        }
        layout.truncate(4);
        layout.push(1, 7);
        let between = |positions| [0, 1, 2, 3].map(|group| layout.between(group, &positions));
        assert_eq!(between(0..100), [20, 7, 5, 0]);
        assert_eq!(between(8..27), [12, 2, 5, 0]);
        assert_eq!(between(11..13), [0, 0, 2, 0]);
    }

    #[test]
    fn no_token_is_lost_to_rounding() {
        let mut costs = [Decimal::ZERO; 4];
        assert!(allocate(&mut costs, 10, Decimal::TWO, &[1, 0, 1, 1]));
        assert_eq!(costs, [6, 0, 6, 8].map(Decimal::from));
        assert!(!allocate(&mut costs, 10, Decimal::TWO, &[0; 4]));
    }
}

//! What a change does to cost and time, with the range of what it may do.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use compact_str::CompactString;

/// A difference from what was run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    pub low: f64,
    pub likely: f64,
    pub high: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CostVerdict {
    Cheaper,
    Dearer,
    CannotTell,
}

impl Estimate {
    /// From the likely value and the other values that can be.
    pub fn spanning(likely: f64, others: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = others.into_iter().fold((likely, likely), |(low, high), one| (low.min(one), high.max(one)));
        Self { low, likely, high }
    }

    pub fn widened(self, margin: f64) -> Self {
        Self { low: self.low - margin, high: self.high + margin, ..self }
    }

    pub fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self { low: change(self.low), likely: change(self.likely), high: change(self.high) }
    }

    pub fn verdict(self) -> CostVerdict {
        match self {
            Self { high: ..0.0, .. } => CostVerdict::Cheaper,
            Self { low, .. } if low > 0.0 => CostVerdict::Dearer,
            _ => CostVerdict::CannotTell,
        }
    }
}

/// The ends add up as well, since one user's conversations depart from an assumption in the same direction.
impl AddAssign for Estimate {
    fn add_assign(&mut self, other: Self) {
        *self = Self { low: self.low + other.low, likely: self.likely + other.likely, high: self.high + other.high };
    }
}

#[derive(Clone, Debug, Default)]
pub struct Difference {
    pub cost_usd: Estimate,
    pub time_s: Estimate,
    pub calls: i64,
    pub subagents: i64,
    /// The part of the cost that is each agent type's, where its model changes.
    pub by_type: BTreeMap<CompactString, Estimate>,
}

impl AddAssign<&Self> for Difference {
    fn add_assign(&mut self, other: &Self) {
        self.cost_usd += other.cost_usd;
        self.time_s += other.time_s;
        self.calls += other.calls;
        self.subagents += other.subagents;
        for (agent_type, part) in &other.by_type {
            *self.by_type.entry(agent_type.clone()).or_default() += *part;
        }
    }
}

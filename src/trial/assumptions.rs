//! How a modelled run's ranking depends on the defaults that its scenario did not state.

use serde::{Deserialize, Serialize};

/// The outcome of moving each default to the ends of its range in real conversations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Assumptions {
    /// The ranking on `sim` as the scenario stands, and then each one that differs from it.
    Tested(Vec<Ranking>),
    /// Why `sim` could not model the scenario.
    Untested(String),
}

/// The order of the variants under one changed assumption.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ranking {
    /// What was changed, such as "if the size of a report is high".
    pub condition: String,
    /// The key with which a scenario states it.
    pub key: String,
    /// The variants' names, the cheapest first.
    pub by_cost: Vec<String>,
    /// The variants' names, the fastest first.
    pub by_time: Vec<String>,
}

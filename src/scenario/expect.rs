//! The `[expect]` table: what must hold of every trial.

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    pub answer_contains: Vec<String>,
    pub answer_lacks: Vec<String>,
    /// How the trial ends.
    pub ending: Option<ExpectedEnding>,
    pub cost_usd: Option<Range>,
    pub time_s: Option<Range>,
    pub api_calls: Option<Range>,
    /// Result messages.
    pub results: Option<Range>,
    /// Subagents started.
    pub subagents: Option<Range>,
    pub failed_subagents: Option<Range>,
    pub refused_spawns: Option<Range>,
    pub peak_concurrency: Option<Range>,
    pub depth: Option<Range>,
    /// The lead's context at the end, in tokens.
    pub lead_context: Option<Range>,
    /// Bounds on this variant's figures divided by those of another, by that variant's name.
    pub ratio_to: IndexMap<String, IndexMap<Figure, Range>>,
    /// What must hold of every agent of a type, or of the `lead`.
    pub agents: IndexMap<String, ExpectOfAgent>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExpectOfAgent {
    /// Tools that it is offered. Each list takes the CLI's patterns, such as `mcp__docs__*`.
    pub offered: Vec<String>,
    pub not_offered: Vec<String>,
    /// Tools that it calls, and that run.
    pub called: Vec<String>,
    /// Tools that never run for it, or calls such as `Bash(rm *)`.
    pub not_called: Vec<String>,
    /// Tools that it calls, and that the client refuses to run.
    pub refused: Vec<String>,
    /// Texts that some request of it holds.
    pub sent: Vec<String>,
    pub not_sent: Vec<String>,
    /// The model that answers it: an id, or a family such as `haiku`.
    pub model: Option<String>,
    pub background: Option<bool>,
    pub api_calls: Option<Range>,
    /// The size of its first request: what it costs before it has done any work.
    pub first_call_tokens: Option<Range>,
    /// The share of its first request that is read from the cache, from 0 to 1.
    pub first_call_cached: Option<Range>,
    /// The same for its last request.
    pub last_call_cached: Option<Range>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExpectedEnding {
    Completed,
    MaxTurns,
    MaxBudget,
    /// The last result message is an error.
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    CostUsd,
    TimeS,
    ApiCalls,
    Results,
    Subagents,
    FailedSubagents,
    RefusedSpawns,
    PeakConcurrency,
    Depth,
    LeadContext,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a number, or a table of `min` and `max`")]
pub enum Range {
    Exactly(f64),
    Between { min: f64, max: f64 },
    AtLeast { min: f64 },
    AtMost { max: f64 },
}

impl Expect {
    pub fn bounds(&self) -> impl Iterator<Item = (Figure, Range)> {
        let bounds = [
            (Figure::CostUsd, self.cost_usd),
            (Figure::TimeS, self.time_s),
            (Figure::ApiCalls, self.api_calls),
            (Figure::Results, self.results),
            (Figure::Subagents, self.subagents),
            (Figure::FailedSubagents, self.failed_subagents),
            (Figure::RefusedSpawns, self.refused_spawns),
            (Figure::PeakConcurrency, self.peak_concurrency),
            (Figure::Depth, self.depth),
            (Figure::LeadContext, self.lead_context),
        ];
        bounds.into_iter().filter_map(|(figure, range)| Some((figure, range?)))
    }
}

impl Range {
    pub fn holds(self, value: f64) -> bool {
        match self {
            Self::Exactly(exact) => value == exact,
            Self::Between { min, max } => (min..=max).contains(&value),
            Self::AtLeast { min } => value >= min,
            Self::AtMost { max } => value <= max,
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(exact) => write!(out, "{exact}"),
            Self::Between { min, max } => write!(out, "from {min} to {max}"),
            Self::AtLeast { min } => write!(out, "at least {min}"),
            Self::AtMost { max } => write!(out, "at most {max}"),
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

impl fmt::Display for ExpectedEnding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

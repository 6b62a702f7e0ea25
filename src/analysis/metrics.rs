//! The figures of one trial.

use crate::api::Tokens;
use crate::pricing::{Cost, Prices};
use crate::trial::{Call, Role, Trial};

/// The figures of one trial. `None` stands for a figure that could not be observed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Metrics {
    /// What all calls cost.
    pub cost: Cost,
    /// Without the idle gaps between prompts.
    pub time_ms: Option<u64>,
    /// The tokens of all calls.
    pub tokens: Tokens,
    /// The number of API calls.
    pub calls: usize,
    /// The number of result messages.
    pub results: Option<usize>,
    /// The number of subagents.
    pub subagents: usize,
    /// The most subagents that ran at once.
    pub peak_concurrency: Option<usize>,
    /// The deepest nesting of subagents. It is 0 without any.
    pub depth: usize,
    /// The size of the lead's last request and response, in tokens.
    pub lead_context: Option<u64>,
}

impl Metrics {
    /// Computes the figures of `trial`.
    pub fn of(trial: &Trial, prices: &Prices) -> Self {
        let subagents = || (0..trial.agents.len()).filter(|&agent| trial.agents[agent].role.is_subagent());
        let by_lead = |call: &&Call| trial.agents[call.agent].role == Role::Lead;
        let last_pass = trial.calls.iter().rev().filter(by_lead).find_map(|call| call.charges.last());
        Self {
            cost: trial.cost(prices),
            time_ms: trial.duration_ms.map(|duration| duration.saturating_sub(trial.idle_ms)),
            tokens: trial.calls.iter().map(Call::tokens).sum(),
            calls: trial.calls.iter().filter(|call| call.is_request()).count(),
            results: trial.results.as_ref().map(Vec::len),
            subagents: subagents().count(),
            peak_concurrency: peak_concurrency(trial),
            depth: subagents().map(|agent| trial.depth(agent)).max().unwrap_or(0),
            lead_context: last_pass.map(|pass| pass.tokens.prompt().saturating_add(pass.tokens.output)),
        }
    }
}

fn peak_concurrency(trial: &Trial) -> Option<usize> {
    let mut changes = Vec::new();
    for agent in trial.agents.iter().filter(|agent| agent.role.is_subagent()) {
        let started = agent.started_ms?;
        let ended = agent.ended_ms.or(trial.duration_ms)?;
        changes.extend([(started, 1), (ended.max(started.saturating_add(1)), -1)]);
    }
    // At one instant an end sorts before a start, so a subagent and its successor do not overlap.
    changes.sort_unstable();
    let running = changes.iter().scan(0_isize, |running, (_, change)| {
        *running += change;
        Some(running.unsigned_abs())
    });
    Some(running.max().unwrap_or(0))
}

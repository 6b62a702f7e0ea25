//! How much of its output a model spends on thinking.

use crate::pricing::model_version;
use crate::scenario::{Effort, Settings};
use crate::trial::{Agent, Role};

/// The share of `agent`'s output that is thinking, for a script that states none.
pub(super) fn usual_share(settings: &Settings, agent: &Agent, model: &str) -> f64 {
    let is_off = settings.env.get("MAX_THINKING_TOKENS").is_some_and(|most| most == "0");
    // In real logs, subagents on models before 5 never thought.
    let never_thinks = agent.role == Role::Fresh && model_version(model).is_some_and(|version| version < (5, 0));
    if is_off || never_thinks || agent.role == Role::Side {
        return 0.0;
    }
    let own_effort = settings.agents.get(agent.agent_type.as_str()).and_then(|definition| definition.effort);
    // These are assumed: the data has too few conversations that state an effort.
    let times = match own_effort.or(settings.effort) {
        Some(Effort::Low) => 0.3,
        Some(Effort::Medium) | None => 1.0,
        Some(Effort::High) => 1.6,
        Some(Effort::Xhigh) => 2.2,
        Some(Effort::Max) => 3.0,
    };
    let share = settings.calibrated().model(model).thinking_share.value;
    share * times / (share * times + 1.0 - share)
}

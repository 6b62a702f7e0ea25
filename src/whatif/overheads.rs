//! What `sim` adds to a context beside the stated sizes. A log's counts hold the real CLI's additions already.

use rustc_hash::FxHashMap;

use super::rerun::Rerunner;
use super::segment::{Action, Response, Segment, Step, Subagent, Turn};
use super::sizes::newer_per_own;
use crate::trial::Trial;

/// In tokens of the models from 4.7.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overheads {
    pub round: f64,
    pub subagent_round: f64,
    pub report: f64,
    pub prompt: f64,
    /// The list of agents that a subagent gets after its first round, if it may delegate.
    pub agent_list: f64,
}

pub type ModelOverheads<'a> = FxHashMap<&'a str, Overheads>;

/// The overheads of every model in `trials`.
pub fn measure<'a>(trials: &'a [Trial], rerunner: &Rerunner) -> ModelOverheads<'a> {
    let mut overheads = ModelOverheads::default();
    for call in trials.iter().flat_map(|trial| &trial.calls) {
        overheads.entry(&call.model).or_insert_with(|| Overheads::of(&call.model, rerunner));
    }
    overheads
}

impl Overheads {
    /// Measures them on a small conversation.
    fn of(model: &str, rerunner: &Rerunner) -> Self {
        const SIZE: u32 = 200;
        let response = Response { tokens: SIZE, thinking_tokens: Some(0) };
        let step = Action::Step(Step { response, result_tokens: SIZE, ..Step::default() });
        let subagent =
            Subagent { model: model.into(), actions: vec![step.clone()], report: response, ..Subagent::default() };
        let spawn = |subagent| Action::Spawn(response, vec![subagent]);
        let nesting = Subagent {
            agent_type: "nesting".into(),
            actions: vec![step.clone(), spawn(subagent.clone())],
            ..subagent.clone()
        };
        let turn = |actions| Turn { idle_ms: 0, prompt_tokens: SIZE, actions, answer: response };
        let turns = vec![turn(vec![step, spawn(subagent), Action::Wait]), turn(vec![spawn(nesting), Action::Wait])];
        let Ok(trial) = rerunner.run(&Segment { model: model.into(), turns, ..Segment::default() }, false) else {
            return Self::default();
        };
        let after_call = |agent: usize, place: usize| {
            let calls = trial.calls.iter().filter(|call| call.agent == agent);
            let [before, after] = calls.skip(place).take(2).map(|call| call.tokens()).collect::<Vec<_>>()[..] else {
                return 0.0;
            };
            (after.prompt() as f64 - (before.prompt() + before.output) as f64) * newer_per_own(model) - f64::from(SIZE)
        };
        Self {
            round: after_call(0, 0),
            subagent_round: after_call(1, 0),
            report: after_call(0, 1),
            prompt: after_call(0, 2),
            agent_list: after_call(2, 0) - after_call(1, 0),
        }
    }
}

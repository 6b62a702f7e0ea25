//! The work of a conversation as sizes and times. Sizes are in tokens of the models from 4.7, as a script's are.

use std::num::NonZeroU32;

use compact_str::CompactString;
use smallvec::SmallVec;

use crate::scenario::{CacheTtl, Setup};

/// A part of a conversation in which the lead keeps its model and its context. A compaction starts a new one.
#[derive(Clone, Debug, Default)]
pub struct Segment {
    pub model: CompactString,
    pub setup: Setup,
    pub turns: Vec<Turn>,
    pub lead_ttl: Option<CacheTtl>,
    pub subagent_ttl: Option<CacheTtl>,
    /// The concurrency cap, if a spawn was refused for it.
    pub cap: Option<NonZeroU32>,
    /// The size of what the lead says while it waits for subagents.
    pub waiting_tokens: Option<u32>,
    /// The lead's largest context, in its own model's tokens.
    pub peak_context: u64,
    /// The context at which the conversation was seen to be compacted.
    pub compacts_at: Option<u64>,
    /// Real over modelled time of the calls.
    pub slowness: f64,
    /// What the calls of the lead and of the subagents really cost, with estimates where the log has placeholders.
    pub lead_usd: f64,
    pub subagents_usd: f64,
}

/// What the lead does from one prompt to its answer.
#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub idle_ms: u64,
    pub prompt_tokens: u32,
    pub actions: Vec<Action>,
    pub answer: Response,
}

#[derive(Clone, Debug)]
pub enum Action {
    Step(Step),
    /// Subagents that were asked for at once.
    Spawn(Response, Vec<Subagent>),
    /// The agent goes on only once its subagents are back.
    Wait,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Response {
    /// Without the thinking.
    pub tokens: u32,
    /// `None` leaves it to the habits of the agent that responds.
    pub thinking_tokens: Option<u32>,
}

/// A response that calls tools, and all that comes back before the next request.
#[derive(Clone, Debug, Default)]
pub struct Step {
    pub response: Response,
    pub tools: SmallVec<ToolUse, 1>,
    pub result_tokens: u32,
    pub duration_ms: u64,
    /// The share of the cached context that its request missed, although that had not expired.
    pub cache_miss_share: f64,
    /// The part of `result_tokens` that only a subagent is sent.
    pub subagent_only_tokens: u32,
}

#[derive(Clone, Debug, Default)]
pub struct ToolUse {
    pub name: CompactString,
    /// A hash of the path of the file that it reads or changes.
    pub file: Option<u64>,
    /// The size of the result's text, where the log has it.
    pub result_tokens: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Subagent {
    pub agent_type: CompactString,
    pub model: CompactString,
    pub background: bool,
    pub forks: bool,
    pub brief_tokens: u32,
    /// `None` for a fork, which has no set-up of its own.
    pub setup: Option<Setup>,
    pub actions: Vec<Action>,
    pub report: Response,
}

impl Response {
    pub fn total(self) -> u32 {
        self.tokens.saturating_add(self.thinking_tokens.unwrap_or(0))
    }
}

impl Segment {
    /// Calls `visit` on every action of the lead and of its subagents, a spawn before what its subagents do.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Action)) {
        for turn in &self.turns {
            visit_actions(&turn.actions, visit);
        }
    }

    /// Every subagent, at any depth.
    pub fn subagents(&self) -> Vec<&Subagent> {
        let mut found = Vec::new();
        self.visit(&mut |action| found.extend(action.subagents()));
        found
    }

    /// Calls `edit` on every subagent, with its depth from 1.
    pub fn edit_subagents(&mut self, edit: &mut impl FnMut(&mut Subagent, usize)) {
        for turn in &mut self.turns {
            edit_subagents(&mut turn.actions, 1, edit);
        }
    }
}

impl Action {
    pub fn subagents(&self) -> &[Subagent] {
        if let Self::Spawn(_, subagents) = self { subagents } else { &[] }
    }
}

pub fn visit_actions<'a>(actions: &'a [Action], visit: &mut impl FnMut(&'a Action)) {
    for action in actions {
        visit(action);
        for subagent in action.subagents() {
            visit_actions(&subagent.actions, visit);
        }
    }
}

fn edit_subagents(actions: &mut [Action], depth: usize, edit: &mut impl FnMut(&mut Subagent, usize)) {
    for action in actions {
        let Action::Spawn(_, subagents) = action else { continue };
        for subagent in subagents {
            edit(subagent, depth);
            edit_subagents(&mut subagent.actions, depth + 1, edit);
        }
    }
}

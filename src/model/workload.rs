//! The work that a script compiles to, independent of which agent does it.

use std::sync::Arc;

use compact_str::CompactString;
use serde_json::{Map, Value};

use super::output::ToolInput;
use crate::scenario::{PaddedText, Setup};

#[derive(Clone, Debug)]
pub struct Workload {
    /// What the lead does for each of the user's prompts.
    pub tasks: Vec<Task>,
    /// What it does for any further prompt, which only a user's own program can send.
    pub later: Task,
    /// What it says to a notification that comes after its answer.
    pub remark: PaddedText,
    pub setup: Option<Setup>,
    pub habits: Habits,
    /// The context at which the lead is compacted on `sim`, where that is not the profile's.
    pub compacts_at: Option<u64>,
}

/// The parameters of the model's behaviour that apply to every task.
#[derive(Clone, Debug)]
pub struct Habits {
    /// How many items an agent works on concurrently, on average.
    pub calls_per_response: f64,
    /// The size of a response that calls a tool, for steps that state none.
    pub output_tokens: u32,
    /// The share of the output that is thinking. With `None`, it depends on the model and its effort.
    pub thinking_share: Option<f64>,
    pub reread_share: f64,
    pub waiting_tokens: u32,
    pub summary_tokens: u32,
    /// An agent that has been sent this text does not delegate.
    pub obeys: Option<CompactString>,
    /// Further input for each spawn.
    pub spawn: Map<String, Value>,
    /// The tools that an agent loads in one tool search, if they are deferred.
    pub tools: Vec<CompactString>,
}

/// One prompt's work.
#[derive(Clone, Debug)]
pub struct Task {
    pub parts: Arc<[Part]>,
    pub answer: Text,
}

/// The words that end a turn.
#[derive(Clone, Debug, Default)]
pub struct Text {
    pub words: PaddedText,
    /// With `None`, the thinking share decides the size.
    pub thinking_tokens: Option<u32>,
}

#[derive(Clone, Debug)]
pub enum Part {
    Step(Arc<Step>),
    /// Items that can be delegated all at once. Items that depend on each other are each a group of one.
    Group(Group),
    /// The agent continues only once its subagents have finished.
    Wait,
    /// The agent resumes each of its subagents with a message.
    Resume,
}

#[derive(Clone, Debug)]
pub struct Group {
    pub items: Vec<Arc<Item>>,
    /// The size of the response that spawns them, excluding the briefs, if it is known.
    pub output: Option<Output>,
}

/// A piece of work that could be delegated.
#[derive(Clone, Debug)]
pub struct Item {
    /// Its place among all items of the workload.
    pub number: usize,
    pub name: CompactString,
    pub parts: Arc<[Part]>,
    /// `None` for an item that is never delegated.
    pub spawn: Option<Arc<Spawn>>,
    pub report: Text,
}

/// How an item is delegated to a subagent.
#[derive(Debug)]
pub struct Spawn {
    pub agent_type: CompactString,
    pub model: Option<CompactString>,
    /// The call's `run_in_background` argument, if it has one.
    pub background: Option<bool>,
    /// Whether the subagent starts as a fork. With `None`, the variant decides.
    pub forks: Option<bool>,
    pub brief: PaddedText,
    pub setup: Option<Setup>,
}

/// One response that calls tools.
#[derive(Clone, Debug, Default)]
pub struct Step {
    pub calls: Vec<Arc<ToolInput>>,
    pub output: Output,
    pub when_sent: Option<CompactString>,
    pub unless_sent: Option<CompactString>,
    pub may_fail: bool,
}

/// The size of a response. A part that is `None` takes its default from [`Habits`] and the model.
#[derive(Clone, Copy, Debug, Default)]
pub struct Output {
    pub tokens: Option<u32>,
    pub thinking_tokens: Option<u32>,
}

impl Workload {
    /// Whether the lead starts any of its subagents as a fork, whatever the variant says.
    pub fn has_forks(&self) -> bool {
        let groups = self.tasks.iter().flat_map(|task| task.parts.iter());
        let mut items = groups.flat_map(|part| if let Part::Group(group) = part { &group.items[..] } else { &[] });
        items.any(|item| item.spawn.as_ref().is_some_and(|spawn| spawn.forks == Some(true)))
    }
}

impl Item {
    /// Every step, for an agent that does all of it itself.
    pub fn steps(&self) -> Vec<Arc<Step>> {
        let mut steps = Vec::with_capacity(self.parts.len());
        for part in self.parts.iter() {
            match part {
                Part::Step(step) => steps.push(step.clone()),
                Part::Group(group) => steps.extend(group.items.iter().flat_map(|item| item.steps())),
                Part::Wait | Part::Resume => {}
            }
        }
        steps
    }
}

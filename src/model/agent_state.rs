//! What one agent of the scripted model knows: what its requests have shown, and what it has left to do.

use std::collections::VecDeque;
use std::sync::Arc;

use compact_str::CompactString;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::output::ToolUse;
use super::workload::{Item, Output, Part, Step, Task};
use crate::api::{Block, BlockKind, Fact, Outcome};

/// An item that is assigned to a subagent, or is waiting for one.
#[derive(Clone, Debug)]
pub(super) struct Assignment {
    pub item: Arc<Item>,
    /// A subagent has failed on it once, so the next subagent runs on the parent's model.
    pub is_retry: bool,
}

#[derive(Debug, Default)]
pub(super) struct AgentState {
    offered: SmallVec<CompactString, 4>,
    seen: Vec<CompactString>,
    /// The deferred tools that it has asked for.
    pub searched: Vec<CompactString>,
    /// How many prompts or briefs it has started work on.
    pub prompts: usize,
    /// The task that it has not yet answered or reported on, and the index of its next part.
    pub task: Option<Task>,
    pub next_part: usize,
    /// Items that wait for a subagent, and the size of the response that is to spawn them.
    pub to_spawn: VecDeque<Assignment>,
    pub spawn_output: Option<Output>,
    /// Items that a subagent is working on, by the id of the call that assigned them.
    pub running: FxHashMap<CompactString, Assignment>,
    /// Items that a subagent has finished, each with the id of that call, and how many of them it has followed up.
    pub finished: Vec<(Arc<Item>, CompactString)>,
    pub followed_up: usize,
    /// The concurrency cap, once a refusal has named it.
    pub cap: Option<usize>,
    /// The steps of each item that it is to do itself.
    pub own_work: VecDeque<Vec<Arc<Step>>>,
    /// The steps of the items that it is doing concurrently now, and the index of their next step.
    pub batch: Vec<Vec<Arc<Step>>>,
    pub batch_step: usize,
    /// The fractional remainders of its batch sizes and its rereads, which carry over so that the averages hold.
    pub spare_batch: f64,
    pub spare_reread: f64,
    /// The calls of its last response that must not fail.
    pub needed: SmallVec<ToolUse, 2>,
    pub latest: LatestResults,
}

/// The results and notifications in the agent's latest request.
#[derive(Debug, Default)]
pub(super) struct LatestResults {
    pub notified: bool,
    /// One of its subagents has ended, so the cap has room for another.
    pub slot_freed: bool,
    pub capped: bool,
    /// The client has sent only a part of a result.
    pub shortened: bool,
    /// The needed calls that came back with an error.
    pub errors: Vec<(ToolUse, Outcome)>,
}

impl AgentState {
    pub fn is_offered(&self, tool: &str) -> bool {
        self.offered.iter().any(|name| name == tool)
    }

    pub fn has_seen(&self, text: &str) -> bool {
        self.seen.iter().any(|seen| seen == text)
    }

    /// Whether it has required steps or items left. Its final answer or report does not count.
    pub fn has_work_left(&self) -> bool {
        let of_batch = self.batch.iter().flat_map(|steps| steps.iter().skip(self.batch_step));
        let has_steps = of_batch.chain(self.own_work.iter().flatten()).any(|step| !step.may_fail);
        let mut parts = self.task.iter().flat_map(|task| task.parts.iter().skip(self.next_part));
        let has_parts = parts.any(|part| !matches!(part, Part::Step(step) if step.may_fail));
        has_steps || has_parts || !self.to_spawn.is_empty() || !self.running.is_empty()
    }

    pub fn read(&mut self, block: &Block) {
        if block.kind == BlockKind::Tool && !self.is_offered(&block.label) {
            self.offered.push(block.label.clone());
        }
        // Blocks before a response have been handled already, such as the notifications in a fork's history.
        if block.kind.is_output() {
            (self.latest.notified, self.latest.shortened) = (false, false);
        }
        for fact in &block.facts {
            match fact {
                Fact::Seen { text } if !self.has_seen(text) => self.seen.push(text.clone()),
                Fact::Shortened => self.latest.shortened = true,
                Fact::Cap { places } => self.cap = Some(*places),
                Fact::Returned { id, outcome }
                    if outcome.is_error()
                        && let Some(call) = self.needed.iter().find(|call| call.id == *id) =>
                {
                    self.latest.errors.push((call.clone(), *outcome));
                }
                Fact::Returned { id, outcome } if *outcome != Outcome::Launched => self.subagent_ended(id, *outcome),
                Fact::Notified { id, failed } => {
                    self.latest.notified = true;
                    self.subagent_ended(id, if *failed { Outcome::Failed } else { Outcome::Done });
                }
                _ => {}
            }
        }
    }

    fn subagent_ended(&mut self, id: &CompactString, outcome: Outcome) {
        if self.running.is_empty() {
            return;
        }
        let Some(assignment) = self.running.remove(id) else { return };
        self.latest.slot_freed |= !outcome.is_refusal();
        self.latest.capped |= outcome == Outcome::Capped;
        match outcome {
            Outcome::Capped => self.to_spawn.push_back(assignment),
            Outcome::Failed if !assignment.is_retry => {
                self.to_spawn.push_back(Assignment { is_retry: true, ..assignment })
            }
            Outcome::Failed | Outcome::Refused => self.own_work.push_back(assignment.item.steps()),
            Outcome::Done | Outcome::Launched => self.finished.push((assignment.item, id.clone())),
        }
    }
}

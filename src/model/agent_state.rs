//! What one agent of the scripted model knows: what its requests have shown, and what it has left to do.

use std::collections::VecDeque;

use compact_str::CompactString;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::api::{Block, BlockKind, Fact, Outcome};

/// An item that is, or is to be, with a subagent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Assignment {
    pub item: usize,
    /// A subagent has failed on it once, so the next runs on the parent's model.
    pub second_try: bool,
}

#[derive(Debug, Default)]
pub(super) struct AgentState {
    pub offered: SmallVec<CompactString, 4>,
    pub seen: Vec<CompactString>,
    /// The deferred tools that it has asked for.
    pub searched: Vec<CompactString>,
    /// It has a task that it has not answered or reported on.
    pub at_work: bool,
    /// How many prompts or briefs it has taken up.
    pub prompts: usize,
    /// The last prompt for which it has resumed its subagents.
    pub resumed_for: usize,
    pub before_done: usize,
    pub to_spawn: VecDeque<Assignment>,
    /// The jobs that are out, by the id of the call that started them.
    pub out: FxHashMap<CompactString, Assignment>,
    /// Each finished item, with the call that sent it out.
    pub finished: Vec<(usize, CompactString)>,
    pub cap: Option<usize>,
    /// Items that it is to do itself, once those in hand are done.
    pub kept: SmallVec<usize, 2>,
    pub in_hand: SmallVec<usize, 2>,
    pub rounds_done: usize,
    /// The steps whose results it is waiting for and needs.
    pub needed: SmallVec<CompactString, 2>,
    pub news: LatestResults,
}

/// What the latest request brought.
#[derive(Debug, Default)]
pub(super) struct LatestResults {
    pub notified: bool,
    pub place_freed: bool,
    pub capped: bool,
    /// The client has sent only a part of a result.
    pub shortened: bool,
    /// The needed tool calls that came back with an error, by their ids.
    pub errors: Vec<(CompactString, Outcome)>,
}

impl AgentState {
    pub fn is_offered(&self, tool: &str) -> bool {
        self.offered.iter().any(|name| name == tool)
    }

    pub fn has_seen(&self, text: &str) -> bool {
        self.seen.iter().any(|seen| seen == text)
    }

    pub fn read(&mut self, block: &Block) {
        if block.kind == BlockKind::Tool && !self.is_offered(&block.label) {
            self.offered.push(block.label.clone());
        }
        // What comes before a response has been dealt with, such as the notifications in a fork's history.
        self.news.notified &= !block.kind.is_output();
        self.news.shortened &= !block.kind.is_output();
        for fact in &block.facts {
            match fact {
                Fact::Seen { text } if !self.has_seen(text) => self.seen.push(text.clone()),
                Fact::Shortened => self.news.shortened = true,
                Fact::Cap { places } => self.cap = Some(*places),
                Fact::Returned { id, outcome } if outcome.is_error() && self.needed.contains(id) => {
                    self.news.errors.push((id.clone(), *outcome));
                }
                Fact::Returned { id, outcome } if *outcome != Outcome::Launched => self.came_back(id, *outcome),
                Fact::Notified { id, failed } => {
                    self.news.notified = true;
                    self.came_back(id, if *failed { Outcome::Failed } else { Outcome::Done });
                }
                _ => {}
            }
        }
    }

    fn came_back(&mut self, id: &CompactString, outcome: Outcome) {
        let Some(job) = (!self.out.is_empty()).then(|| self.out.remove(id)).flatten() else { return };
        self.news.place_freed |= !outcome.is_refusal();
        self.news.capped |= outcome == Outcome::Capped;
        match outcome {
            Outcome::Capped => self.to_spawn.push_back(job),
            Outcome::Failed if !job.second_try => self.to_spawn.push_back(Assignment { second_try: true, ..job }),
            Outcome::Failed | Outcome::Refused => self.kept.push(job.item),
            Outcome::Done | Outcome::Launched => self.finished.push((job.item, id.clone())),
        }
    }
}

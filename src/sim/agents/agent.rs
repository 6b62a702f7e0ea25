//! The state that the CLI keeps for one agent.

use std::collections::VecDeque;
use std::rc::Rc;

use compact_str::CompactString;
use rustc_hash::FxHashMap;

use crate::api::{Block, BlockKind, Outcome, Size, label};
use crate::model::{TimedBlocks, ToolUse};
use crate::scenario::PaddedText;
use crate::sim::blocks::block;
use crate::sim::profile::Overhead;
use crate::sim::report::{Delivery, SubagentReport};
use crate::sim::setup::AgentSetup;

/// A tool call that has started and has not returned.
pub(super) struct Running {
    pub tool: usize,
    /// Whether other calls may run concurrently with it.
    pub overlaps: bool,
    /// A fixture's answer, which is known from the start.
    pub answer: Option<(Block, Outcome)>,
}

/// One agent, under the same index as in the trial.
pub(super) struct SimAgent<'a> {
    pub setup: Rc<AgentSetup<'a>>,
    pub depth: usize,
    /// The spawn that started it, and the size of its description.
    pub origin: Option<(usize, Size)>,
    /// Its last call, and how many blocks that request had.
    pub last: Option<(usize, usize)>,
    /// The blocks of its response that are still to come. `None` once the stream has ended.
    pub streaming: Option<<TimedBlocks as IntoIterator>::IntoIter>,
    /// The blocks that its next request adds: its last response, then the results that have arrived since.
    pub response: Vec<Block>,
    pub results: Vec<Block>,
    pub words: Option<PaddedText>,
    pub queued: VecDeque<(usize, ToolUse)>,
    pub running_tools: Vec<Running>,
    pub pending_reports: Vec<SubagentReport>,
    pub idle: bool,
    /// Its tools have returned, and its next request waits until their modelled time has passed.
    pub is_delayed: bool,
    pub has_had_round: bool,
    /// Where the last response in each of its last two requests ends, in blocks.
    pub response_ends: [usize; 2],
    /// The tokens of its latest results that are only a stated size, which the CLI's own estimate does not count.
    pub stated_tokens: u64,
    /// While its context is being compacted: the blocks of the last round, which follow the summary.
    pub compacting: Option<Vec<Block>>,
    /// Why the API rejected its last request, if it did.
    pub rejection: Option<crate::model::Rejection>,
    pub refused_calls: u32,
    pub turn_tools: u32,
    /// The tools that it and its own subagents have used. The list stays empty for the lead.
    pub tools_used: Vec<CompactString>,
    /// The tools that its subagents' reports have listed. The first `told_before` were listed before its last request.
    pub tools_told: Vec<CompactString>,
    pub told_before: usize,
    /// For each file that it has read, by the hash of the path, the call that first asked for it.
    pub files_read: FxHashMap<u64, usize>,
}

impl<'a> SimAgent<'a> {
    pub fn new(setup: Rc<AgentSetup<'a>>, depth: usize, origin: Option<(usize, Size)>) -> Self {
        Self {
            setup,
            depth,
            origin,
            last: None,
            streaming: None,
            response: Vec::new(),
            results: Vec::new(),
            words: None,
            queued: VecDeque::new(),
            running_tools: Vec::new(),
            pending_reports: Vec::new(),
            idle: false,
            is_delayed: false,
            has_had_round: false,
            response_ends: [0; 2],
            stated_tokens: 0,
            compacting: None,
            rejection: None,
            refused_calls: 0,
            turn_tools: 0,
            tools_used: Vec::new(),
            tools_told: Vec::new(),
            told_before: 0,
            files_read: FxHashMap::default(),
        }
    }

    pub fn note_use(&mut self, tool: &CompactString) {
        if self.depth > 0 && !self.tools_used.contains(tool) {
            self.tools_used.push(tool.clone());
        }
    }

    /// Returns the size of `report` as this agent receives it. A report lists only the tools that no earlier request
    /// has listed.
    pub fn receive_report(&mut self, report: &mut SubagentReport, delivery: Delivery) -> Size {
        for tool in &report.tools_used {
            self.note_use(tool);
        }
        report.tools_used.retain(|tool| !self.tools_told[..self.told_before].contains(tool));
        for tool in &report.tools_used {
            if !self.tools_told.contains(tool) {
                self.tools_told.push(tool.clone());
            }
        }
        report.size(delivery, &self.setup)
    }

    pub fn add_reminder(&mut self, overhead: Overhead) {
        let size = self.setup.layout.overhead(overhead);
        self.results.extend(
            (size != Size::default())
                .then(|| block(BlockKind::Context, CompactString::const_new(label::REMINDER), 0, size)),
        );
    }
}

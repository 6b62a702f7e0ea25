//! What each call of a trial was for, and the cause of each block that it sent or wrote.

use rustc_hash::FxHashMap;

use super::{ByCause, Cause};
use crate::api::{Block, BlockKind, Fact, Outcome, Size, is_agent_tool, unanswered};
use crate::trial::{Role, ToolCall, Trial};

pub struct CauseClassifier<'a> {
    trial: &'a Trial,
    tools: FxHashMap<&'a str, &'a ToolCall>,
    pub calls: Vec<Purpose>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Purpose {
    /// The same agent's last successful call.
    pub previous: Option<usize>,
    /// A notification triggered it, without a user prompt.
    is_notified: bool,
    spawns: bool,
    works: bool,
    /// It ended a turn with nothing to do but wait for a notification.
    waits: bool,
}

impl Purpose {
    /// Whether the call would not have been made had the subagents run in the foreground, all at once.
    pub fn is_wake_up(&self) -> bool {
        self.waits || (self.is_notified && self.spawns && !self.works)
    }
}

impl<'a> CauseClassifier<'a> {
    pub fn of(trial: &'a Trial) -> Self {
        let mut calls = vec![Purpose::default(); trial.calls.len()];
        for tool in &trial.tools {
            let purpose = &mut calls[tool.call];
            if is_agent_tool(&tool.name) {
                purpose.spawns = true;
            } else {
                purpose.works = true;
            }
        }
        let mut latest: Vec<Option<usize>> = vec![None; trial.agents.len()];
        for (index, call) in trial.calls.iter().enumerate() {
            let has = |kind| unanswered(trial.new_blocks(index)).iter().any(|block| block.kind == kind);
            // A retry adds nothing to the request that it repeats.
            let repeated = call.request.as_ref().filter(|request| request.added.is_empty()).and_then(|same| same.base);
            let is_notified = repeated
                .map_or(has(BlockKind::Notification) && !has(BlockKind::Prompt), |first| calls[first].is_notified);
            (calls[index].is_notified, calls[index].previous) = (is_notified, latest[call.agent]);
            if let Some(before) = latest[call.agent].map(|before| &mut calls[before]) {
                before.waits = is_notified && !before.spawns && !before.works;
            }
            if !call.failed() && !call.compaction {
                latest[call.agent] = Some(index);
            }
        }
        Self { trial, calls, tools: trial.tools.iter().map(|tool| (tool.id.as_str(), tool)).collect() }
    }

    /// The cause of a block that is not inherited. `after_wait` says that it follows a call that only waited.
    pub fn input_cause(&self, block: &Block, role: Role, after_wait: bool) -> Cause {
        let (id, outcome) = (block.facts.iter())
            .find_map(|fact| match fact {
                Fact::Called { id } | Fact::Notified { id, failed: false } => Some((id.as_str(), None)),
                Fact::Notified { id, failed: true } => Some((id.as_str(), Some(Outcome::Failed))),
                Fact::Returned { id, outcome } => Some((id.as_str(), Some(*outcome))),
                Fact::Seen { .. } | Fact::Cap { .. } | Fact::Shortened => None,
            })
            .unwrap_or_default();
        match block.kind {
            BlockKind::ToolUse => self.tool_use_cause(&block.label, id),
            BlockKind::ToolResult if !is_agent_tool(&block.label) => Cause::Work,
            // A shell job in the background ends with a notification too.
            BlockKind::Notification if self.tools.get(id).is_some_and(|tool| !is_agent_tool(&tool.name)) => Cause::Work,
            BlockKind::ToolResult | BlockKind::Notification => match outcome {
                Some(Outcome::Launched) => Cause::Receipts,
                Some(outcome) if outcome.is_error() => Cause::FailedSpawns,
                _ => Cause::Reports,
            },
            BlockKind::Text | BlockKind::Thinking if after_wait => Cause::WakeUps,
            BlockKind::Text | BlockKind::Thinking => Cause::Work,
            _ if role == Role::Lead => Cause::LeadPrompt,
            BlockKind::Prompt | BlockKind::Media => Cause::Briefs,
            _ => Cause::SubagentSetup,
        }
    }

    fn tool_use_cause(&self, tool: &str, id: &str) -> Cause {
        match self.tools.get(id).and_then(|tool| tool.outcome) {
            _ if !is_agent_tool(tool) => Cause::Work,
            Some(outcome) if outcome.is_error() => Cause::FailedSpawns,
            _ => Cause::Briefs,
        }
    }

    /// Weights for a call's output, by the size of each block of its response.
    pub fn output_weights(&self, index: usize) -> ByCause<u64> {
        let (call, purpose) = (&self.trial.calls[index], self.calls[index]);
        let reports = self.trial.agents[call.agent].role.is_subagent() && !purpose.spawns && !purpose.works;
        let text_cause = if purpose.is_wake_up() {
            Cause::WakeUps
        } else if reports {
            Cause::Reports
        } else {
            Cause::Work
        };
        let mut weights = ByCause::<u64>::default();
        for block in call.response.iter().flat_map(|response| &response.content).map(|content| &content.block) {
            let text = |key: &str| block[key].as_str().unwrap_or_default();
            let (cause, size) = match text("type") {
                "tool_use" => (self.tool_use_cause(text("name"), text("id")), Size::of(&block["input"].to_string())),
                "text" => (text_cause, Size::of(text("text"))),
                _ if purpose.is_wake_up() => (text_cause, Size::of(text("thinking"))),
                _ => (Cause::Work, Size::of(text("thinking"))),
            };
            weights[cause as usize] += u64::from(size.1);
        }
        if weights != ByCause::<u64>::default() {
            weights
        } else if purpose.spawns && !purpose.works {
            Cause::Briefs.alone()
        } else {
            text_cause.alone()
        }
    }

    pub fn follows_a_wait(&self, call: usize) -> bool {
        self.calls[call].previous.is_some_and(|previous| self.calls[previous].waits)
    }
}

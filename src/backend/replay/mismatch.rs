//! Detects that a client has departed from its recording, and describes what was expected and what arrived.

use std::borrow::Borrow;
use std::collections::BTreeSet;

use compact_str::CompactString;

use super::order::ReplayEvent;
use crate::api::{Block, BlockKind, Fact, Outcome, ParsedRequest, RequestView, chain, turn, unanswered};
use crate::gateway::{Recorder, TrialEvent};
use crate::trial::{Role, Trial};

/// How a tool call came back, in words.
fn describe_outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Done => "its result",
        Outcome::Launched => "a launch in the background",
        Outcome::Capped => "a refusal by the concurrency cap",
        Outcome::Refused => "a refusal",
        Outcome::Failed => "an error",
    }
}

pub(super) fn mismatch(headline: &str, expected: &str, arrived: &str) -> String {
    format!("{headline}\n  expected: {expected}\n  arrived:  {arrived}")
}

/// Something that a request gives the model to react to.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Update {
    ToolResult {
        id: CompactString,
        tool: CompactString,
        outcome: Outcome,
    },
    /// `agent` is `None` for a task that is no spawn, such as a shell job.
    Notification {
        agent: Option<usize>,
        failed: bool,
    },
}

/// The part of a request that must be as recorded, for the recorded response to make sense.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct RequestSummary {
    turn: usize,
    updates: BTreeSet<Update>,
}

impl RequestSummary {
    /// Agents are looked up in `trial`.
    pub fn of(trial: &Trial, blocks: &[impl Borrow<Block>]) -> Self {
        let mut updates = BTreeSet::new();
        for block in unanswered(blocks) {
            let block: &Block = block.borrow();
            for fact in &block.facts {
                updates.insert(match fact {
                    Fact::Returned { id, outcome } => {
                        Update::ToolResult { id: id.clone(), tool: block.label.clone(), outcome: *outcome }
                    }
                    Fact::Notified { id, failed } => Update::Notification {
                        agent: trial.agents.iter().position(|agent| agent.spawn.as_ref() == Some(id)),
                        failed: *failed,
                    },
                    _ => continue,
                });
            }
        }
        Self { turn: turn(blocks.iter().map(Borrow::borrow)), updates }
    }

    /// One line for a message. `trial` is the one that was given to [`Self::of`].
    pub fn describe(&self, trial: &Trial) -> String {
        let describe = |update: &Update| match update {
            Update::ToolResult { id, tool, outcome } => format!("{} for {tool} ({id})", describe_outcome(*outcome)),
            Update::Notification { agent, failed } => {
                let task = agent.map_or("a task", |agent| &trial.agents[agent].name);
                format!("a notification that {task} has {}", if *failed { "failed" } else { "finished" })
            }
        };
        let updates: Vec<_> = self.updates.iter().map(describe).collect();
        let with = if updates.is_empty() { "a prompt".to_owned() } else { updates.join(", ") };
        format!("turn {}, with {with}", self.turn + 1)
    }
}

/// Checks that the recorded response to `call` makes sense as the response to `view`.
pub(super) fn check(recording: &Trial, call: usize, view: &RequestView) -> Result<(), String> {
    let agent = &recording.agents[recording.calls[call].agent];
    let recorded = recording.blocks(call);
    let (expected, arrived) = (RequestSummary::of(recording, &recorded), RequestSummary::of(recording, &view.blocks));
    if expected != arrived && agent.role != Role::Side {
        let headline = format!("{} sent another request", agent.name);
        return Err(mismatch(&headline, &expected.describe(recording), &arrived.describe(recording)));
    }
    let offers = |block: &Block, name: &str| block.kind.is_definition() && block.label == name;
    let is_gone = |name: &str| {
        recorded.iter().any(|block| offers(block, name)) && !view.blocks.iter().any(|block| offers(block, name))
    };
    match recording.tools.iter().find(|tool| tool.call == call && is_gone(&tool.name)) {
        Some(tool) => {
            let expected = format!("a request that offers {}, which the recorded response calls", tool.name);
            Err(mismatch(
                &format!("{} has lost a tool", agent.name),
                &expected,
                &format!("a request without {}", tool.name),
            ))
        }
        None => Ok(()),
    }
}

/// Checks that a recorded response with tool calls answers the same prompts as it did.
pub(super) fn check_prompts(recording: &Trial, call: usize, request: &ParsedRequest) -> Result<(), String> {
    let Some(tool) = recording.tools.iter().find(|tool| tool.call == call) else { return Ok(()) };
    if PromptHashes::of(recording.blocks(call)).matches(request) { Ok(()) } else { Err(changed_prompt(&tool.name)) }
}

pub(super) fn changed_prompt(tool: &str) -> String {
    format!(
        "the prompt is not the recorded one, so the recorded call to {tool} was not given to it: \
         record again, or add --allow-changed-prompts"
    )
}

/// Hashes of a request's user and system prompts.
pub(super) struct PromptHashes {
    user: u64,
    system: u64,
}

impl PromptHashes {
    pub fn of<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> Self {
        let mut hashes = Self { user: 0, system: 0 };
        for block in blocks {
            match block.kind {
                BlockKind::Prompt | BlockKind::Media => hashes.user = chain(hashes.user, block.hash),
                BlockKind::System => hashes.system = chain(hashes.system, block.hash),
                _ => {}
            }
        }
        hashes
    }

    /// Claude Code's system prompt changes with its version and its surroundings, so it is not compared.
    pub fn matches(&self, request: &ParsedRequest) -> bool {
        let now = Self::of(&request.view.blocks);
        self.user == now.user && (self.system == now.system || request.from_claude_code)
    }
}

/// Describes an event that the client has not produced.
pub(super) fn awaited(recording: &Trial, event: ReplayEvent) -> String {
    let name = |agent: usize| &recording.agents[agent].name;
    let caller = |tool: usize| name(recording.calls[recording.tools[tool].call].agent);
    match event {
        ReplayEvent::Request(call)
        | ReplayEvent::Block(call, _)
        | ReplayEvent::Usage(call)
        | ReplayEvent::End(call) => {
            format!(
                "a request of {}: {}",
                name(recording.calls[call].agent),
                RequestSummary::of(recording, &recording.blocks(call)).describe(recording)
            )
        }
        ReplayEvent::Fixture(tool) => format!("a call of {} to {}", caller(tool), recording.tools[tool].name),
        ReplayEvent::Refusal(tool) => format!("the refusal of a spawn by {}", caller(tool)),
        ReplayEvent::Pause(lead, _) | ReplayEvent::Resume(lead, _) => format!("a pause of {}", name(lead)),
        ReplayEvent::Result(index) | ReplayEvent::Dequeue(index) => format!("result message {}", index + 1),
        ReplayEvent::SubagentEnd(index) => format!("the end of {}", name(recording.notices[index].agent)),
    }
}

/// Checks that a tool has come back as it did before. The request that would show the difference may never come.
pub(super) fn check_event(recording: &Trial, recorder: &Recorder, event: TrialEvent) -> Result<(), String> {
    let (tool, now) = match event {
        TrialEvent::ToolReturned(tool) => (tool, recorder.trial.tools[tool].outcome),
        TrialEvent::Started { tool, background, .. } => {
            (tool, background.map(|background| if background { Outcome::Launched } else { Outcome::Done }))
        }
        TrialEvent::Ended { .. } | TrialEvent::Result(_) => return Ok(()),
    };
    let (caller, tool) = (&recorder.trial.agents[recorder.agent_of(tool)].name, &recorder.trial.tools[tool]);
    let then = recording.tools.iter().find(|recorded| recorded.id == tool.id).and_then(|recorded| recorded.outcome);
    let has_started = matches!(event, TrialEvent::Started { .. });
    match then.zip(now) {
        // A foreground subagent that starts may yet fail, as it did before.
        Some((then, now)) if then != now && !(has_started && then == Outcome::Failed) => {
            let now =
                if has_started && now == Outcome::Done { "a start in the foreground" } else { describe_outcome(now) };
            let input = recorder
                .trial
                .input_of(tool)
                .map(|input| format!(" with {:.200}", input.to_string()))
                .unwrap_or_default();
            Err(mismatch(
                &format!("{caller}'s call to {}{input} came back otherwise", tool.name),
                describe_outcome(then),
                now,
            ))
        }
        _ => Ok(()),
    }
}

//! Whether a conversation can still follow its recording, and if not, what was expected beside what arrived.

use std::borrow::Borrow;
use std::collections::BTreeSet;

use super::order::ReplayEvent;
use crate::api::{Block, BlockKind, Fact, Outcome, ParsedRequest, RequestView, chain, opening, turn, unanswered};
use crate::gateway::{Recorder, TrialEvent};
use crate::trial::{Role, Trial};

/// The recorded agent that `agent` of the replay stands for. `first_call` is `None` for those that are taken.
pub(super) fn counterpart(
    recording: &Trial,
    trial: &Trial,
    agent: usize,
    view: &RequestView,
    first_call: impl Fn(usize) -> Option<usize>,
) -> Option<usize> {
    let agent = &trial.agents[agent];
    let free = (0..recording.agents.len()).filter(|&index| first_call(index).is_some());
    let mut alike = free.filter(|&index| {
        let recorded = &recording.agents[index];
        recorded.spawn == agent.spawn && (agent.spawn.is_some() || recorded.role == agent.role)
    });
    let opens = view.opening();
    let opens_alike = |&index: &usize| first_call(index).is_some_and(|call| opening(recording.blocks(call)) == opens);
    alike.clone().find(opens_alike).or_else(|| alike.next())
}

/// How a tool call came back, in words.
fn came_back(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Done => "its result",
        Outcome::Launched => "a launch in the background",
        Outcome::Capped => "a refusal by the concurrency cap",
        Outcome::Refused => "a refusal",
        Outcome::Failed => "an error",
    }
}

pub(super) fn mismatch(whose: &str, expected: &str, arrived: &str) -> String {
    format!("{whose}\n  expected: {expected}\n  arrived:  {arrived}")
}

/// The results and notifications that a request brings, in words.
fn news(trial: &Trial, blocks: &[impl Borrow<Block>]) -> BTreeSet<String> {
    let task = |id: &str| {
        trial
            .agents
            .iter()
            .find(|agent| agent.spawn.as_deref() == Some(id))
            .map_or("a task", |agent| &agent.name)
            .to_owned()
    };
    let mut news = BTreeSet::new();
    for block in unanswered(blocks).iter().map(Borrow::borrow) {
        news.extend(block.facts.iter().filter_map(|fact| match fact {
            Fact::Returned { id, outcome } => Some(format!("{} for {} ({id})", came_back(*outcome), block.label)),
            Fact::Notified { id, failed } => {
                Some(format!("word that {} has {}", task(id), if *failed { "failed" } else { "finished" }))
            }
            _ => None,
        }));
    }
    news
}

/// A request in a line.
pub(super) fn summary(trial: &Trial, blocks: &[impl Borrow<Block>]) -> String {
    let turn = turn(blocks.iter().map(Borrow::borrow)) + 1;
    let news = news(trial, blocks).into_iter().collect::<Vec<_>>();
    format!("turn {turn}, with {}", if news.is_empty() { "a prompt".to_owned() } else { news.join(", ") })
}

/// Checks that the recorded response to `call` makes sense as the response to `view`.
pub(super) fn check(recording: &Trial, call: usize, view: &RequestView) -> Result<(), String> {
    let agent = &recording.agents[recording.calls[call].agent];
    let recorded = recording.blocks(call);
    let (expected, arrived) = (summary(recording, &recorded), summary(recording, &view.blocks));
    if expected != arrived && agent.role != Role::Side {
        return Err(mismatch(&format!("{} sent another request", agent.name), &expected, &arrived));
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
    if PromptHashes::of(recording.blocks(call)).are_those_of(request) {
        Ok(())
    } else {
        Err(changed_prompt(&tool.name))
    }
}

pub(super) fn changed_prompt(tool: &str) -> String {
    format!(
        "the prompt is not the recorded one, so the recorded call to {tool} was not given to it: \
         record again, or add --allow-changed-prompts"
    )
}

/// Hashes of the words that tell a model what to do.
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
    pub fn are_those_of(&self, request: &ParsedRequest) -> bool {
        let now = Self::of(&request.view.blocks);
        self.user == now.user && (self.system == now.system || request.from_claude_code)
    }
}

/// What the recording has next, where the client has not done it.
pub(super) fn awaited(recording: &Trial, mark: ReplayEvent) -> String {
    let name = |agent: usize| &recording.agents[agent].name;
    let caller = |tool: usize| name(recording.calls[recording.tools[tool].call].agent);
    match mark {
        ReplayEvent::Request(call)
        | ReplayEvent::Block(call, _)
        | ReplayEvent::Usage(call)
        | ReplayEvent::End(call) => {
            format!(
                "a request of {}: {}",
                name(recording.calls[call].agent),
                summary(recording, &recording.blocks(call))
            )
        }
        ReplayEvent::Fixture(tool) => format!("a call of {} to {}", caller(tool), recording.tools[tool].name),
        ReplayEvent::Refusal(tool) => format!("the refusal of a spawn by {}", caller(tool)),
        ReplayEvent::Pause(lead, _) | ReplayEvent::Resume(lead, _) => format!("a pause of {}", name(lead)),
        ReplayEvent::Result(index) | ReplayEvent::TakeUp(index) => format!("result message {}", index + 1),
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
            let now = if has_started && now == Outcome::Done { "a start in the foreground" } else { came_back(now) };
            let input = recorder
                .trial
                .input_of(tool)
                .map(|input| format!(" with {:.200}", input.to_string()))
                .unwrap_or_default();
            Err(mismatch(&format!("{caller}'s call to {}{input} came back otherwise", tool.name), came_back(then), now))
        }
        _ => Ok(()),
    }
}

//! Whether a conversation can still follow its recording, and if not, what was expected beside what arrived.

use std::collections::BTreeSet;

use crate::trial::{Role, Trial};
use crate::wire::{Block, Fact, Kind, Outcome, View, opening};

/// The recorded agent that `agent` of the replay stands for. `taken` tells which already have a counterpart.
pub(super) fn counterpart(
    recording: &Trial,
    trial: &Trial,
    agent: usize,
    view: &View,
    taken: impl Fn(usize) -> bool,
) -> Option<usize> {
    let agent = &trial.agents[agent];
    let free = (0..recording.agents.len()).filter(|&index| !taken(index));
    let mut alike = free.filter(|&index| {
        let recorded = &recording.agents[index];
        recorded.spawn == agent.spawn && (agent.spawn.is_some() || recorded.role == agent.role)
    });
    let opens_alike = |&index: &usize| {
        let first = recording.calls.iter().position(|call| call.agent == index);
        first.is_some_and(|call| opening(recording.blocks(call)) == view.opening())
    };
    alike.clone().find(opens_alike).or_else(|| alike.next())
}

/// How a tool call came back, in words.
pub(super) fn came_back(outcome: Outcome) -> &'static str {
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

/// What a request gives the model to react to: everything after its last response.
fn news<'a>(trial: &Trial, blocks: impl DoubleEndedIterator<Item = &'a Block>) -> BTreeSet<String> {
    let task = |id: &str| {
        trial
            .agents
            .iter()
            .find(|agent| agent.spawn.as_deref() == Some(id))
            .map_or("a task", |agent| &agent.name)
            .to_owned()
    };
    let mut news = BTreeSet::new();
    for block in blocks.rev().take_while(|block| !block.kind.is_output()) {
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
pub(super) fn summary<'a>(trial: &Trial, blocks: impl DoubleEndedIterator<Item = &'a Block> + Clone) -> String {
    let turn = blocks.clone().filter(|block| block.opens && block.kind.is_output()).count() + 1;
    let news = news(trial, blocks).into_iter().collect::<Vec<_>>();
    format!("turn {turn}, with {}", if news.is_empty() { "a prompt".to_owned() } else { news.join(", ") })
}

/// Checks that the recorded response to `call` makes sense as the response to `view`.
pub(super) fn check(recording: &Trial, call: usize, view: &View) -> Result<(), String> {
    let agent = &recording.agents[recording.calls[call].agent];
    let recorded = recording.blocks(call);
    let (expected, arrived) = (summary(recording, recorded.iter().copied()), summary(recording, view.blocks.iter()));
    if expected != arrived && agent.role != Role::Side {
        return Err(mismatch(&format!("{} sent another request", agent.name), &expected, &arrived));
    }
    let offers =
        |block: &Block, name: &str| matches!(block.kind, Kind::Tool | Kind::DeferredTool) && block.label == name;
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

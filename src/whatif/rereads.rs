//! Reads that an agent would not need, because the file is in its context already.

use rustc_hash::FxHashSet;

use super::segment::{Action, Segment, Step, ToolUse};
use crate::model::READ_TOOL;

/// The files that have been read or changed, each with the agent that did so last.
type Files = rustc_hash::FxHashMap<u64, usize>;

/// Drops every read of a file that another agent had read or changed before, as if they all had one context. An
/// agent that reads its own file again has its reasons, and is left to it.
pub fn drop_shared(segment: &mut Segment) {
    let (mut files, mut agents) = (Files::default(), 0);
    for turn in &mut segment.turns {
        drop_from(&mut turn.actions, 0, &mut files, &mut agents);
    }
}

/// Drops each subagent's reads of the files that the lead had when it started, as a fork has them too.
pub fn drop_inherited(segment: &mut Segment) {
    let mut files = Files::default();
    for action in segment.turns.iter_mut().flat_map(|turn| &mut turn.actions) {
        match action {
            Action::Step(step) => files.extend(step.tools.iter().filter_map(|tool| Some((tool.file?, 0)))),
            Action::Spawn(_, subagents) => {
                for subagent in subagents {
                    drop_from(&mut subagent.actions, 1, &mut files.clone(), &mut 1);
                }
            }
            Action::Wait => {}
        }
    }
}

fn drop_from(actions: &mut Vec<Action>, agent: usize, files: &mut Files, agents: &mut usize) {
    actions.retain_mut(|action| match action {
        Action::Step(step) => {
            let known: FxHashSet<_> = (step.tools.iter().filter_map(|tool| tool.file))
                .filter(|file| files.insert(*file, agent).is_some_and(|last| last != agent))
                .collect();
            drop_reads(step, |tool| tool.file.is_some_and(|file| known.contains(&file)))
        }
        Action::Spawn(_, subagents) => {
            for subagent in subagents {
                *agents += 1;
                drop_from(&mut subagent.actions, *agents, files, agents);
            }
            true
        }
        Action::Wait => true,
    });
}

/// Takes the reads that `is_known` out of `step`, and tells whether anything is left of it.
fn drop_reads(step: &mut Step, is_known: impl Fn(&ToolUse) -> bool) -> bool {
    /// What a round can hold beside its results, such as the CLI's reminders.
    const REMINDER_TOKENS: u32 = 300;
    let is_dropped = |tool: &ToolUse| tool.name == READ_TOOL && is_known(tool) && tool.result_tokens.is_some();
    let dropped = step.tools.iter().filter(|tool| is_dropped(tool)).filter_map(|tool| tool.result_tokens);
    let dropped = dropped.fold(0, u32::saturating_add);
    let left = step.result_tokens.saturating_sub(dropped);
    if dropped > 0 && step.tools.iter().all(is_dropped) && left <= dropped.max(REMINDER_TOKENS) {
        return false;
    }
    step.result_tokens = left.max(1);
    true
}

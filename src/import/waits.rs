//! The time in which a conversation waited for its user.
//!
//! A log has no line for a permission prompt that was granted. It shows only as a tool that took longer than it can run.

use std::ops::Range;

use compact_str::CompactString;
use rustc_hash::FxHashMap;

use super::conversation::{AgentRef, Conversation, LoggedCall, ToolResult, ToolUse};
use super::subagents::SubagentIndex;
use super::time::Time;
use crate::api::{Outcome, is_agent_tool};

/// A tool that comes back sooner is taken to have waited for nobody. In 268 unattended runs, no quick tool took 8 s.
pub const SHORTEST_WAIT_MS: i64 = 10_000;
/// The longest that the CLI lets a command run, unless it is configured otherwise.
const LONGEST_COMMAND_MS: i64 = 600_000;
/// From this length on, a tool's time is pointed out if a wait can be hidden in it.
const SLOW_TOOL_MS: i64 = 60_000;
/// Tools that do nothing but wait for an answer.
const QUESTIONS: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];
/// Tools that end at once when they are allowed to run.
const QUICK: [&str; 15] = [
    "Edit",
    "MultiEdit",
    "Write",
    "NotebookEdit",
    "Read",
    "Glob",
    "Grep",
    "Skill",
    "TodoWrite",
    "TaskCreate",
    "TaskUpdate",
    "TaskGet",
    "TaskList",
    "EnterPlanMode",
    "ToolSearch",
];

type Span = Range<i64>;

#[derive(Default)]
pub struct Waits {
    /// When no agent worked and one waited for the user, in order and without overlap.
    idle: Vec<Span>,
    /// When each tool that had to wait could begin.
    pub released: FxHashMap<CompactString, i64>,
    /// A slow tool may have waited as well, and nothing tells for how long.
    pub may_hide_a_wait: bool,
}

impl Waits {
    /// `calls` are in order of time, and name agents by their keys in `subagents`.
    pub fn of(calls: &[LoggedCall], subagents: &SubagentIndex, conversation: &Conversation) -> Self {
        let mut waits = Self::default();
        let (mut waiting, mut busy) = (Vec::new(), Vec::new());
        // By its spawn, when each subagent that has lines made its first call.
        let mut first_calls: FxHashMap<&CompactString, i64> = FxHashMap::default();
        for call in calls {
            if let (AgentRef::Id(id), Some(sent)) = (&call.agent_ref, call.sent)
                && let Some(spawn) = subagents.get(id).and_then(|agent| agent.tool.as_ref())
            {
                first_calls.entry(spawn).or_insert(sent);
            }
        }
        let mut busy_until = None;
        for call in calls {
            let (Some(sent), Some(last)) = (call.sent, call.last) else { continue };
            if let (Some(since), Some(woken), AgentRef::Lead) = (busy_until, call.trigger.woken, &call.agent_ref) {
                waits.idle.push(since..woken.min(sent));
            }
            busy_until = busy_until.max(Some(last.max(sent)));
            busy.push(sent..last);
            let tool_results =
                || call.tools.iter().filter_map(|tool| Some((tool, conversation.tool_results.get(&tool.id)?)));
            for (tool, returned) in tool_results() {
                let (Some(asked), Some(end)) = (tool.at, returned.at) else { continue };
                let mut start = asked;
                if end - asked >= SHORTEST_WAIT_MS && call.is_dated {
                    // A tool can be queued behind the rest of its response, and behind the tools that end before it.
                    let before = tool_results().filter_map(|(_, other)| other.at).chain([last]).filter(|at| *at < end);
                    start = before.fold(asked, i64::max);
                    let began =
                        began(tool, returned, call, conversation).or_else(|| first_calls.get(&tool.id).copied());
                    let timeout = (tool.name == "Bash")
                        .then(|| end.saturating_sub(tool.timeout_ms.unwrap_or(LONGEST_COMMAND_MS)));
                    waits.may_hide_a_wait |= began.is_none() && end - start >= SLOW_TOOL_MS;
                    let released = began.or(timeout).unwrap_or(start).min(end);
                    if released.saturating_sub(start) >= SHORTEST_WAIT_MS {
                        waiting.push(start..released);
                        waits.released.insert(tool.id.clone(), released);
                        start = released;
                    }
                }
                // A subagent's own calls and tools tell when it worked.
                if !first_calls.contains_key(&tool.id) {
                    busy.push(start..end);
                }
            }
        }
        if !waiting.is_empty() {
            waits.idle.extend(without(union(waiting), &union(busy)));
        }
        Self { idle: union(waits.idle), ..waits }
    }

    /// The idle time up to `end`.
    pub fn idle_ms(&self, end: i64) -> u64 {
        self.idle_within(i64::MIN..end)
    }

    /// The idle time within `window`.
    pub fn idle_within(&self, window: Span) -> u64 {
        let later = &self.idle[self.idle.partition_point(|span| span.end <= window.start)..];
        let overlap = |span: &Span| (span.end.min(window.end) - span.start.max(window.start)).max(0).unsigned_abs();
        later.iter().take_while(|span| span.start < window.end).map(overlap).sum()
    }
}

/// When a tool that came back late began to run, where anything tells.
fn began(tool: &ToolUse, returned: &ToolResult, call: &LoggedCall, conversation: &Conversation) -> Time {
    let name = tool.name.as_str();
    if QUESTIONS.contains(&name) || returned.declined && !is_agent_tool(name) {
        return returned.at;
    }
    if !returned.could_wait || name == "TaskOutput" {
        return tool.at;
    }
    let timed = returned.at.zip(returned.ran_ms).map(|(end, ms)| end.saturating_sub(ms));
    // Versions that log a command's progress do so for each of the lead's that runs for more than a few seconds.
    let is_quick_command = name == "Bash" && call.agent_ref == AgentRef::Lead && conversation.logs_commands;
    let is_quick = QUICK.contains(&name) || is_quick_command || returned.outcome == Outcome::Launched;
    timed.or(conversation.progress.get(&tool.id).copied()).or(returned.at.filter(|_| is_quick))
}

fn union(mut spans: Vec<Span>) -> Vec<Span> {
    spans.retain(|span| !span.is_empty());
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    spans
}

/// The parts of `spans` outside `holes`. Both are in order and without overlap.
fn without(spans: Vec<Span>, holes: &[Span]) -> Vec<Span> {
    let mut rest = Vec::new();
    for Span { mut start, end } in spans {
        for hole in holes[holes.partition_point(|hole| hole.end <= start)..].iter().take_while(|hole| hole.start < end)
        {
            rest.push(start..hole.start);
            start = hole.end;
        }
        rest.push(start..end);
    }
    rest.retain(|span| !span.is_empty());
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_waits_count_once_and_work_is_taken_out() {
        let waits = union(vec![30..40, 0..10, 5..20, 6..7, 45..45]);
        assert_eq!(waits, [0..20, 30..40]);
        assert_eq!(without(waits, &[-5..2, 8..9, 18..33]), [2..8, 9..18, 33..40]);
    }
}

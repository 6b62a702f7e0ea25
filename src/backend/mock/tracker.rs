//! Tracks what the CLI has yet to do in reaction to the events that it has been sent.
//!
//! # The problem
//!
//! `mock` skips waiting by moving a virtual clock to the next scheduled event. That is safe only once the CLI has
//! finished reacting to the previous event, or its next request would be stamped with a later time, and races would
//! end differently from run to run. The CLI never says that it has finished. Waiting for silence does not work either:
//! an idle lead wakes without printing anything, up to 120 ms late.
//!
//! # The method
//!
//! [`ClientTracker`] is told of every event sent to the CLI and of every request and line that comes back. From these
//! it derives the CLI's next action, and the clock moves only while [`ClientTracker::expected`] is `None`. It expects:
//!
//! 1. the start or result of an agent's next timed tool, if no tool is busy, or it and all busy ones may overlap;
//! 2. a result message, after a response that ends the lead's turn;
//! 3. a request or the end of every working agent that awaits no response and has no busy tool;
//! 4. a request from an idle lead that has an undelivered notification.
//!
//! Requests arrive over HTTP and lines over a pipe, so either can overtake the other.
//!
//! # Example
//!
//! A lead starts one subagent in the background and ends its turn.
//!
//! | what happens                               | expected next                    | the clock |
//! | ------------------------------------------ | -------------------------------- | --------- |
//! | the lead's response with the spawn ends    | the spawn's result (1)           | waits     |
//! | the subagent starts and the spawn returns  | a request from each agent (3)    | waits     |
//! | both requests arrive                       | nothing                          | moves     |
//! | the lead's response ends its turn          | the result message (2)           | waits     |
//! | the CLI prints the result                  | nothing                          | moves     |
//! | the subagent's response ends               | the subagent's end (3)           | waits     |
//! | the CLI prints that it has ended           | the lead's wake-up (4)           | waits     |
//! | the lead's request brings the notification | nothing                          | moves     |

use compact_str::CompactString;

/// How the CLI schedules a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ToolKind {
    /// It takes virtual time, so its start and its result are awaited. Any other tool is left to finish by itself.
    pub timed: bool,
    /// It may run beside other such tools.
    pub overlaps: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    /// It will send a request, or end, once its tools have returned.
    #[default]
    Working,
    /// It has sent a request whose response has not ended.
    AwaitingResponse,
    /// A lead between turns.
    Idle,
    Ended,
}

#[derive(Debug)]
struct Tool {
    id: CompactString,
    kind: ToolKind,
    /// Its fixture result is being held, or its foreground subagent is running.
    busy: bool,
}

#[derive(Debug, Default)]
struct AgentProgress {
    state: State,
    /// The tool calls of its last response that have not returned.
    tools: Vec<Tool>,
    /// The ids of the spawns whose end no request has reported yet.
    notifications: Vec<CompactString>,
    /// A lead has ended its turn, and the result message is yet to be read.
    result_pending: bool,
}

/// The progress of each agent, by its index in the trial.
#[derive(Debug, Default)]
pub struct ClientTracker {
    agents: Vec<AgentProgress>,
}

/// Something that the CLI is yet to do.
#[derive(Debug, PartialEq, Eq)]
pub enum Expected<'a> {
    /// The agent's next request, or its end.
    RequestOrEnd,
    /// The start or the result of the tool call with this id.
    ToolProgress(&'a str),
    WakeUp,
    Result,
}

impl ClientTracker {
    fn progress(&mut self, agent: usize) -> &mut AgentProgress {
        if self.agents.len() <= agent {
            self.agents.resize_with(agent + 1, || AgentProgress { state: State::Ended, ..AgentProgress::default() });
        }
        &mut self.agents[agent]
    }

    /// A subagent has been started or resumed.
    pub fn started(&mut self, agent: usize) {
        // Its request can overtake the line that announces it.
        if self.progress(agent).state != State::AwaitingResponse {
            self.progress(agent).state = State::Working;
        }
    }

    /// A request has arrived. If no notification has `woken` the agent, a hook has extended its turn, so no result
    /// message is due.
    pub fn requested(&mut self, agent: usize, woken: bool) {
        let progress = self.progress(agent);
        progress.result_pending &= woken;
        progress.state = State::AwaitingResponse;
        progress.tools.clear();
    }

    /// A request has carried the notification for the task that `tool` started.
    pub fn notification_delivered(&mut self, tool: &str) {
        for progress in &mut self.agents {
            progress.notifications.retain(|waiting| waiting != tool);
        }
    }

    pub fn tool_called(&mut self, agent: usize, id: CompactString, kind: ToolKind) {
        self.progress(agent).tools.push(Tool { id, kind, busy: false });
    }

    /// A response has ended. `ends_turn` is for a lead that calls no tool, which then prints a result message.
    pub fn response_ended(&mut self, agent: usize, ends_turn: bool) {
        if self.awaits_response(agent) {
            self.progress(agent).result_pending = ends_turn;
            self.progress(agent).state = State::Working;
        }
    }

    fn awaits_response(&self, agent: usize) -> bool {
        self.agents.get(agent).is_some_and(|progress| progress.state == State::AwaitingResponse)
    }

    fn set_busy(&mut self, agent: usize, id: &str, busy: bool) {
        if let Some(tool) = self.progress(agent).tools.iter_mut().find(|tool| tool.id == id) {
            tool.busy = busy;
        }
    }

    /// A tool now waits for a scheduled event: its fixture result, or the end of its foreground subagent.
    pub fn tool_busy(&mut self, agent: usize, id: &str) {
        self.set_busy(agent, id, true);
    }

    /// A busy tool may finish. Its result is still expected, or the next tool's could overtake it.
    pub fn tool_released(&mut self, agent: usize, id: &str) {
        self.set_busy(agent, id, false);
    }

    pub fn tool_done(&mut self, agent: usize, id: &str) {
        self.progress(agent).tools.retain(|tool| tool.id != id);
    }

    /// A lead has ended a turn with a result message.
    pub fn result_printed(&mut self, lead: usize) {
        self.progress(lead).result_pending = false;
        // Its next request can overtake the result's line.
        if !self.awaits_response(lead) {
            self.progress(lead).state = State::Idle;
            self.progress(lead).tools.clear();
        }
    }

    /// A subagent has ended. Its undelivered notifications pass to the lead.
    pub fn ended(&mut self, agent: usize, lead: usize) {
        let progress =
            std::mem::replace(self.progress(agent), AgentProgress { state: State::Ended, ..AgentProgress::default() });
        self.progress(lead).notifications.extend(progress.notifications);
    }

    /// The background task that `parent` started with `tool` has ended.
    pub fn notification_queued(&mut self, tool: CompactString, parent: usize, lead: usize) {
        let recipient = if self.progress(parent).state == State::Ended { lead } else { parent };
        self.progress(recipient).notifications.push(tool);
    }

    pub fn is_idle(&self, lead: usize) -> bool {
        self.agents.get(lead).is_some_and(|progress| progress.state == State::Idle)
    }

    /// The first action that the CLI has yet to take, and the agent that takes it.
    pub fn expected(&self) -> Option<(usize, Expected<'_>)> {
        self.agents.iter().enumerate().find_map(|(agent, progress)| Some((agent, progress.expected()?)))
    }
}

impl AgentProgress {
    fn expected(&self) -> Option<Expected<'_>> {
        let (mut busy, mut all_overlap) = (false, true);
        for tool in &self.tools {
            if tool.busy {
                busy = true;
                all_overlap &= tool.kind.overlaps;
            } else if busy && !(all_overlap && tool.kind.overlaps) {
                break;
            } else if tool.kind.timed {
                return Some(Expected::ToolProgress(&tool.id));
            }
        }
        if self.result_pending {
            return Some(Expected::Result);
        }
        match self.state {
            State::Working if !busy => Some(Expected::RequestOrEnd),
            State::Idle if !self.notifications.is_empty() => Some(Expected::WakeUp),
            _ => None,
        }
    }
}

impl std::fmt::Display for Expected<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::RequestOrEnd => write!(out, "the next request or the end"),
            Self::ToolProgress(tool) => write!(out, "the start or the result of tool call {tool}"),
            Self::Result => write!(out, "the result message"),
            Self::WakeUp => write!(out, "the wake-up"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEAD: usize = 0;
    const CHILD: usize = 1;
    const PARALLEL: ToolKind = ToolKind { timed: true, overlaps: true };
    const SERIAL: ToolKind = ToolKind { timed: true, overlaps: false };

    /// A lead whose response has called these tools.
    fn after_calling(tools: &[(&str, ToolKind)]) -> ClientTracker {
        let mut tracker = ClientTracker::default();
        tracker.requested(LEAD, false);
        for &(id, kind) in tools {
            tracker.tool_called(LEAD, id.into(), kind);
        }
        tracker.response_ended(LEAD, tools.is_empty());
        tracker
    }

    #[test]
    fn a_background_subagent_is_followed_from_its_spawn_to_the_leads_wake_up() {
        let mut tracker = after_calling(&[("spawn", PARALLEL)]);
        assert_eq!(tracker.expected(), Some((LEAD, Expected::ToolProgress("spawn"))));
        tracker.started(CHILD);
        tracker.tool_done(LEAD, "spawn");
        assert_eq!(tracker.expected(), Some((LEAD, Expected::RequestOrEnd)));
        tracker.requested(LEAD, false);
        assert_eq!(tracker.expected(), Some((CHILD, Expected::RequestOrEnd)));
        tracker.requested(CHILD, false);
        assert_eq!(tracker.expected(), None);
        tracker.response_ended(LEAD, true);
        assert_eq!(tracker.expected(), Some((LEAD, Expected::Result)));
        tracker.result_printed(LEAD);
        assert_eq!(tracker.expected(), None);
        tracker.response_ended(CHILD, false);
        tracker.ended(CHILD, LEAD);
        tracker.notification_queued("spawn".into(), LEAD, LEAD);
        assert_eq!(tracker.expected(), Some((LEAD, Expected::WakeUp)));
        tracker.requested(LEAD, true);
        tracker.notification_delivered("spawn");
        tracker.response_ended(LEAD, true);
        tracker.result_printed(LEAD);
        assert_eq!(tracker.expected(), None);
    }

    #[test]
    fn a_tool_starts_beside_a_busy_one_only_if_both_may_overlap() {
        for (first, second, starts) in
            [(PARALLEL, PARALLEL, true), (PARALLEL, SERIAL, false), (SERIAL, PARALLEL, false)]
        {
            let mut tracker = after_calling(&[("first", first), ("second", second)]);
            tracker.tool_busy(LEAD, "first");
            assert_eq!(tracker.expected(), starts.then_some((LEAD, Expected::ToolProgress("second"))));
            tracker.tool_released(LEAD, "first");
            assert_eq!(tracker.expected(), Some((LEAD, Expected::ToolProgress("first"))));
        }
    }

    #[test]
    fn a_request_that_overtakes_a_line_is_not_expected_again() {
        let mut tracker = after_calling(&[]);
        tracker.requested(LEAD, true);
        assert_eq!(tracker.expected(), Some((LEAD, Expected::Result)));
        tracker.result_printed(LEAD);
        assert!(!tracker.is_idle(LEAD));
        tracker.requested(CHILD, false);
        tracker.started(CHILD);
        assert_eq!(tracker.expected(), None);
    }

    #[test]
    fn a_turn_that_a_hook_extends_prints_no_result() {
        let mut tracker = after_calling(&[]);
        tracker.requested(LEAD, false);
        assert_eq!(tracker.expected(), None);
    }

    #[test]
    fn the_lead_gets_the_notifications_of_a_parent_that_ends() {
        for parent_ends_first in [true, false] {
            let mut tracker = after_calling(&[]);
            tracker.result_printed(LEAD);
            tracker.requested(CHILD, false);
            if !parent_ends_first {
                tracker.notification_queued("nested".into(), CHILD, LEAD);
            }
            tracker.ended(CHILD, LEAD);
            if parent_ends_first {
                assert_eq!(tracker.expected(), None);
                tracker.notification_queued("nested".into(), CHILD, LEAD);
            }
            assert_eq!(tracker.expected(), Some((LEAD, Expected::WakeUp)));
        }
    }
}

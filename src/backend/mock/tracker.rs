//! What the CLI still owes in reaction to what it has been given. The virtual clock moves only when that is nothing.
//!
//! Waiting for quiet cannot replace this: an idle lead wakes silently, and up to 120 ms late.

use compact_str::CompactString;

/// What the ledger must know of a tool to tell when the CLI starts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ToolKind {
    /// It takes virtual time, so its start and its result are awaited. Any other tool is left to finish by itself.
    pub timed: bool,
    /// It may run beside other such tools.
    pub overlaps: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    /// It is due to send a request, or to end, once its tools are back.
    #[default]
    Working,
    /// Its request is being answered.
    Answered,
    /// A lead between turns.
    Idle,
    Ended,
}

#[derive(Debug)]
struct Tool {
    id: CompactString,
    kind: ToolKind,
    /// Its answer is being held, or its foreground subagent runs.
    busy: bool,
}

#[derive(Debug, Default)]
struct AgentProgress {
    state: State,
    /// The tools of its last response that are not back yet.
    tools: Vec<Tool>,
    /// The background tasks whose end it has not been told of.
    mail: Vec<CompactString>,
    /// A lead has ended its turn, and the result message is yet to be read.
    owes_result: bool,
}

/// Agents are known by their index in the trial.
#[derive(Debug, Default)]
pub struct ClientTracker {
    accounts: Vec<AgentProgress>,
}

/// Something that the CLI is yet to do.
#[derive(Debug)]
pub enum Expected<'a> {
    /// A request, or the agent's end.
    Turn,
    Start(&'a str),
    WakeUp,
    Result,
}

impl ClientTracker {
    fn account(&mut self, agent: usize) -> &mut AgentProgress {
        if self.accounts.len() <= agent {
            self.accounts.resize_with(agent + 1, || AgentProgress { state: State::Ended, ..AgentProgress::default() });
        }
        &mut self.accounts[agent]
    }

    /// A subagent has been started or resumed.
    pub fn started(&mut self, agent: usize) {
        // Its request can overtake the line that announces it.
        if self.account(agent).state != State::Answered {
            self.account(agent).state = State::Working;
        }
    }

    /// A request has arrived. Unless notifications have `woken` the agent, its turn went on, as a hook can make it.
    pub fn requested(&mut self, agent: usize, woken: bool) {
        let account = self.account(agent);
        account.owes_result &= woken;
        account.state = State::Answered;
        account.tools.clear();
    }

    /// A request has told some agent of the end of the task that `tool` started.
    pub fn delivered(&mut self, tool: &str) {
        self.accounts.iter_mut().for_each(|account| account.mail.retain(|waiting| waiting != tool));
    }

    pub fn asked_for(&mut self, agent: usize, id: CompactString, kind: ToolKind) {
        self.account(agent).tools.push(Tool { id, kind, busy: false });
    }

    pub fn answered(&mut self, agent: usize, ends_turn: bool) {
        if self.is_answering(agent) {
            self.account(agent).owes_result = ends_turn;
            self.account(agent).state = State::Working;
        }
    }

    fn is_answering(&self, agent: usize) -> bool {
        self.accounts.get(agent).is_some_and(|account| account.state == State::Answered)
    }

    pub fn tool_busy(&mut self, agent: usize, id: &str) {
        self.account(agent).tools.iter_mut().filter(|tool| tool.id == id).for_each(|tool| tool.busy = true);
    }

    /// Nothing holds a tool up any more. Its result is still awaited, since the next one could overtake it.
    pub fn tool_due(&mut self, agent: usize, id: &str) {
        self.account(agent).tools.iter_mut().filter(|tool| tool.id == id).for_each(|tool| tool.busy = false);
    }

    pub fn tool_done(&mut self, agent: usize, id: &str) {
        self.account(agent).tools.retain(|tool| tool.id != id);
    }

    /// A lead has ended a turn with a result message.
    pub fn rested(&mut self, lead: usize) {
        self.account(lead).owes_result = false;
        // Its next request can overtake the result's line.
        if !self.is_answering(lead) {
            self.account(lead).state = State::Idle;
            self.account(lead).tools.clear();
        }
    }

    /// A subagent has ended. What it was never told passes to the lead.
    pub fn ended(&mut self, agent: usize, lead: usize) {
        let account =
            std::mem::replace(self.account(agent), AgentProgress { state: State::Ended, ..AgentProgress::default() });
        self.account(lead).mail.extend(account.mail);
    }

    /// The background task that `parent` started with `tool` has ended.
    pub fn post(&mut self, tool: CompactString, parent: usize, lead: usize) {
        let reader = if self.account(parent).state == State::Ended { lead } else { parent };
        self.account(reader).mail.push(tool);
    }

    pub fn is_resting(&self, lead: usize) -> bool {
        self.accounts.get(lead).is_some_and(|account| account.state == State::Idle)
    }

    /// The first thing owed, and by whom.
    pub fn debt(&self) -> Option<(usize, Expected<'_>)> {
        self.accounts.iter().enumerate().find_map(|(agent, account)| Some((agent, account.debt()?)))
    }
}

impl AgentProgress {
    fn debt(&self) -> Option<Expected<'_>> {
        let (mut busy, mut all_overlap) = (false, true);
        for tool in &self.tools {
            if tool.busy {
                busy = true;
                all_overlap &= tool.kind.overlaps;
            } else if busy && !(all_overlap && tool.kind.overlaps) {
                break;
            } else if tool.kind.timed {
                return Some(Expected::Start(&tool.id));
            }
        }
        match self.state {
            _ if self.owes_result => Some(Expected::Result),
            State::Working if !busy => Some(Expected::Turn),
            State::Idle if !self.mail.is_empty() => Some(Expected::WakeUp),
            _ => None,
        }
    }
}

impl std::fmt::Display for Expected<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Turn => write!(out, "the next request or the end"),
            Self::Start(tool) => write!(out, "the start or the result of tool call {tool}"),
            Self::Result => write!(out, "the result message"),
            Self::WakeUp => write!(out, "the wake-up"),
        }
    }
}

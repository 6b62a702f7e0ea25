//! What a backend is told of the client's lines.

/// A change to the trial that a line has caused. Agents, tools and results are indices into the trial.
#[derive(Clone, Copy, Debug)]
pub enum TrialEvent {
    /// `tool` has started or resumed the subagent.
    Started {
        agent: usize,
        tool: usize,
        background: Option<bool>,
    },
    /// The subagent has ended. `tool` last started or resumed it.
    Ended {
        agent: usize,
        tool: Option<usize>,
    },
    ToolReturned(usize),
    Result(usize),
}

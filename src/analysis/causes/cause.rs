//! The reasons for which tokens are paid.

/// Why a token was paid for. A block keeps its cause each time that it is sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    LeadPrompt,
    Work,
    SubagentSetup,
    Inherited,
    Briefs,
    Reports,
    Receipts,
    WakeUps,
    FailedSpawns,
    CacheMisses,
    BrokenCalls,
    SideCalls,
    Unattributed,
}

/// An amount for each cause, indexed by `cause as usize`.
pub type ByCause<T> = [T; Cause::ALL.len()];

impl Cause {
    pub const ALL: [Self; 13] = [
        Self::LeadPrompt,
        Self::Work,
        Self::SubagentSetup,
        Self::Inherited,
        Self::Briefs,
        Self::Reports,
        Self::Receipts,
        Self::WakeUps,
        Self::FailedSpawns,
        Self::CacheMisses,
        Self::BrokenCalls,
        Self::SideCalls,
        Self::Unattributed,
    ];

    pub fn name(self) -> &'static str {
        self.name_and_meaning().0
    }

    pub fn meaning(self) -> &'static str {
        self.name_and_meaning().1
    }

    fn name_and_meaning(self) -> (&'static str, &'static str) {
        match self {
            Self::LeadPrompt => (
                "lead's prompt",
                "the lead's system prompt, tools (Agent is a large one) and context, and the user's words",
            ),
            Self::Work => ("the work", "tool calls, their results, thinking and the answer"),
            Self::SubagentSetup => ("subagent set-up", "each subagent's own system prompt, tools and context"),
            Self::Inherited => ("inherited history", "the parent's conversation, which a fork reads again"),
            Self::Briefs => ("briefs", "written by the parent, read by the subagent and kept in both histories"),
            Self::Reports => ("reports", "written by a subagent and read by its parent, with the client's wrapping"),
            Self::Receipts => ("launch receipts", "what the client tells the parent about each background launch"),
            Self::WakeUps => (
                "wake-ups",
                "extra calls in which the lead reads its history again, only to wait for a subagent or start the next",
            ),
            Self::FailedSpawns => {
                ("failed spawns", "briefs that were refused, the refusals, and subagents that failed")
            }
            Self::CacheMisses => {
                ("cache misses", "the extra price of history that was cached and had to be paid again")
            }
            Self::BrokenCalls => ("broken calls", "calls that were billed although their stream broke"),
            Self::SideCalls => ("side calls", "the client's own calls, such as titles and compaction"),
            Self::Unattributed => ("not told", "tokens that the log gives only as a sum"),
        }
    }

    /// Weights that put everything on this cause.
    pub(super) fn alone(self) -> ByCause<u64> {
        Self::ALL.map(|cause| u64::from(cause == self))
    }
}

//! How a command ends.

use std::process::ExitCode;

/// The exit codes, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done,
    /// An expectation failed, or a replay did not match.
    Unmet,
    /// The budget, an interrupt, a time-out, or a failure of the client or the upstream.
    Incomplete,
    /// The code of an error's kind, or of the user's command.
    Own(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Done => 0,
            Exit::Unmet => 1,
            Exit::Incomplete => 3,
            Exit::Own(code) => code,
        })
    }
}

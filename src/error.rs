//! The kinds of failure, and the exit code of each.

use std::fmt;

/// Why a call into agentfare could not do its work. A trial that fails is no error: it is in the run, with its ending.
#[derive(Debug)]
pub struct Error(anyhow::Error);

/// What an [`Error`] is due to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file, a name or an option is wrong, so the same call will fail again.
    Input,
    /// npm, the upstream or the CLI could not be used, so the same call may work later.
    Unavailable,
}

/// Added as context, it marks an error as one of [`ErrorKind::Unavailable`].
#[derive(Debug)]
pub(crate) struct Unavailable(pub &'static str);

impl Error {
    /// What the error is due to.
    pub fn kind(&self) -> ErrorKind {
        match self.0.downcast_ref::<Self>() {
            Some(inner) => inner.kind(),
            None if self.0.is::<Unavailable>() => ErrorKind::Unavailable,
            None => ErrorKind::Input,
        }
    }
}

impl ErrorKind {
    /// The code with which the command line exits on such an error.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Input => 2,
            Self::Unavailable => 3,
        }
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self(error)
    }
}

/// The message with all of its causes.
impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:#}", self.0)
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Unavailable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0)
    }
}

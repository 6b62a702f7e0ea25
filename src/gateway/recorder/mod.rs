//! Writes what the gateway sees into a trial: the HTTP calls, and the lines that the client prints.

mod calls;
mod event;
mod lines;

pub use calls::Recorder;
pub use event::TrialEvent;

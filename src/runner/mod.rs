//! Running trials in order: workspaces, jobs, shards, resuming and interrupts.

mod blocking;
mod interrupt;
mod options;
mod plan;
mod preflight;
mod program;
mod resume;
mod schedule;
mod snapshots;

mod trial;
mod trial_gateway;

pub use crate::claude::CliChoice;
pub use interrupt::Interrupt;
pub use options::{Backend, Options};
pub(crate) use program::{CommandOutcome, run_command};
pub(crate) use schedule::default_folder;
pub use schedule::{Finished, OnProgress, RunProgress, run};

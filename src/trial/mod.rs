//! The one record that every backend produces, and runs of it on disk.

mod call;
mod identity;
mod journal;
mod merge;
mod queries;
mod record;
mod run;
mod store;

pub use call::{Break, Call, Count, Moment, Request, Response, Said};
pub use identity::{Identity, LogStart};
pub use journal::Journal;
pub use record::{Agent, COMMAND_FAILED, Check, Ending, Gap, Notice, ResultMessage, Role, Route, ToolCall, Trial};
pub use run::{FORMAT, METHOD, Provenance, Run, Shard, Source};
pub use store::{Store, write_atomically};

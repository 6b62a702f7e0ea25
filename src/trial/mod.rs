//! The one record that every backend produces, and runs of it on disk.

mod call;
mod identity;
mod journal;
mod merge;
mod naming;
mod queries;
mod record;
mod run;
mod settings;
mod store;

pub use call::{Call, Compaction, Count, Disconnect, Moment, Request, Response, ResponseBlock};
pub use identity::{Identity, LogStart};
pub use journal::Journal;
pub use naming::{AgentNames, Spawn};
pub use record::{Agent, COMMAND_FAILED, Check, Ending, Gap, ResultMessage, Role, Route, SubagentEnd, ToolCall, Trial};
pub use run::{FORMAT, METHOD, Provenance, Run, Shard, Source};
pub use settings::TrialSettings;
pub use store::Store;

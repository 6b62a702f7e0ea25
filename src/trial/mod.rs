//! The one record that every backend produces, and runs of it on disk.

mod assumptions;
pub(crate) mod call;
mod identity;
mod journal;
mod merge;
mod naming;
mod queries;
pub(crate) mod record;
pub(crate) mod run;
mod settings;
pub(crate) mod store;

pub(crate) use assumptions::{Assumptions, Ranking};
pub use call::{Call, Compaction, Count, Moment};
pub(crate) use call::{Disconnect, Request, Response, ResponseBlock};
pub(crate) use identity::{Identity, LogStart};
pub(crate) use journal::Journal;
pub(crate) use naming::{AgentNames, Spawn};
pub use record::{Agent, Check, Ending, Gap, ResultMessage, Role, ToolCall, Trial};
pub(crate) use record::{COMMAND_FAILED, Route, SubagentEnd};
pub(crate) use run::{FORMAT, METHOD};
pub use run::{Provenance, Run, Shard, Source};
pub(crate) use settings::TrialSettings;
pub(crate) use store::Store;

pub use crate::api::{Charge, Tokens};

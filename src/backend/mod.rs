//! What answers as the model: the script, a recording or the real API, and the session that records it.

mod budget;
mod cast;
mod credential;
mod follow;
mod forward;
mod live;
mod lookup;
mod mock;
mod outlet;
mod prompt;
mod recorder;
mod remeter;
mod replay;
mod roster;
pub mod script;
mod session;
mod upstream;

pub use budget::{Budget, DEFAULT_BUDGET, unpriced};
pub use credential::{Credential, CredentialKind};
pub use forward::Flow;
pub use live::Live;
pub use lookup::Lookup;
pub use mock::{Mock, tool_kind};
pub use outlet::{Head, Outlet, Written};
pub use prompt::Prompt;
pub use recorder::{Event, Recorder};
pub use replay::Replay;
pub use roster::{Names, Sender, Spawn};
pub use session::{Arrival, Backend, Exchange, Input, Inputs, Session, Step, answer_offline};
pub use upstream::{ANTHROPIC, Probe, Unreachable, Upstream};

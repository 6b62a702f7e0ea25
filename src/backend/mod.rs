//! What answers as the model: the script, a recording or the real API, and the session that records it.

mod cast;
mod credential;
mod endpoint;
mod follow;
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

pub use credential::{Credential, CredentialKind};
pub use endpoint::Endpoint;
pub use live::{ANTHROPIC, Budget, DEFAULT_BUDGET, Flow, Live, Probe, Unreachable, Upstream, unpriced};
pub use lookup::Lookup;
pub use mock::{Mock, tool_kind};
pub use outlet::{Head, Outlet, Written};
pub use prompt::Prompt;
pub use recorder::{Event, Recorder};
pub use replay::Replay;
pub use roster::{Names, RequestClass, Sender, Spawn};
pub use session::{Arrival, Backend, Exchange, Input, Inputs, Received, Session, Step, answer_offline};

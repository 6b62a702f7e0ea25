//! What answers as the model behind the real client: the script, a recording or the real API.

mod live;
mod mock;
mod replay;

pub use live::{ANTHROPIC, Budget, DEFAULT_BUDGET, Live, Probe, Upstream, unpriced};
pub use mock::{Mock, tool_kind};
pub use replay::{RecordedResponses, Replay};

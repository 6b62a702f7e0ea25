//! The scripted model: what it does next, what that costs and how long it takes. `mock` and `sim` share it.

mod agent_state;
mod event_queue;
mod latency;
mod output;
mod policy;
mod response_cache;
mod scripted;
mod writer;

pub use event_queue::EventQueue;
pub use latency::{startup_ms, tool_ms};
pub use output::{OutputBlock, RESUME_TOOL, SEARCH_TOOL, ToolUse};
pub use response_cache::ResponseCache;
pub use scripted::{Reply, ScriptedModel, TimedBlocks};

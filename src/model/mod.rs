//! The scripted model: what it does next, what that costs and how long it takes. `mock` and `sim` share it.

mod agent_state;
mod compile;
mod event_queue;
mod latency;
mod output;
mod policy;
mod scripted;
mod thinking;
pub mod workload;
mod writer;

pub use compile::Compiler;
pub use event_queue::EventQueue;
pub use latency::{Speed, startup_ms, tool_ms};
pub use output::{OutputBlock, READ_TOOL, RESUME_TOOL, SEARCH_TOOL, ToolInput, ToolUse};
pub use scripted::{Rejection, Reply, ScriptedModel, TimedBlocks};
pub use workload::Workload;

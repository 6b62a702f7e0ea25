//! Time without waiting: the latency model, and the gates that release responses in order.

mod agenda;
mod evidence;
mod latency;
mod ledger;
mod order;
mod totals;

pub use agenda::Agenda;
pub use latency::{Speed, startup_ms, tool_ms};
pub use ledger::{Ledger, ToolKind};
pub use order::{Mark, recorded_order};

//! The Messages API and the CLI's stream-json. Only this module reads the text of a request.

mod size;
mod text;
mod usage;
mod view;

pub use size::Size;
pub use text::read_text;
pub use usage::{Charge, Charges, Tokens, Usage, is_default, usage_json};
pub use view::{AGENT_TOOL, Block, Fact, Kind, Marker, Markers, Outcome, View, chain, hash, is_agent_tool, opening};

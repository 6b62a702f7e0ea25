//! The Messages API and the CLI's stream-json. Only this module reads the text of a request.

mod assemble;
mod characters;
mod content;
pub mod emit;
pub mod line;
mod mask;
mod media;
pub mod pause;
mod request;
mod size;
mod text;
mod usage;
mod view;
pub mod wording;

pub use assemble::{Assembled, Assembler, Progress};
pub use content::{label, seen};
pub use mask::{CREDENTIAL, Locals, SHORTEST_SECRET, WORKSPACE, agent_placeholder, rewrite_strings, typical};
pub use request::{MAX_REQUEST_BYTES, Parsed, Reader};
pub use size::Size;
pub use text::{read_text, unquoted};
pub use usage::{Charge, Charges, Refusal, Tokens, Usage, is_default, usage_json, waive_refusals};
pub use view::{
    AGENT_TOOL, Block, Fact, Facts, GENERAL_PURPOSE, Kind, Marker, Markers, Outcome, Terms, View, chain, hash, hash_of,
    is_agent_tool, opening, turn, unanswered,
};
pub use wording::outcome;

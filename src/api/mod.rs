//! The Messages API: requests, streams and usage. Only this module reads the text of a request.

mod assemble;
mod characters;
mod content;
pub mod emit;
mod json;
mod mask;
mod media;
mod request;
mod size;
mod usage;
mod view;
pub mod wording;

pub use assemble::{Assembler, Progress};
pub use content::{label, result_text, seen, sized_tool_id};
pub use json::{is_default, rewrite_strings, unquoted};
pub use mask::{CREDENTIAL, Placeholders, SHORTEST_SECRET, WORKSPACE, agent_placeholder, typical};
pub use request::{MAX_REQUEST_BYTES, ParsedRequest, Reader};
pub use size::{OLDER_PER_NEWER, Size};
pub use usage::{Charge, Charges, Refusal, Tokens, Usage, usage_json, waive_refusals};
pub use view::{
    AGENT_TOOL, Block, BlockKind, Fact, Facts, GENERAL_PURPOSE, Marker, Markers, Outcome, RequestView, Terms, chain,
    hash, hash_of, is_agent_tool, opening, turn, unanswered,
};

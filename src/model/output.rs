//! The blocks of a scripted response.

use std::ops::Deref;
use std::sync::Arc;

use compact_str::CompactString;
use serde_json::{Map, Value, json};

use crate::api::{BlockKind, Size, chain, hash, typical};
use crate::scenario::PaddedText;

/// The tool that continues a subagent.
pub const RESUME_TOOL: &str = "SendMessage";
/// The tool that loads a deferred tool's definition.
pub const SEARCH_TOOL: &str = "ToolSearch";

/// One content block of a response.
#[derive(Clone, Debug)]
pub enum OutputBlock {
    Text(PaddedText),
    Call(ToolUse),
}

#[derive(Clone, Debug)]
pub struct ToolUse {
    pub id: CompactString,
    pub(super) wording: Arc<ToolInput>,
}

/// A tool call apart from its id.
#[derive(Debug)]
pub struct ToolInput {
    pub name: CompactString,
    pub input: Map<String, Value>,
    pub size: Size,
    /// The size of the file that the step has had written for this call.
    pub file_tokens: Option<u32>,
    /// Of the name and the input.
    pub hash: u64,
}

impl ToolInput {
    pub(super) fn new(name: &str, input: Map<String, Value>, file_tokens: Option<u32>) -> Arc<Self> {
        let json = serde_json::to_string(&input).unwrap_or_default();
        let size = Size::of_call(name, &typical(&json), input.len());
        Arc::new(Self { name: name.into(), input, size, file_tokens, hash: chain(hash(name), hash(json)) })
    }
}

impl Deref for ToolUse {
    type Target = ToolInput;
    fn deref(&self) -> &ToolInput {
        &self.wording
    }
}

impl OutputBlock {
    pub fn kind(&self) -> BlockKind {
        match self {
            Self::Text(_) => BlockKind::Text,
            Self::Call(_) => BlockKind::ToolUse,
        }
    }

    pub fn size(&self) -> Size {
        match self {
            Self::Text(text) => text.size(),
            Self::Call(call) => call.size,
        }
    }

    /// The block as the API would send it.
    pub fn block(&self) -> Value {
        match self {
            Self::Text(text) => json!({"type": "text", "text": text.text()}),
            Self::Call(call) => json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input}),
        }
    }
}

//! The blocks of a scripted response.

use std::ops::Deref;
use std::sync::Arc;

use compact_str::CompactString;
use serde_json::{Map, Value, json};

use crate::api::{AGENT_TOOL, BlockKind, Size, chain, hash, typical};
use crate::scenario::PaddedText;

/// The tool that continues a subagent.
pub const RESUME_TOOL: &str = "SendMessage";
/// The tool that loads a deferred tool's definition.
pub const SEARCH_TOOL: &str = "ToolSearch";
pub const READ_TOOL: &str = "Read";

/// One content block of a response.
#[derive(Clone, Debug)]
pub enum OutputBlock {
    Thinking(PaddedText),
    Text(PaddedText),
    Call(ToolUse),
}

#[derive(Clone, Debug)]
pub struct ToolUse {
    pub id: CompactString,
    pub(super) input: Arc<ToolInput>,
}

/// A tool call apart from its id.
#[derive(Clone, Debug, Default)]
pub struct ToolInput {
    pub name: CompactString,
    pub arguments: Map<String, Value>,
    pub size: Size,
    /// A hash of the name and the arguments.
    pub hash: u64,
    /// The size of the filler file that is written for this call before the trial.
    pub file_tokens: Option<u32>,
    /// The size that its result counts as, whatever the tool returns.
    pub result_tokens: Option<u32>,
    /// Its duration in virtual time, in addition to any latency of a fixture.
    pub duration_ms: u64,
    /// The share of its cached prefix that the request which led to it does not find.
    pub cache_miss_share: f64,
    /// The call does no real work, so it counts as done unless the client refuses it.
    pub is_stand_in: bool,
    /// The input of a spawn. The text of its brief is built only for a real CLI.
    pub spawn: Option<SpawnInput>,
}

#[derive(Clone, Debug)]
pub struct SpawnInput {
    pub brief: PaddedText,
    /// `None` where the call does not say.
    pub background: Option<bool>,
}

impl ToolInput {
    pub fn new(name: &str, arguments: Map<String, Value>) -> Self {
        let json = serde_json::to_string(&arguments).unwrap_or_default();
        let size = Size::of_call(name, &typical(&json), arguments.len());
        Self { name: name.into(), arguments, size, hash: chain(hash(name), hash(json)), ..Self::default() }
    }

    /// Makes a spawn from its `brief` and its other `arguments`.
    pub fn of_spawn(mut arguments: Map<String, Value>, brief: PaddedText) -> Self {
        let background = arguments.get("run_in_background").and_then(Value::as_bool);
        arguments.insert("prompt".to_owned(), "".into());
        let call = Self::new(AGENT_TOOL, arguments);
        let (size, hash) = (call.size + brief.size(), chain(call.hash, brief.size().1.into()));
        Self { size, hash, spawn: Some(SpawnInput { brief, background }), ..call }
    }

    pub fn argument(&self, name: &str) -> Option<&str> {
        self.arguments.get(name)?.as_str()
    }

    /// Whether the CLI runs it concurrently with other such calls.
    pub fn overlaps(&self) -> bool {
        matches!(self.name.as_str(), READ_TOOL | "Glob" | "Grep")
    }
}

impl Deref for ToolUse {
    type Target = ToolInput;

    fn deref(&self) -> &ToolInput {
        &self.input
    }
}

impl OutputBlock {
    pub fn kind(&self) -> BlockKind {
        match self {
            Self::Thinking(_) => BlockKind::Thinking,
            Self::Text(_) => BlockKind::Text,
            Self::Call(_) => BlockKind::ToolUse,
        }
    }

    pub fn size(&self) -> Size {
        match self {
            Self::Thinking(text) | Self::Text(text) => text.size(),
            Self::Call(call) => call.size,
        }
    }

    /// The block as the API would send it.
    pub fn block(&self) -> Value {
        match self {
            Self::Thinking(text) => json!({"type": "thinking", "thinking": text.text(), "signature": "scripted"}),
            Self::Text(text) => json!({"type": "text", "text": text.text()}),
            Self::Call(call) => {
                let mut arguments = call.arguments.clone();
                if let Some(spawn) = &call.spawn {
                    arguments["prompt"] = spawn.brief.text().into();
                }
                json!({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
            }
        }
    }
}

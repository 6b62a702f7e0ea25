//! The one view of a request: blocks with hashes, sizes, labels and facts, but no text.

use std::borrow::Borrow;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::json::is_default;
use super::size::Size;
use super::usage::{Charge, Tokens, usage_json};

/// The tool that starts a subagent.
pub const AGENT_TOOL: &str = "Agent";

/// The agent type of a spawn that names none.
pub const GENERAL_PURPOSE: &str = "general-purpose";

/// Whether `name` starts a subagent. Old CLI versions and the `init` line call the tool `Task`.
pub fn is_agent_tool(name: &str) -> bool {
    name == AGENT_TOOL || name == "Task"
}

/// A request in cache order: tools, system, messages.
#[derive(Clone, Debug, Default)]
pub struct RequestView {
    pub model: CompactString,
    pub blocks: Vec<Block>,
    pub markers: Markers,
    /// A hash of `tool_choice`, thinking and effort, which invalidate cached messages.
    pub settings: u64,
    pub terms: Terms,
}

/// What a request asks for that changes the price of its tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub fast: bool,
    pub us_only: bool,
}

impl Terms {
    pub fn charge(self, model: &str, tokens: Tokens) -> Charge {
        Charge { fast: self.fast, us_only: self.us_only, ..Charge::new(model, tokens) }
    }

    /// The `usage` object that reports `tokens` as billed on these terms.
    pub fn usage_json(self, tokens: Tokens) -> serde_json::Value {
        let mut usage = usage_json(tokens);
        if self.fast {
            usage["speed"] = "fast".into();
        }
        if self.us_only {
            usage["inference_geo"] = "us".into();
        }
        usage
    }
}

pub type Markers = SmallVec<Marker, 4>;

/// A cache breakpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    /// The index of the marked block.
    pub block: usize,
    /// The entry lives an hour, not five minutes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub long: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub kind: BlockKind,
    /// A tool's name for a definition, call or result. Otherwise what the text is, such as `CLAUDE.md`.
    pub label: CompactString,
    /// A hash of the content as sent, which is what the cache compares.
    pub exact: u64,
    /// A hash of the content with the CLI's volatile values masked.
    pub hash: u64,
    /// The size of the masked content.
    pub size: Size,
    /// The block is the first of its message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub opens: bool,
    #[serde(default, skip_serializing_if = "Facts::is_empty")]
    pub facts: Facts,
}

/// Most blocks have one at most.
pub type Facts = SmallVec<Fact, 1>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlockKind {
    /// A tool's definition.
    Tool,
    /// A definition that the model sees only after a tool search.
    DeferredTool,
    System,
    /// What the client adds to messages: the environment, CLAUDE.md, listings and reminders.
    Context,
    /// The user's words, or a subagent's brief.
    Prompt,
    /// An image or a document.
    Media,
    /// The model's earlier text.
    Text,
    Thinking,
    ToolUse,
    ToolResult,
    /// The notification that a background subagent has ended, with its report.
    Notification,
}

impl BlockKind {
    /// Whether the model wrote the block.
    pub fn is_output(self) -> bool {
        matches!(self, Self::Text | Self::Thinking | Self::ToolUse)
    }

    pub fn is_definition(self) -> bool {
        matches!(self, Self::Tool | Self::DeferredTool)
    }

    /// Whether the block comes before the messages.
    pub fn is_preamble(self) -> bool {
        self.is_definition() || self == Self::System
    }
}

/// What a block tells, without its text. An `id` is that of a `tool_use` block.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    /// The model called a tool.
    Called { id: CompactString },
    /// A tool call came back.
    Returned { id: CompactString, outcome: Outcome },
    /// A refusal says how many subagents may run at once.
    Cap { places: usize },
    /// The background task that the call started has ended.
    Notified { id: CompactString, failed: bool },
    /// A tool's result was too large, so the client has sent only a part of it.
    Shortened,
    /// The block holds a text that the scenario watches for.
    Seen { text: CompactString },
}

/// How a tool call came back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// With its result. For a spawn, that is the report of a foreground subagent.
    Done,
    /// A subagent now runs in the background.
    Launched,
    /// The concurrency cap refused the spawn.
    Capped,
    /// The client did not run it: no such tool or agent, no permission, or a hook said no.
    Refused,
    /// It ran and failed.
    Failed,
}

impl Outcome {
    pub fn is_error(self) -> bool {
        !matches!(self, Self::Done | Self::Launched)
    }

    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Capped | Self::Refused)
    }
}

impl RequestView {
    pub fn turn(&self) -> usize {
        turn(&self.blocks)
    }

    /// A hash of the whole request, with volatile values masked.
    pub fn fingerprint(&self) -> u64 {
        self.blocks.iter().fold(hash(self.model.as_bytes()), |hash, block| chain(hash, block.hash))
    }

    /// A hash of the conversation's first prompt.
    pub fn opening(&self) -> u64 {
        opening(&self.blocks)
    }
}

/// How many responses of the model the blocks hold.
pub fn turn<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> usize {
    blocks.into_iter().filter(|block| block.opens && block.kind.is_output()).count()
}

/// What a request gives the model to react to: the blocks after its last response.
pub fn unanswered<B: Borrow<Block>>(blocks: &[B]) -> &[B] {
    blocks.rsplit(|block| block.borrow().kind.is_output()).next().unwrap_or_default()
}

/// A hash of the prompt blocks that come before the model's first response.
pub fn opening<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> u64 {
    blocks
        .into_iter()
        .take_while(|block| !block.kind.is_output())
        .filter(|block| matches!(block.kind, BlockKind::Prompt | BlockKind::Media))
        .fold(0, |hash, block| chain(hash, block.hash))
}

/// The hash of a prefix followed by one more block.
pub fn chain(prefix: u64, next: u64) -> u64 {
    let mut bytes = [0; 16];
    bytes[..8].copy_from_slice(&prefix.to_le_bytes());
    bytes[8..].copy_from_slice(&next.to_le_bytes());
    hash(bytes)
}

/// The hash that stored runs use. It must never change.
pub fn hash(bytes: impl AsRef<[u8]>) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes.as_ref())
}

/// A hash of a value's JSON.
pub fn hash_of(value: &impl Serialize) -> u64 {
    hash(serde_json::to_vec(value).unwrap_or_default())
}

//! The fields of a line that an import reads. Everything else is checked and passed over, never copied.

use std::borrow::Cow;
use std::fmt;

use compact_str::CompactString;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use sonic_rs::LazyValue;

use super::facts::Time;
use crate::wire::Usage;

/// A line of a transcript or of stream-json. The two spell the session's id differently.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record<'a> {
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub subtype: Option<&'a str>,
    pub session_id: Option<&'a str>,
    #[serde(rename = "session_id")]
    pub stream_session: Option<&'a str>,
    pub parent_session_id: Option<&'a str>,
    pub uuid: Option<&'a str>,
    pub parent_uuid: Option<&'a str>,
    timestamp: Option<&'a str>,
    #[serde(rename = "written_at")]
    written_at: Option<&'a str>,
    pub version: Option<&'a str>,
    pub is_sidechain: Option<bool>,
    #[serde(alias = "agent_id")]
    pub agent_id: Option<&'a str>,
    /// The spawn of the subagent that a line of stream-json is from.
    #[serde(rename = "parent_tool_use_id")]
    pub spawn: Option<&'a str>,
    /// The spawn of the subagent whose line is nested in `data`.
    #[serde(rename = "parentToolUseID")]
    pub nested_spawn: Option<&'a str>,
    #[serde(borrow)]
    pub data: Option<Nested<'a>>,
    #[serde(borrow)]
    pub message: Option<Message<'a>>,
    #[serde(borrow, alias = "tool_use_result")]
    tool_use_result: Option<LazyValue<'a>>,
    #[serde(borrow)]
    pub ai_title: Option<Cow<'a, str>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Nested<'a> {
    pub agent_id: Option<&'a str>,
    #[serde(borrow)]
    pub message: Option<Box<Record<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Message<'a> {
    pub id: Option<&'a str>,
    pub model: Option<CompactString>,
    pub stop_reason: Option<&'a str>,
    pub usage: Option<Box<Usage>>,
    #[serde(borrow, deserialize_with = "blocks")]
    pub content: Vec<Block<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Block<'a> {
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub id: Option<&'a str>,
    pub name: Option<CompactString>,
    #[serde(borrow)]
    pub input: Option<LazyValue<'a>>,
    pub tool_use_id: Option<&'a str>,
    pub is_error: Option<bool>,
}

/// What is said of a subagent by the input of its spawn, by the spawn's result or by its `.meta.json`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct About {
    pub agent_id: Option<CompactString>,
    pub tool_use_id: Option<CompactString>,
    pub parent_agent_id: Option<CompactString>,
    #[serde(alias = "subagent_type")]
    pub agent_type: Option<CompactString>,
    pub description: Option<CompactString>,
    pub status: Option<CompactString>,
    pub resolved_model: Option<CompactString>,
    /// Of its last call only.
    pub usage: Option<Usage>,
}

impl<'a> Record<'a> {
    /// An error is a damaged line. Only a record that holds figures is damaged by having an unknown shape.
    pub fn parse(line: &'a str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Kind {
            #[serde(rename = "type")]
            kind: Option<serde_json::Value>,
        }
        sonic_rs::from_str(line).or_else(|error| {
            let kind = serde_json::from_str::<Kind>(line)?.kind.unwrap_or_default();
            if kind == "assistant" || kind == "result" {
                Err(serde::de::Error::custom(error))
            } else {
                Ok(Self::default())
            }
        })
    }

    pub fn time(&self) -> Time {
        Some(self.timestamp.or(self.written_at)?.parse::<jiff::Timestamp>().ok()?.as_millisecond())
    }

    /// What a tool's result says of the subagent that it ran, if it ran one.
    pub fn hand_back(&self) -> Option<About> {
        let result = self.tool_use_result.as_ref()?.as_raw_str();
        memchr::memmem::find(result.as_bytes(), b"\"agentId\"")?;
        serde_json::from_str(result).ok().filter(|about: &About| about.agent_id.is_some())
    }
}

/// `content` is a list of blocks, or a text, which has none.
fn blocks<'de: 'a, 'a, D: Deserializer<'de>>(input: D) -> Result<Vec<Block<'a>>, D::Error> {
    struct Blocks;
    impl<'de> Visitor<'de> for Blocks {
        type Value = Vec<Block<'de>>;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("a text or a list of blocks")
        }

        fn visit_bytes<E>(self, _: &[u8]) -> Result<Self::Value, E> {
            Ok(Vec::new())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, blocks: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(serde::de::value::SeqAccessDeserializer::new(blocks))
        }
    }
    // As bytes, a text may hold half a surrogate pair, which the CLI leaves where it cuts one short.
    input.deserialize_bytes(Blocks)
}

//! The fields of a line that an import reads. Everything else is checked and passed over, never copied.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use compact_str::CompactString;
use regex::Regex;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use sonic_rs::{JsonValueTrait, LazyValue};

use super::next_request::UserLine;
use super::text_size::ResponseBytes;
use super::time::Time;
use crate::api::wording::logged;
use crate::api::{Refusal, Usage, hash};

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
    pub data: Option<ProgressData<'a>>,
    #[serde(borrow)]
    pub message: Option<LogMessage<'a>>,
    #[serde(borrow, alias = "tool_use_result")]
    tool_use_result: Option<LazyValue<'a>>,
    #[serde(borrow)]
    pub ai_title: Option<Cow<'a, str>>,
    #[serde(alias = "request_id")]
    pub request_id: Option<&'a str>,
    /// The response that a safety classifier stopped. One without output has no line of its own.
    #[serde(alias = "refused_message_id")]
    pub refused_message_id: Option<&'a str>,
    /// The id that the CLI asked for, which has the region where the response's lacks it.
    #[serde(borrow)]
    pub requested_model: Option<Cow<'a, str>>,
    pub team_name: Option<CompactString>,
    pub agent_name: Option<CompactString>,
    pub entrypoint: Option<&'a str>,
    pub permission_mode: Option<&'a str>,
    #[serde(borrow)]
    permission_decision: Option<LazyValue<'a>>,
    #[serde(borrow, rename = "workflow_progress")]
    pub workflow_progress: Option<LazyValue<'a>>,
    /// The id of the `api-request` record that a response answers.
    pub request_ref: Option<&'a str>,
    #[serde(borrow)]
    id: Option<LazyValue<'a>>,
    #[serde(borrow)]
    cwd: Option<LazyValue<'a>>,
    is_meta: Option<bool>,
    /// Stream-json's word for `isMeta`.
    is_synthetic: Option<bool>,
    is_compact_summary: Option<bool>,
    #[serde(borrow, alias = "compact_metadata")]
    compact_metadata: Option<LazyValue<'a>>,
}

/// An entry of a workflow's progress in stream-json.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkflowAgent {
    /// An agent has none while it is queued.
    pub agent_id: Option<CompactString>,
    pub agent_type: Option<CompactString>,
    pub label: Option<CompactString>,
    pub state: Option<CompactString>,
    pub started_at: Time,
    pub last_progress_at: Time,
    /// A resumed workflow has its result from before.
    pub cached: Option<bool>,
}

/// What a tool's result says of how long it ran.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolTiming {
    #[serde(alias = "totalDurationMs")]
    duration_ms: Option<f64>,
    duration_seconds: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProgressData<'a> {
    #[serde(rename = "type")]
    pub kind: Option<&'a str>,
    pub elapsed_time_seconds: Option<f64>,
    pub agent_id: Option<&'a str>,
    #[serde(borrow)]
    pub message: Option<Box<Record<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LogMessage<'a> {
    pub id: Option<&'a str>,
    pub model: Option<CompactString>,
    pub stop_reason: Option<&'a str>,
    #[serde(borrow)]
    pub stop_details: Option<LazyValue<'a>>,
    pub usage: Option<Box<Usage>>,
    #[serde(borrow)]
    diagnostics: Option<LazyValue<'a>>,
    #[serde(borrow, deserialize_with = "content")]
    pub content: Content<'a>,
}

/// A message's content, which is a list of blocks or a plain text.
#[derive(Default)]
pub struct Content<'a> {
    pub blocks: Vec<LogBlock<'a>>,
    plain_text_bytes: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LogBlock<'a> {
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub id: Option<&'a str>,
    pub name: Option<CompactString>,
    #[serde(borrow)]
    pub input: Option<LazyValue<'a>>,
    pub tool_use_id: Option<&'a str>,
    pub is_error: Option<bool>,
    /// Of a `fallback` block.
    #[serde(borrow)]
    pub from: Option<LazyValue<'a>>,
    #[serde(borrow)]
    pub trigger: Option<LazyValue<'a>>,
    /// Only the sizes of these are read.
    #[serde(borrow)]
    text: Option<LazyValue<'a>>,
    #[serde(borrow)]
    thinking: Option<LazyValue<'a>>,
    #[serde(borrow)]
    signature: Option<LazyValue<'a>>,
    #[serde(borrow)]
    data: Option<LazyValue<'a>>,
    #[serde(borrow)]
    content: Option<LazyValue<'a>>,
}

/// What is said of a subagent by the input of its spawn, by the spawn's result or by its `.meta.json`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SubagentMeta {
    pub agent_id: Option<CompactString>,
    pub tool_use_id: Option<CompactString>,
    pub parent_agent_id: Option<CompactString>,
    #[serde(alias = "subagent_type")]
    pub agent_type: Option<CompactString>,
    pub description: Option<CompactString>,
    pub status: Option<CompactString>,
    pub resolved_model: Option<CompactString>,
    /// What a teammate is addressed by.
    pub name: Option<CompactString>,
    #[serde(alias = "team_name")]
    pub team_name: Option<CompactString>,
    /// The run of a workflow that was launched.
    pub run_id: Option<CompactString>,
    /// Of its last call only.
    pub usage: Option<Usage>,
}

impl<'a> Record<'a> {
    /// An error is a damaged line. Only a record that holds figures is damaged by having an unknown shape.
    pub fn parse(line: &'a str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct BlockType {
            #[serde(rename = "type")]
            kind: Option<serde_json::Value>,
        }
        sonic_rs::from_str(line).or_else(|error| {
            let kind = serde_json::from_str::<BlockType>(line)?.kind.unwrap_or_default();
            if kind == "assistant" || kind == "result" {
                Err(serde::de::Error::custom(error))
            } else {
                Ok(Self::default())
            }
        })
    }

    /// The id of an `api-request` record.
    pub fn id(&self) -> Option<&str> {
        self.id.as_ref()?.as_str()
    }

    /// The last name of the working folder, on Unix or Windows.
    pub fn project(&self) -> Option<CompactString> {
        self.cwd.as_ref()?.as_str()?.rsplit(['/', '\\']).find(|name| !name.is_empty()).map(Into::into)
    }

    /// How long the compaction took that a `compact_boundary` record marks.
    pub fn compaction_ms(&self) -> Option<u64> {
        let metadata = self.compact_metadata.as_ref()?;
        metadata.get("durationMs").or_else(|| metadata.get("duration_ms"))?.as_u64()
    }

    /// The kind of a line whose message has the role `user`.
    pub fn user_line(&self, message: &LogMessage, line: &str) -> UserLine {
        if message.content.blocks.iter().any(|block| block.kind == "tool_result") {
            UserLine::ToolResult
        } else if self.is_compact_summary == Some(true) {
            UserLine::Summary(message.bytes().text)
        } else if self.is_meta.or(self.is_synthetic) == Some(true) || line.contains(logged::NOTIFICATION) {
            UserLine::Injected
        } else {
            UserLine::Prompt
        }
    }

    pub fn is_dated(&self) -> bool {
        self.timestamp.or(self.written_at).is_some()
    }

    /// Whether the line says that a tool was allowed without asking the user.
    pub fn was_allowed_by_rule(&self) -> bool {
        let source = self.permission_decision.as_ref().and_then(|decision| decision.get("source"));
        source.is_some_and(|source| source.as_str() == Some("config"))
    }

    pub fn time(&self) -> Time {
        Some(self.timestamp.or(self.written_at)?.parse::<jiff::Timestamp>().ok()?.as_millisecond())
    }

    /// What a tool's result says of the subagent, teammate or workflow that it started, if it started one.
    pub fn handback(&self) -> Option<SubagentMeta> {
        static MARKERS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""(?:agentId|teammate_spawned|local_workflow)""#).expect("a valid pattern"));
        let result = self.tool_use_result.as_ref()?.as_raw_str();
        MARKERS.is_match(result).then(|| serde_json::from_str(result).ok())?
    }

    /// How long a tool ran, if its result says.
    pub fn ran_ms(&self) -> Option<i64> {
        let timing: ToolTiming = serde_json::from_str(self.tool_use_result.as_ref()?.as_raw_str()).ok()?;
        timing.duration_ms.or(timing.duration_seconds.map(|seconds| seconds * 1000.0)).map(|ms| ms.max(0.0) as i64)
    }
}

fn json_bytes(value: &Option<LazyValue>) -> u64 {
    value.as_ref().map_or(0, |value| value.as_raw_str().len() as u64)
}

impl LogMessage<'_> {
    pub fn bytes(&self) -> ResponseBytes {
        let mut bytes = ResponseBytes { text: self.content.plain_text_bytes, ..ResponseBytes::default() };
        for block in &self.content.blocks {
            bytes.text += json_bytes(&block.text);
            if matches!(block.kind, "thinking" | "redacted_thinking") {
                bytes.thinking_blocks += 1;
                bytes.thinking += json_bytes(&block.thinking);
                bytes.signatures += json_bytes(&block.signature) + json_bytes(&block.data);
            }
        }
        bytes
    }

    pub fn cache_miss_reason(&self) -> Option<CompactString> {
        self.diagnostics.as_ref()?.pointer(["cache_miss_reason", "type"])?.as_str().map(Into::into)
    }

    /// The attempts that this line says were declined, each with whether the line has kept its category.
    pub fn refusals(&self) -> Vec<(Refusal, bool)> {
        let value =
            |raw: &Option<LazyValue>| raw.as_ref().and_then(|raw| serde_json::from_str::<Value>(raw.as_raw_str()).ok());
        let mut refusals = Vec::new();
        for block in self.content.blocks.iter().filter(|block| block.kind == "fallback") {
            let whole = json!({"type": block.kind, "from": value(&block.from), "trigger": value(&block.trigger)});
            refusals.extend(Refusal::of_block(&whole).map(|refusal| (refusal, block.trigger.is_some())));
        }
        if self.stop_reason == Some("refusal") {
            let whole = json!({"stop_reason": self.stop_reason, "stop_details": value(&self.stop_details)});
            refusals.extend(Refusal::of_message(&whole).map(|refusal| (refusal, self.stop_details.is_some())));
        }
        refusals
    }
}

impl LogBlock<'_> {
    pub fn input_bytes(&self) -> u64 {
        json_bytes(&self.input)
    }

    /// The size of a tool's result. That of an image or a document says nothing about its tokens.
    pub fn result_bytes(&self) -> Option<u64> {
        let content = self.content.as_ref()?.as_raw_str();
        let has_media = content.starts_with('[') && content.contains("\"media_type\"");
        (!has_media).then_some(content.len() as u64)
    }

    /// A hash of the path of the file that a tool call reads or changes.
    pub fn target(&self) -> Option<u64> {
        let names_file = matches!(self.name.as_deref()?, "Read" | "Edit" | "MultiEdit" | "Write");
        self.input.as_ref().filter(|_| names_file)?.get("file_path")?.as_str().map(hash)
    }

    /// The `timeout` of a command, in milliseconds.
    pub fn timeout_ms(&self) -> Option<i64> {
        let input = self.input.as_ref().filter(|_| self.name.as_deref() == Some("Bash"))?;
        input.as_raw_str().contains("\"timeout\"").then(|| input.get("timeout")?.as_i64())?
    }
}

fn content<'de: 'a, 'a, D: Deserializer<'de>>(input: D) -> Result<Content<'a>, D::Error> {
    struct Blocks;
    impl<'de> Visitor<'de> for Blocks {
        type Value = Content<'de>;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("a text or a list of blocks")
        }

        fn visit_bytes<E>(self, text: &[u8]) -> Result<Self::Value, E> {
            Ok(Content { blocks: Vec::new(), plain_text_bytes: text.len() as u64 })
        }

        fn visit_seq<A: SeqAccess<'de>>(self, blocks: A) -> Result<Self::Value, A::Error> {
            let blocks = Vec::deserialize(serde::de::value::SeqAccessDeserializer::new(blocks))?;
            Ok(Content { blocks, plain_text_bytes: 0 })
        }
    }
    // As bytes, a text may hold half a surrogate pair, which the CLI leaves where it cuts one short.
    input.deserialize_bytes(Blocks)
}

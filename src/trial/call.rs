//! One call to the API, as it is stored.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{Block, Charges, Markers, Terms, Tokens, is_default};

/// When something happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(u64, u32)", into = "(u64, u32)")]
pub struct Moment {
    /// Milliseconds from the trial's start.
    pub ms: u64,
    /// Its position in the gateway's sequence of events, which a replay follows. It is 0 without a gateway.
    #[doc(hidden)]
    pub order: u32,
}

impl Moment {
    #[doc(hidden)]
    pub fn at(ms: u64) -> Self {
        Self { ms, order: 0 }
    }
}

impl From<(u64, u32)> for Moment {
    fn from((ms, order): (u64, u32)) -> Self {
        Self { ms, order }
    }
}

impl From<Moment> for (u64, u32) {
    fn from(moment: Moment) -> Self {
        (moment.ms, moment.order)
    }
}

/// One request to the Messages API, and its response.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    /// An index into the trial's agents.
    pub agent: usize,
    /// The model that the request named.
    pub model: CompactString,
    /// When the request was sent.
    pub sent: Moment,
    /// When the response began.
    pub begun_ms: Option<u64>,
    /// When the response ended.
    pub ended: Option<Moment>,
    /// Empty for a call that the API turned down, and for one whose usage is unknown.
    pub charges: Charges,
    /// Where the token counts come from.
    pub count: Count,
    /// It asks for a summary of its agent's context, which is full.
    #[serde(skip_serializing_if = "is_default")]
    pub compaction: bool,
    /// The part of the output that is thinking. `None` where the log shows no thinking. Only imports fill in this
    /// field and those up to `cache_miss_reason`.
    #[serde(skip_serializing_if = "is_default")]
    pub thinking_tokens: Option<u64>,
    /// `thinking_tokens` comes from the size of the thinking blocks, and not from the API.
    #[serde(skip_serializing_if = "is_default")]
    pub thinking_estimated: bool,
    /// Its output, thinking included, from the size of its text. It is present where the output in `charges` is a
    /// placeholder, or holds that of the agent's other calls.
    #[serde(skip_serializing_if = "is_default")]
    pub estimated_output: Option<u64>,
    /// It answers a user's prompt, or for a subagent a message from its parent.
    #[serde(skip_serializing_if = "is_default")]
    pub after_prompt: bool,
    /// The part of the trial's `idle_ms` that lies between the previous call, of any agent, and this one.
    #[serde(skip_serializing_if = "is_default")]
    pub idle_before_ms: u64,
    /// The compaction of its agent's context that came just before it.
    #[serde(skip_serializing_if = "is_default")]
    pub after_compaction: Option<Compaction>,
    /// Why the API did not find the request in the cache, such as `messages_changed`.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_miss_reason: Option<CompactString>,
    /// `None` for an import: logs do not hold requests.
    #[doc(hidden)]
    pub request: Option<Request>,
    #[doc(hidden)]
    pub response: Option<Box<Response>>,
}

/// What a log tells of a compaction, whose own call it lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Compaction {
    /// The size of the summary that replaced the context.
    #[serde(skip_serializing_if = "is_default")]
    pub summary_bytes: Option<u64>,
    /// How long it took.
    #[serde(skip_serializing_if = "is_default")]
    pub duration_ms: Option<u64>,
}

/// Where a call's token counts come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Count {
    /// The API's own usage.
    Measured,
    /// The token estimate and the cache model.
    Modelled,
    /// A replay of a changed request: what was recorded, plus an estimate of the difference.
    Remetered {
        /// The charges of the recorded call.
        recorded: Box<Charges>,
    },
    /// The usage was cut short, or is a placeholder.
    AtLeast,
    /// The call went out and no usage came back.
    #[default]
    Unknown,
}

/// A request as its predecessor plus new blocks. [`super::Trial::blocks`] puts it together again.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// The index of an earlier call whose request this one begins like.
    pub base: Option<usize>,
    /// How many of that request's blocks it begins with, byte for byte.
    pub kept: usize,
    pub added: Vec<Block>,
    pub markers: Markers,
    pub settings: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub terms: Terms,
}

/// A response, with placeholders for the trial's folders and agent ids.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Response {
    pub status: u16,
    /// The headers that steer a client's retries.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
    /// The message without its content, with the final usage. For an HTTP error, the body.
    pub message: Value,
    pub content: Vec<ResponseBlock>,
    /// The `error` event that ended the stream.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<Value>,
    /// The stream ended before `message_stop`.
    #[serde(skip_serializing_if = "is_default")]
    pub cut: bool,
    /// How the connection ended, if not in good order.
    #[serde(skip_serializing_if = "is_default")]
    pub broken: Option<Disconnect>,
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Disconnect {
    /// The upstream dropped it.
    Reset,
    /// The client hung up.
    Abandoned,
}

/// A content block, and when it ended.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResponseBlock {
    pub at: Moment,
    pub block: Value,
    /// The stream ended inside the block.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unfinished: bool,
}

impl Call {
    /// The sum of its charges' tokens.
    pub fn tokens(&self) -> Tokens {
        self.charges.iter().map(|charge| charge.tokens).sum()
    }

    /// The terms that its request asked for.
    pub(crate) fn terms(&self) -> Terms {
        self.request.as_ref().map(|request| request.terms).unwrap_or_default()
    }

    /// Whether its charges are all that it was billed.
    pub fn is_counted(&self) -> bool {
        !matches!(self.count, Count::AtLeast | Count::Unknown)
    }

    /// False for the entry in which an import keeps output that belongs to other calls.
    pub(crate) fn is_request(&self) -> bool {
        !self.charges.iter().any(|charge| charge.summed && charge.tokens.prompt() == 0)
    }

    /// Whether the API turned the request down for its size.
    pub(crate) fn was_too_long(&self) -> bool {
        self.response.as_ref().is_some_and(|response| {
            let message = response.message["error"]["message"].as_str().unwrap_or_default();
            response.status == 413 || message.starts_with(crate::api::wording::TOO_LONG)
        })
    }

    /// Whether the API turned the call down, or its stream broke.
    pub fn failed(&self) -> bool {
        self.response.as_ref().is_some_and(|response| response.status != 200 || response.cut)
    }
}

#[doc(hidden)]
impl Response {
    pub fn text(&self) -> String {
        self.content.iter().filter_map(|content| content.block["text"].as_str()).collect()
    }
}

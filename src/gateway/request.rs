//! A request that has reached the gateway, and what its headers say of its sender.

use axum::http::request::Parts;
use bytes::Bytes;
use compact_str::CompactString;

use super::response::ResponseSender;
use crate::api::ParsedRequest;

/// An HTTP request, and the sender for its response.
#[derive(Debug)]
pub struct HttpExchange {
    pub parts: Parts,
    pub body: Bytes,
    pub response_sender: ResponseSender,
}

/// A call to the Messages API.
#[derive(Debug)]
pub struct MessageRequest {
    pub sender: Sender,
    pub request: ParsedRequest,
    pub exchange: HttpExchange,
}

/// What a request's headers say of its sender. Old CLI versions and other programs say nothing.
#[derive(Clone, Debug, Default)]
pub struct Sender {
    pub agent: Option<CompactString>,
    pub session: Option<CompactString>,
    pub class: Option<RequestClass>,
    /// The id of the subagent that started this one.
    pub parent: Option<CompactString>,
    pub agent_type: Option<CompactString>,
}

/// What the CLI says that a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestClass {
    Lead,
    Subagent,
    /// A subagent that a `Workflow` script has started.
    Workflow,
    /// A summary of the context of the agent that it names, or else of the lead's.
    Compaction,
    /// The CLI's own call, such as a title, a prompt hook, or a reply beside the conversation.
    Side,
}

impl RequestClass {
    /// A class that a later CLI adds is a subagent's if it names one, since its cost must not hide among side calls.
    pub fn of(header: &str, names_agent: bool) -> Self {
        match header {
            "main" => Self::Lead,
            "workflow" => Self::Workflow,
            "compaction" => Self::Compaction,
            "auxiliary" | "side_reply" => Self::Side,
            _ if header == "subagent" || names_agent => Self::Subagent,
            _ => Self::Side,
        }
    }
}

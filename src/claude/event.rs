//! What the code that drives a client reports about it.

use std::sync::Arc;

use compact_str::CompactString;
use tokio::sync::oneshot;

use super::prompt_hook::HeldPrompt;
use super::stream_json::Line;

#[derive(Debug)]
pub enum ClientEvent {
    /// The client's output can be read, so its lines will follow.
    Observed,
    Line(Line),
    /// The CLI waits in the hook for a prompt or a notification.
    Prompt(HeldPrompt),
    /// A fixture tool has been called. It answers when `release` is dropped.
    Fixture {
        id: CompactString,
        release: oneshot::Sender<()>,
    },
    /// The user has waited this many milliseconds before the next prompt.
    Paused(u64),
}

pub type ClientEvents = Arc<dyn Fn(ClientEvent) + Send + Sync>;

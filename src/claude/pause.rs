//! Pausing an idle lead. The CLI takes up one prompt at a time, so notifications queue while a hook holds a prompt
//! of agentfare's. The hook then blocks that prompt, and no model ever sees it.

use serde_json::{Value, json};
use tokio::sync::mpsc::WeakUnboundedSender;

use super::stream_json::{self, PAUSE_PROMPT, is_pause_hook};

pub fn begin() -> Value {
    stream_json::user_message(PAUSE_PROMPT)
}

/// The reply to the hook `request` that holds the pause's prompt.
pub fn end(request: &str) -> Value {
    let mut reply = stream_json::hook_reply(request);
    reply["response"]["response"] = json!({"decision": "block", "reason": PAUSE_PROMPT});
    reply
}

/// Picks out the lines that the CLI prints only because of a pause.
#[derive(Debug, Default)]
pub struct PauseFilter {
    paused: bool,
}

impl PauseFilter {
    /// Whether `line` is one of them. It must be called for every line, in order.
    pub fn matches(&mut self, line: &Value) -> bool {
        self.paused |= is_pause_hook(line);
        match (line["type"].as_str(), line["subtype"].as_str()) {
            (Some("result"), _) => std::mem::take(&mut self.paused),
            (Some("system"), Some("init" | "informational")) => self.paused,
            _ => line["message"]["content"] == PAUSE_PROMPT,
        }
    }
}

/// Sends a line to a CLI. Returns false if that has gone.
pub fn send(cli: &WeakUnboundedSender<Value>, line: Value) -> bool {
    cli.upgrade().is_some_and(|cli| cli.send(line).is_ok())
}

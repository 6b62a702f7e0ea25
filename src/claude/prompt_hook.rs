//! A prompt that waits in the hook which the CLI calls for every prompt and notification.

use compact_str::CompactString;
use serde_json::Value;
use tokio::sync::mpsc::WeakUnboundedSender;

use super::{pause, stream_json};

/// A prompt that the CLI is about to take up. Dropping it lets the CLI go on.
#[derive(Debug)]
pub struct HeldPrompt {
    pub session: CompactString,
    pub request: String,
    pub is_pause: bool,
    /// Weak, since the CLI's input must close when its driver is done.
    pub cli: WeakUnboundedSender<Value>,
}

impl Drop for HeldPrompt {
    fn drop(&mut self) {
        pause::send(
            &self.cli,
            if self.is_pause { pause::end(&self.request) } else { stream_json::hook_reply(&self.request) },
        );
    }
}

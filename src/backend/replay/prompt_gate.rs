//! Holding a lead between its turns, through the hook that the CLI calls for every prompt and notification.

use serde_json::Value;
use tokio::sync::mpsc::WeakUnboundedSender;

use crate::claude::{HeldPrompt, pause};

/// Controls when one session's lead begins a turn. It is created only once the hook has fired.
#[derive(Debug)]
pub(super) struct PromptGate {
    cli: WeakUnboundedSender<Value>,
    pub held: Option<HeldPrompt>,
    pausing: bool,
}

impl PromptGate {
    pub fn new(first: &HeldPrompt) -> Self {
        Self { cli: first.cli.clone(), held: None, pausing: false }
    }

    /// Asks the lead to pause. Returns true once it is paused, or if the CLI has exited.
    pub fn pause(&mut self) -> bool {
        if !std::mem::replace(&mut self.pausing, true) && !pause::send(&self.cli, pause::begin()) {
            return true;
        }
        // Something that the replay does not steer, such as a shell job, has woken the lead first.
        self.held.take_if(|prompt| !prompt.is_pause);
        self.held.is_some()
    }

    pub fn resume(&mut self) {
        self.pausing = false;
        self.held.take_if(|prompt| prompt.is_pause);
    }
}

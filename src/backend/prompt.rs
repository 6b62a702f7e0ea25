//! Holding a lead between its turns, through the hook that the CLI calls for every prompt and notification.

use compact_str::CompactString;
use serde_json::Value;
use tokio::sync::mpsc::WeakUnboundedSender;

use crate::wire::{line, pause};

/// A prompt that the CLI is about to take up. Dropping it lets the CLI go on.
#[derive(Debug)]
pub struct Prompt {
    pub session: CompactString,
    pub request: String,
    pub is_pause: bool,
    /// Weak, since the CLI's input must close when its driver is done.
    pub cli: WeakUnboundedSender<Value>,
}

impl Drop for Prompt {
    fn drop(&mut self) {
        send(&self.cli, if self.is_pause { pause::end(&self.request) } else { line::hook_reply(&self.request) });
    }
}

fn send(cli: &WeakUnboundedSender<Value>, line: Value) -> bool {
    cli.upgrade().is_some_and(|cli| cli.send(line).is_ok())
}

/// The way into one session's turns. There is one only once the hook has been seen to work.
#[derive(Debug)]
pub(super) struct Turnstile {
    cli: WeakUnboundedSender<Value>,
    pub held: Option<Prompt>,
    pausing: bool,
}

impl Turnstile {
    pub fn new(first: &Prompt) -> Self {
        Self { cli: first.cli.clone(), held: None, pausing: false }
    }

    /// Pauses the lead. Returns false until it is paused, unless it has gone.
    pub fn pause(&mut self) -> bool {
        if !std::mem::replace(&mut self.pausing, true) && !send(&self.cli, pause::begin()) {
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

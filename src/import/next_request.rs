//! What the lines since an agent's last response say about its next request: when it was sent, and what caused it.

use super::time::Time;
use crate::trial::Compaction;

/// A response that begins later than this after a user's line was asked for by something unlogged.
const LONGEST_WAIT_MS: i64 = 3_600_000;

/// The kinds of line with the role `user`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserLine {
    ToolResult,
    Prompt,
    /// Text that the CLI adds, such as a skill's body or the notification of a background task.
    Injected,
    /// The summary of a compaction, with its size in bytes.
    Summary(u64),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct NextRequest {
    /// The time of the last user line.
    pub ready: Time,
    /// The last user line is not a tool's result.
    pub follows_text: bool,
    has_tool_results: bool,
    /// When the agent, which had ended its turn, was given something to do.
    woken: Time,
    after_prompt: bool,
    compaction: Option<Compaction>,
}

/// When and why a request was sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trigger {
    pub woken: Time,
    pub after_prompt: bool,
    pub compaction: Option<Compaction>,
}

impl NextRequest {
    pub fn add_line(&mut self, line: UserLine, time: Time) {
        (self.ready, self.follows_text) = (time, line != UserLine::ToolResult);
        match line {
            UserLine::ToolResult => self.has_tool_results = true,
            UserLine::Prompt => (self.woken, self.after_prompt) = (time, true),
            UserLine::Injected if !self.has_tool_results && self.compaction.is_none() => self.woken = time,
            UserLine::Injected => {}
            UserLine::Summary(bytes) => self.compaction.get_or_insert_default().summary_bytes = Some(bytes),
        }
    }

    pub fn add_compaction(&mut self, duration_ms: Option<u64>) {
        self.compaction = Some(Compaction { duration_ms, summary_bytes: None });
    }

    /// When the request was sent, if the lines tell, and why. Its response has its first line at `answered`.
    pub fn sent(self, answered: Time) -> (Time, Trigger) {
        let trigger = Trigger { woken: self.woken, after_prompt: self.after_prompt, compaction: self.compaction };
        match answered.zip(self.ready).map(|(answered, ready)| answered - ready) {
            Some(0..LONGEST_WAIT_MS) => (self.ready, trigger),
            Some(LONGEST_WAIT_MS..) => (None, Trigger { woken: answered, ..trigger }),
            _ => (None, Trigger { woken: None, ..trigger }),
        }
    }
}

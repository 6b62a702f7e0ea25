//! What the scripted model has put into words so far. A sweep says the same things in trial after trial.

use std::sync::Arc;

use compact_str::{CompactString, format_compact};
use rustc_hash::FxHashMap;

use super::output::ToolInput;
use crate::api::hash_of;
use crate::scenario::{Items, PaddedText, Script};

/// It holds the phrases of one script, and so no more than that script's largest trial says.
#[derive(Debug, Default)]
pub struct ResponseCache {
    script: u64,
    pub(super) ids: Ids,
    /// By the round's place in the script, and the item.
    pub(super) steps: FxHashMap<(usize, usize), Vec<Arc<ToolInput>>>,
    pub(super) spawns: FxHashMap<SpawnKey, Arc<ToolInput>>,
    /// By the item.
    pub(super) reports: FxHashMap<usize, PaddedText>,
    /// By how many subagents are left.
    pub(super) waits: FxHashMap<usize, PaddedText>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct SpawnKey {
    pub item: usize,
    pub forks: bool,
    pub asks_for_foreground: bool,
    /// It overrides the subagent's own.
    pub model: Option<CompactString>,
}

/// The ids of a trial's tool calls.
#[derive(Debug, Default)]
pub(super) struct Ids {
    made: Vec<CompactString>,
    used: usize,
}

impl Ids {
    pub fn next(&mut self) -> CompactString {
        self.used += 1;
        if self.made.len() < self.used {
            self.made.push(format_compact!("toolu_{:017}", self.used));
        }
        self.made[self.used - 1].clone()
    }
}

impl ResponseCache {
    /// This book if its phrases are those of `script`, whatever the number of items and steps, or else an empty one.
    pub(super) fn for_script(self, script: &Script) -> Self {
        let listed = if let Items::Listed(listed) = &script.items { listed.as_slice() } else { &[] };
        let sizes = (script.brief_tokens, script.report_tokens, script.waiting_tokens, script.size_scale);
        let script = hash_of(&(listed, &script.before, &script.steps, &script.delegate_to, &script.spawn, sizes));
        let ids = Ids { used: 0, ..self.ids };
        if self.script == script { Self { ids, ..self } } else { Self { script, ids, ..Self::default() } }
    }
}

//! A recording as a table of answers, for `serve`: a request is matched by itself, in any order.

use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use rustc_hash::FxHashMap;

use super::mismatch::{PromptHashes, changed_prompt};
use crate::api::{ParsedRequest, Placeholders, opening, turn};
use crate::gateway::{Input, Playback, answer_offline};
use crate::trial::{Response, Run};

struct Entry {
    model: String,
    /// The exact and the masked hash of the request's last blocks, from the end.
    tail: Vec<(u64, u64)>,
    blocks: usize,
    prompts: PromptHashes,
    response: Response,
    failed: bool,
    used: AtomicBool,
}

/// How many blocks tell apart requests of the same conversation and turn.
const TAIL: usize = 64;

pub struct RecordedResponses {
    /// By the hash of the conversation's first prompt, and the turn.
    entries: FxHashMap<(u64, usize), Vec<Entry>>,
    token_counts: Vec<(u64, u64)>,
    placeholders: Placeholders,
    repeat: bool,
    allow_changed_prompts: bool,
}

impl RecordedResponses {
    /// With `repeat`, a call can be answered any number of times. Otherwise once.
    pub fn new(run: &Run, placeholders: Placeholders, repeat: bool, allow_changed_prompts: bool) -> Self {
        let mut entries = FxHashMap::<_, Vec<_>>::default();
        for trial in &run.trials {
            for (index, call) in trial.calls.iter().enumerate().filter(|(_, call)| call.request.is_some()) {
                let Some(response) = call.response.as_deref().cloned() else { continue };
                let blocks = trial.blocks(index);
                let turn = turn(blocks.iter().copied());
                let tail = blocks.iter().rev().take(TAIL).map(|block| (block.exact, block.hash)).collect();
                let entry = Entry {
                    model: call.model.to_string(),
                    tail,
                    blocks: blocks.len(),
                    prompts: PromptHashes::of(blocks.iter().copied()),
                    response,
                    failed: call.failed(),
                    used: false.into(),
                };
                entries.entry((opening(blocks), turn)).or_default().push(entry);
            }
        }
        Self {
            entries,
            token_counts: run.trials.iter().flat_map(|trial| trial.token_counts.clone()).collect(),
            placeholders,
            repeat,
            allow_changed_prompts,
        }
    }

    pub fn calls(&self) -> usize {
        self.entries.values().map(Vec::len).sum()
    }

    fn find(&self, request: &ParsedRequest) -> Result<&Entry, String> {
        let view = &request.view;
        let turn = view.turn();
        let candidates = self.entries.get(&(view.opening(), turn)).ok_or_else(|| {
            format!("the recording has no turn {} of a conversation that begins with this prompt", turn + 1)
        })?;
        let likeness = |entry: &Entry| {
            let pairs = || entry.tail.iter().zip(view.blocks.iter().rev());
            let alike = pairs().filter(|((_, hash), block)| *hash == block.hash).count();
            let same = pairs().filter(|((exact, _), block)| *exact == block.exact).count();
            // Repeating a failure would keep a client retrying for ever.
            (entry.model == view.model, alike, entry.blocks == view.blocks.len(), self.repeat && !entry.failed, same)
        };
        let mut ranked: Vec<_> = candidates.iter().collect();
        ranked.sort_by_cached_key(|entry| std::cmp::Reverse(likeness(entry)));
        let is_free = |entry: &&Entry| self.repeat || !entry.used.swap(true, Ordering::Relaxed);
        let entry =
            ranked.into_iter().find(is_free).ok_or("this call has been answered already: serve with --repeat")?;
        match entry.response.content.iter().find(|stored| stored.block["type"] == "tool_use") {
            Some(call) if !self.allow_changed_prompts && !entry.prompts.matches(request) => {
                Err(changed_prompt(call.block["name"].as_str().unwrap_or_default()))
            }
            _ => Ok(entry),
        }
    }

    /// Answers a request. Returns why, if the recording has no answer for it.
    pub fn answer(&self, input: Input) -> Option<String> {
        match input {
            Input::Message(incoming) => match self.find(&incoming.request) {
                Ok(entry) => {
                    Playback::new(incoming.exchange.response_sender, entry.response.clone(), incoming.request.stream)
                        .all(&self.placeholders)
                }
                Err(miss) => {
                    incoming.exchange.response_sender.refuse(StatusCode::BAD_REQUEST, &miss);
                    return Some(miss);
                }
            },
            Input::Other(other) => answer_offline(other.0, other.1.as_ref(), &self.token_counts),
            _ => {}
        }
        None
    }
}

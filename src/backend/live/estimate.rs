//! What the budget takes a call to cost until the upstream has counted it. No estimate from here enters a report.

use std::time::Duration;

use crate::api::{BlockKind, Charge, ParsedRequest, Size, Tokens};
use crate::pricing::Prices;
use crate::tokens::{Meter, Prefix};
use crate::trial::Trial;

/// The estimate is low on repetitive text, so no text counts as fewer tokens than its bytes divided by this.
const BYTES_PER_TOKEN: u64 = 4;
/// Thinking is billed in full but streamed as a summary or not at all, so it is counted by the clock, at a high rate.
const THINKING_TOKENS_PER_S: f64 = 150.0;
/// The most that any model writes, for a request that sets no limit.
const MAX_OUTPUT: u64 = 128_000;

/// A request that has yet to be sent.
#[derive(Clone, Debug)]
pub(super) struct Estimate {
    /// Its input, if nothing is found in the cache.
    pub uncached: Charge,
    /// Its input, if the cache still holds what the agent's last call left there.
    pub likely: Charge,
    pub max_tokens: u64,
    pub streams: bool,
}

fn meter(model: &str) -> Meter {
    Meter::new(model, Prices::built_in())
}

impl Estimate {
    pub fn of(request: &ParsedRequest, trial: &Trial, agent: usize) -> Self {
        let view = &request.view;
        let estimated = Prefix::of(meter(&view.model), 0, &view.blocks).tokens();
        let bytes: usize = request.texts.iter().map(|text| text.len()).sum();
        let written = |count: u64| match view.markers.iter().map(|marker| marker.long).max() {
            None => Tokens { input: count, ..Tokens::default() },
            Some(false) => Tokens { cache_write_5m: count, ..Tokens::default() },
            Some(true) => Tokens { cache_write_1h: count, ..Tokens::default() },
        };
        let previous = trial.calls.iter().rfind(|call| call.agent == agent && !call.charges.is_empty());
        let previous = previous.map(|call| call.tokens()).unwrap_or_default();
        let cache_read = (previous.cache_read + previous.cache_write()).min(estimated);
        Self {
            uncached: view.terms.charge(&view.model, written(estimated.max(bytes as u64 / BYTES_PER_TOKEN))),
            likely: view.terms.charge(&view.model, Tokens { cache_read, ..written(estimated - cache_read) }),
            max_tokens: request.max_tokens.unwrap_or(MAX_OUTPUT),
            streams: request.stream,
        }
    }

    /// Takes the size, the model and the terms of the input from what the upstream has billed for it.
    pub fn correct(&mut self, billed: &Charge) {
        let resized = |count, _| if count > 0 { billed.tokens.prompt() } else { 0 };
        self.uncached = Charge { tokens: self.uncached.tokens.zip(Tokens::default(), resized), ..billed.clone() };
    }

    /// The output tokens of a response that has streamed text of this `size` and `bytes`, and has thought this long.
    pub fn output(&self, size: Size, bytes: u64, thought: Duration) -> u64 {
        let streamed = meter(&self.uncached.model).content(BlockKind::Text, size).max(bytes / BYTES_PER_TOKEN);
        streamed + ((thought.as_secs_f64() * THINKING_TOKENS_PER_S) as u64).min(self.max_tokens)
    }
}

/// What the usage of a stored call leaves out, so that a silent upstream cannot spend freely across resumes.
pub(super) fn uncounted_part(trial: &Trial, index: usize) -> Option<Charge> {
    let call = Some(&trial.calls[index]).filter(|call| !call.is_counted())?;
    let meter = meter(&call.model);
    let blocks = call.response.iter().flat_map(|response| &response.content).map(|stored| stored.block.to_string());
    let tokens =
        |text: String| meter.content(BlockKind::Text, Size::of(&text)).max(text.len() as u64 / BYTES_PER_TOKEN);
    let input = if call.tokens().prompt() == 0 { Prefix::of(meter, 0, trial.blocks(index)).tokens() } else { 0 };
    let output = blocks.map(tokens).sum();
    Some(Charge::new(call.model.clone(), Tokens { cache_write_5m: input, output, ..Tokens::default() }))
}

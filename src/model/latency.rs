//! How long a model takes. docs/figures.md says what the defaults rest on.

use std::num::NonZeroU32;

use crate::api::Tokens;
use crate::scenario::{Fixture, Latency, names_model};

const STARTUP_MS: u32 = 300;
const TOOL_MS: u32 = 50;
/// A request that finds nothing in the cache waits this many times as long for its first token.
const COLD_START: f64 = 2.3;
/// Uncached input takes time in whole steps of this size, so that a few tokens more or less decide no race.
const PREFILL_STEP: u64 = 2048;

/// First token in ms, and prefill and output in tokens a second. A model of no known family counts as a Sonnet.
const SONNET: (u32, u32, u32) = (1430, 20_000, 190);
const FAMILIES: [(&str, (u32, u32, u32)); 3] =
    [("haiku", (1000, 40_000, 270)), ("opus", (2000, 12_000, 120)), ("fable", (2400, 10_000, 90))];

/// The speed of one model.
#[derive(Clone, Copy, Debug)]
pub struct Speed {
    first_token_ms: f64,
    ms_per_input_token: f64,
    ms_per_output_token: f64,
}

impl Speed {
    pub fn of(model: &str, latency: &Latency) -> Self {
        let usual = FAMILIES.iter().find(|(family, _)| model.contains(family)).map_or(SONNET, |(_, speeds)| *speeds);
        let own =
            latency.models.iter().rfind(|(name, _)| names_model(name, model)).map(|(_, own)| *own).unwrap_or_default();
        let ms_per_token = |rate: Option<NonZeroU32>, usual| 1000.0 / f64::from(rate.map_or(usual, NonZeroU32::get));
        Self {
            first_token_ms: latency.first_token_scale.unwrap_or(1.0)
                * f64::from(own.first_token_ms.or(latency.first_token_ms).unwrap_or(usual.0)),
            ms_per_input_token: ms_per_token(own.prefill_tokens_per_s.or(latency.prefill_tokens_per_s), usual.1),
            ms_per_output_token: ms_per_token(own.output_tokens_per_s.or(latency.output_tokens_per_s), usual.2)
                / latency.output_speed_scale.unwrap_or(1.0),
        }
    }

    /// The wait for the response to a request with these input tokens.
    pub fn first_token_ms(&self, tokens: &Tokens) -> u64 {
        let wait = self.first_token_ms * if tokens.cache_read == 0 { COLD_START } else { 1.0 };
        let read = ((tokens.input + tokens.cache_write()) / PREFILL_STEP * PREFILL_STEP) as f64;
        (wait + read * self.ms_per_input_token) as u64
    }

    /// The wait for an error, which reads nothing.
    pub fn refusal_ms(&self) -> u64 {
        self.first_token_ms as u64
    }

    pub fn output_ms(&self, tokens: u64) -> u64 {
        (tokens as f64 * self.ms_per_output_token) as u64
    }
}

pub fn startup_ms(latency: &Latency) -> u64 {
    latency.startup_ms.unwrap_or(STARTUP_MS).into()
}

pub fn tool_ms(fixture: &Fixture, latency: &Latency) -> u64 {
    fixture.latency_ms.or(latency.tool_ms).unwrap_or(TOOL_MS).into()
}

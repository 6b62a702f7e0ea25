//! How long a model takes: as the scenario's `[latency]` says, or else as its calibration does.

use std::num::NonZeroU32;

use crate::api::Tokens;
use crate::scenario::{Fixture, Latency, Settings, names_model};

const STARTUP_MS: u32 = 300;
const TOOL_MS: u32 = 50;
/// Uncached input is timed in whole steps of this size, so that a few tokens cannot change the order of events.
const PREFILL_STEP: u64 = 2048;

/// The speed of one model.
#[derive(Clone, Copy, Debug)]
pub struct Speed {
    first_token_ms: f64,
    cold_start_scale: f64,
    ms_per_input_token: f64,
    ms_per_output_token: f64,
}

impl Speed {
    pub fn of(model: &str, settings: &Settings) -> Self {
        let (latency, usual) = (&settings.latency, settings.calibrated().model(model));
        let own =
            latency.models.iter().rfind(|(name, _)| names_model(name, model)).map(|(_, own)| *own).unwrap_or_default();
        let ms_per_token = |rate: Option<NonZeroU32>, usual: f64| 1000.0 / rate.map_or(usual, |rate| rate.get().into());
        let first_token_ms =
            own.first_token_ms.or(latency.first_token_ms).map_or(usual.first_token_ms.value, f64::from);
        let prefill = own.prefill_tokens_per_s.or(latency.prefill_tokens_per_s);
        let output = own.output_tokens_per_s.or(latency.output_tokens_per_s);
        Self {
            first_token_ms: first_token_ms * latency.first_token_scale.unwrap_or(1.0),
            cold_start_scale: latency.cold_start_scale.unwrap_or(1.0),
            ms_per_input_token: ms_per_token(prefill, usual.prefill_tokens_per_s.value),
            ms_per_output_token: ms_per_token(output, usual.output_tokens_per_s.value)
                / latency.output_speed_scale.unwrap_or(1.0),
        }
    }

    /// The wait for the response to a request with these input tokens.
    pub fn first_token_ms(&self, tokens: &Tokens) -> u64 {
        let wait = self.first_token_ms * if tokens.cache_read == 0 { self.cold_start_scale } else { 1.0 };
        let read = ((tokens.input + tokens.cache_write()) / PREFILL_STEP * PREFILL_STEP) as f64;
        (wait + read * self.ms_per_input_token) as u64
    }

    /// The wait for an error response, which includes no time to read the input.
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

//! The `[latency]` table, which overrides how fast the scripted model is taken to be.

use std::num::NonZeroU32;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Latency {
    /// The wait for any response, before the time to read the request.
    pub first_token_ms: Option<u32>,
    /// How fast uncached input is read.
    pub prefill_tokens_per_s: Option<NonZeroU32>,
    pub output_tokens_per_s: Option<NonZeroU32>,
    /// The time that a fixture tool takes.
    pub tool_ms: Option<u32>,
    /// The time that the CLI takes to start.
    pub startup_ms: Option<u32>,
    /// Multiplies every model's wait for the first token.
    pub first_token_scale: Option<f64>,
    /// Multiplies every model's output speed.
    pub output_speed_scale: Option<f64>,
    /// Multiplies the wait for the first token of a request that finds nothing in the cache, as some relays need.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cold_start_scale: Option<f64>,
    /// The first three keys for single models, by id or by family, such as `haiku`.
    pub models: IndexMap<String, ModelLatency>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelLatency {
    pub first_token_ms: Option<u32>,
    pub prefill_tokens_per_s: Option<NonZeroU32>,
    pub output_tokens_per_s: Option<NonZeroU32>,
}

/// Whether `name`, an id or a family such as `haiku`, stands for `model`.
pub fn names_model(name: &str, model: &str) -> bool {
    use crate::pricing::canonical_model;
    model.split('-').any(|part| part == name) || canonical_model(model) == canonical_model(name)
}

//! From a model's own token counts to the sizes that a workload states.

use crate::api::OLDER_PER_NEWER;
use crate::pricing::model_version;

/// What turns a count of `model` into tokens of the models from 4.7.
pub fn newer_per_own(model: &str) -> f64 {
    if model_version(model).is_some_and(|version| version < (4, 7)) { 1.0 / OLDER_PER_NEWER } else { 1.0 }
}

pub fn newer_tokens(model: &str, tokens: u64) -> u32 {
    (tokens as f64 * newer_per_own(model)).round() as u32
}

//! The size of a text in tokens.

use std::ops::Add;

use serde::{Deserialize, Serialize};

/// How many tokens of the older tokenizer a script's filler has for each of the newer.
pub const OLDER_PER_NEWER: f64 = 0.75;

/// Estimated tokens under the tokenizer of models up to 4.6, and under that of models from 4.7.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size(pub u32, pub u32);

impl Size {
    pub fn of(text: &str) -> Self {
        let [older, newer] = super::characters::estimate(text);
        Self(older, newer)
    }

    /// The size that a script states as `tokens`, which are those of the newer tokenizer.
    pub fn of_tokens(tokens: u32) -> Self {
        Self((f64::from(tokens) * OLDER_PER_NEWER).round() as u32, tokens)
    }

    /// The size of a tool call, given its input as JSON. The API spells out each argument's name and tags.
    pub fn of_call(name: &str, input: &str, arguments: usize) -> Self {
        let arguments = u32::try_from(arguments).unwrap_or(u32::MAX);
        Self::of(name) + Self::of(input) + Self(arguments.saturating_mul(14), arguments.saturating_mul(16))
    }

    /// The size of a thinking block. Its text can be left out, but its signature grows with it.
    pub(super) fn of_thinking(text: &str, signature: &str) -> Self {
        let hidden = |fixed: usize| (signature.len().saturating_sub(fixed) as f64 / 4.6) as u32;
        let shown = Self::of(text);
        Self(shown.0.max(hidden(320)), shown.1.max(hidden(560)))
    }

    /// What is left when `part` is taken out.
    pub fn without(self, part: Self) -> Self {
        Self(self.0.saturating_sub(part.0), self.1.saturating_sub(part.1))
    }
}

impl Add for Size {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0), self.1.saturating_add(other.1))
    }
}

//! The size of a text in tokens.

use std::ops::Add;

use serde::{Deserialize, Serialize};

/// Estimated tokens under the tokenizer of models up to 4.6, and under that of models from 4.7.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size(pub u32, pub u32);

impl Size {
    pub fn of(text: &str) -> Self {
        Self((text.len() * 10 / 37) as u32, (text.len() * 10 / 28) as u32)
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

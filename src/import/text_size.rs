//! Token estimates from sizes in bytes, for what a log has no count of. The ratios are fitted to the 26,000 calls
//! with exact counts that docs/calibration.md describes. Sizes are those of the text as JSON.

use crate::pricing::model_version;

/// How many tokens the text of a log makes under one tokenizer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TokenRatios {
    bytes_per_prose_token: f64,
    bytes_per_input_token: f64,
    bytes_per_result_token: f64,
    tokens_per_tool_call: f64,
    /// A thinking block's signature has a fixed part, and grows with the thinking even where the text is left out.
    fixed_signature_bytes: u64,
    signature_bytes_per_token: f64,
}

/// The sizes of a response's text and thinking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResponseBytes {
    pub text: u64,
    pub thinking: u64,
    pub signatures: u64,
    pub thinking_blocks: u64,
}

impl std::ops::AddAssign for ResponseBytes {
    fn add_assign(&mut self, other: Self) {
        self.text += other.text;
        self.thinking += other.thinking;
        self.signatures += other.signatures;
        self.thinking_blocks += other.thinking_blocks;
    }
}

impl TokenRatios {
    const UP_TO_4_6: Self = Self {
        bytes_per_prose_token: 3.3,
        bytes_per_input_token: 2.95,
        bytes_per_result_token: 2.7,
        tokens_per_tool_call: 60.0,
        fixed_signature_bytes: 320,
        signature_bytes_per_token: 3.8,
    };
    /// The tokenizer that scripts and calibrations count in.
    pub const FROM_4_7: Self = Self {
        bytes_per_prose_token: 2.5,
        bytes_per_input_token: 2.26,
        bytes_per_result_token: 2.1,
        tokens_per_tool_call: 75.0,
        fixed_signature_bytes: 400,
        signature_bytes_per_token: 3.0,
    };

    /// The ratios of a model's tokenizer.
    pub fn of(model: &str) -> Self {
        if model_version(model).is_some_and(|version| version < (4, 7)) { Self::UP_TO_4_6 } else { Self::FROM_4_7 }
    }

    /// The factor that turns this tokenizer's count of a response into that of the models from 4.7.
    pub fn to_newer(self) -> f64 {
        self.bytes_per_input_token / Self::FROM_4_7.bytes_per_input_token
    }

    /// The tokens of a reply, a brief, a report or a summary.
    pub fn prose(self, bytes: u64) -> u64 {
        (bytes as f64 / self.bytes_per_prose_token).round() as u64
    }

    /// The tokens of a tool's result, without the API's framing.
    pub fn tool_result(self, bytes: u64) -> u64 {
        (bytes as f64 / self.bytes_per_result_token).round() as u64
    }

    /// The output tokens of a tool call whose input has this size.
    pub fn tool_call(self, input_bytes: u64) -> u64 {
        (self.tokens_per_tool_call + input_bytes as f64 / self.bytes_per_input_token).round() as u64
    }

    /// The tokens of a response's thinking, if it has any.
    pub fn thinking(self, bytes: ResponseBytes) -> Option<u64> {
        let encrypted = bytes.signatures.saturating_sub(bytes.thinking_blocks * self.fixed_signature_bytes);
        let hidden = (encrypted as f64 / self.signature_bytes_per_token).round() as u64;
        (bytes.thinking_blocks > 0).then(|| hidden.max(self.prose(bytes.thinking)))
    }
}

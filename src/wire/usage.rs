//! The API's `usage` object, and the charges that it stands for.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Token counts in the five buckets that have a price each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write_5m: u64,
    pub cache_write_1h: u64,
}

impl Tokens {
    /// The buckets' names, in the order of [`Tokens::buckets`].
    pub const BUCKETS: [&str; 5] = ["input", "output", "cache_read", "cache_write_5m", "cache_write_1h"];

    pub fn buckets(&self) -> [u64; 5] {
        [self.input, self.output, self.cache_read, self.cache_write_5m, self.cache_write_1h]
    }

    pub fn cache_write(&self) -> u64 {
        self.cache_write_5m.saturating_add(self.cache_write_1h)
    }

    /// The size of the request, cached or not.
    pub fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write())
    }

    /// Combines two counts bucket by bucket.
    pub fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            input: combine(self.input, other.input),
            output: combine(self.output, other.output),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_write_5m: combine(self.cache_write_5m, other.cache_write_5m),
            cache_write_1h: combine(self.cache_write_1h, other.cache_write_1h),
        }
    }
}

impl Add for Tokens {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Tokens {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), Add::add)
    }
}

/// One pass of one model: the unit that gets a price.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Charge {
    pub model: CompactString,
    pub tokens: Tokens,
    #[serde(skip_serializing_if = "is_default")]
    pub web_searches: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub fast: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub us_only: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub batch: bool,
    /// The tokens are a sum over several calls, so their size selects no long-context rate.
    #[serde(skip_serializing_if = "is_default")]
    pub summed: bool,
}

impl Charge {
    pub fn new(model: impl Into<CompactString>, tokens: Tokens) -> Self {
        Self { model: model.into(), tokens, ..Self::default() }
    }

    /// Adds `other` to this sum, unless this is a single pass or the two are billed on other terms.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let terms = |charge: &Self| (charge.fast, charge.us_only, charge.batch);
        let fits = self.summed && self.model == other.model && terms(self) == terms(other);
        if fits {
            self.tokens += other.tokens;
            self.web_searches = self.web_searches.saturating_add(other.web_searches);
        }
        fits
    }
}

/// What one call is billed for. Nearly always a single charge.
pub type Charges = SmallVec<Charge, 1>;

/// Lets stored records leave out fields that say nothing.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// `usage` as the API writes it. Any field can be missing or null.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Usage {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_creation: Option<CacheCreation>,
    server_tool_use: Option<ServerToolUse>,
    iterations: Option<Vec<Usage>>,
    model: Option<CompactString>,
    speed: Option<CompactString>,
    inference_geo: Option<CompactString>,
    service_tier: Option<CompactString>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
struct CacheCreation {
    ephemeral_5m_input_tokens: Option<u64>,
    ephemeral_1h_input_tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
struct ServerToolUse {
    web_search_requests: Option<u64>,
}

impl Usage {
    pub fn has_input(&self) -> bool {
        self.input_tokens.is_some()
    }

    /// Whether both the input and the output were counted.
    pub fn is_complete(&self) -> bool {
        self.input_tokens.is_some() && self.output_tokens.is_some()
    }

    /// The top-level counts, which can lack tokens that `iterations` bills.
    pub fn tokens(&self) -> Tokens {
        let split = self.cache_creation.unwrap_or_default();
        let long = split.ephemeral_1h_input_tokens.unwrap_or(0);
        // A delta updates the total without repeating the split.
        let rest = self.cache_creation_input_tokens.unwrap_or(0).saturating_sub(long);
        Tokens {
            input: self.input_tokens.unwrap_or(0),
            output: self.output_tokens.unwrap_or(0),
            cache_read: self.cache_read_input_tokens.unwrap_or(0),
            cache_write_5m: rest.max(split.ephemeral_5m_input_tokens.unwrap_or(0)),
            cache_write_1h: long,
        }
    }

    /// Everything billed for a call to `model`: each iteration if they are listed, else the top level.
    pub fn charges(&self, model: &str) -> Charges {
        let passes = match self.iterations.as_deref() {
            Some(iterations @ [_, ..]) => iterations,
            _ => std::slice::from_ref(self),
        };
        let charge = |pass: &Usage| Charge {
            fast: self.speed.as_deref() == Some("fast"),
            us_only: self.inference_geo.as_deref() == Some("us"),
            batch: self.service_tier.as_deref() == Some("batch"),
            ..Charge::new(pass.model.as_deref().unwrap_or(model), pass.tokens())
        };
        let mut charges: Charges = passes.iter().map(charge).collect();
        charges[0].web_searches = self.server_tool_use.and_then(|tools| tools.web_search_requests).unwrap_or(0);
        charges
    }
}

/// The `usage` object that reports `tokens`.
pub fn usage_json(tokens: Tokens) -> serde_json::Value {
    serde_json::json!({
        "input_tokens": tokens.input,
        "cache_creation_input_tokens": tokens.cache_write(),
        "cache_read_input_tokens": tokens.cache_read,
        "cache_creation": {
            "ephemeral_5m_input_tokens": tokens.cache_write_5m,
            "ephemeral_1h_input_tokens": tokens.cache_write_1h,
        },
        "output_tokens": tokens.output,
    })
}

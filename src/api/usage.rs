//! The API's `usage` object, and the charges that it stands for.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smallvec::SmallVec;

use super::json::is_default;

/// The categories in which a refusal is billed even if it comes before any output.
const BILLED_REFUSALS: [&str; 3] = ["bio", "frontier_llm", "reasoning_extraction"];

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

/// `usage` as the API writes it. Any field can be missing or null.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Usage {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    output_tokens_details: Option<OutputDetails>,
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

#[derive(Clone, Copy, Debug, Default, Deserialize)]
struct OutputDetails {
    thinking_tokens: Option<u64>,
}

impl Usage {
    /// The part of the output that is thinking, where the API says.
    pub fn thinking_tokens(&self) -> Option<u64> {
        self.output_tokens_details?.thinking_tokens
    }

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

    /// What is billed for a response: its [`Usage::charges`], less the attempts that were declined free of charge.
    pub fn billed<'a>(&self, model: &str, message: &Value, content: impl IntoIterator<Item = &'a Value>) -> Charges {
        let mut refusals: Vec<_> = content.into_iter().filter_map(Refusal::of_block).collect();
        if let Some(refusal) = Refusal::of_message(message) {
            refusals.push(refusal);
        }
        let mut charges = self.charges(model);
        waive_refusals(&mut charges, &refusals);
        charges
    }

    /// Everything reported for a call to `model`: each iteration if they are listed, else the top level.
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

/// An attempt that a safety classifier declined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The model that declined, if another one took over. Otherwise the refusal ended the response.
    pub replaced: Option<CompactString>,
    pub category: Option<CompactString>,
}

impl Refusal {
    /// The refusal that a `fallback` block tells of.
    pub fn of_block(block: &Value) -> Option<Self> {
        (block["type"] == "fallback").then(|| Self {
            replaced: Some(block["from"]["model"].as_str().unwrap_or_default().into()),
            category: block["trigger"]["category"].as_str().map(Into::into),
        })
    }

    /// The refusal that ended a message.
    pub fn of_message(message: &Value) -> Option<Self> {
        let category = message["stop_details"]["category"].as_str().map(Into::into);
        (message["stop_reason"] == "refusal").then_some(Self { replaced: None, category })
    }

    /// Whether it costs nothing if it comes before any output.
    pub fn is_free(&self) -> bool {
        !self.category.as_deref().is_some_and(|category| BILLED_REFUSALS.contains(&category))
    }
}

/// Drops the charges of attempts that report tokens and are not billed. `refusals` are in the response's order.
pub fn waive_refusals(charges: &mut Charges, refusals: &[Refusal]) {
    let Some(last) = charges.len().checked_sub(1) else { return };
    let mut waived = Vec::new();
    for (position, refusal) in refusals.iter().enumerate().filter(|(_, refusal)| refusal.is_free()) {
        let attempt = match &refusal.replaced {
            // The block can spell the model otherwise than the usage does.
            Some(model) => charges[..last]
                .iter()
                .rposition(|charge| charge.model == *model)
                .or((position < last).then_some(position)),
            None => Some(last),
        };
        // With server tools an attempt has several passes, and output in any of them makes it billed.
        let is_silent = |&at: &usize| {
            charges[..=at].iter().all(|charge| charge.model != charges[at].model || charge.tokens.output == 0)
        };
        if let Some(attempt) = attempt.filter(is_silent) {
            waived.push(attempt);
        }
    }
    waived.sort_unstable();
    waived.dedup();
    for at in waived.into_iter().rev() {
        charges.remove(at);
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The models that are billed, for passes of a model and an output count each.
    fn billed(passes: &[(&str, u64)], fallbacks: &[(&str, Value)], ending: Option<Value>) -> Vec<String> {
        let pass = |(model, output): &(&str, u64)| json!({"model": model, "input_tokens": 9, "output_tokens": output});
        let usage = Usage::deserialize(json!({"iterations": Vec::from_iter(passes.iter().map(pass))})).unwrap();
        let block = |(model, category): &(&str, Value)| json!({"type": "fallback", "from": {"model": model}, "trigger": {"category": category}});
        let blocks: Vec<_> = fallbacks.iter().map(block).collect();
        let message = ending.map(|category| json!({"stop_reason": "refusal", "stop_details": {"category": category}}));
        let charges = usage.billed("", &message.unwrap_or_default(), &blocks);
        charges.iter().map(|charge| charge.model.to_string()).collect()
    }

    #[test]
    fn a_refusal_is_billed_after_output_or_in_a_billed_category() {
        assert!(billed(&[("a", 0)], &[], Some(json!("cyber"))).is_empty());
        assert!(billed(&[("a", 0)], &[], Some(Value::Null)).is_empty());
        assert_eq!(billed(&[("a", 0)], &[], Some(json!("bio"))), ["a"]);
        assert_eq!(billed(&[("a", 1)], &[], Some(json!("cyber"))), ["a"]);
        assert_eq!(billed(&[("a", 5), ("a", 0)], &[], Some(json!("cyber"))), ["a", "a"]);
        assert_eq!(billed(&[("a", 0)], &[], None), ["a"]);
    }

    #[test]
    fn each_attempt_of_a_fallback_chain_has_its_own_category() {
        let passes = [("a", 0), ("b", 0), ("c", 0)];
        let fallbacks = [("a", json!("frontier_llm")), ("b-latest", json!("cyber"))];
        assert_eq!(billed(&passes, &fallbacks, None), ["a", "c"]);
        assert_eq!(billed(&passes, &fallbacks, Some(json!("cyber"))), ["a"]);
        assert_eq!(billed(&[("b", 0)], &[("a", json!("cyber"))], None), ["b"]);
    }
}

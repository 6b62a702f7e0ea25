//! The CLI's own running totals.

use std::collections::BTreeMap;

use compact_str::CompactString;
use rust_decimal::Decimal;
use serde::Deserialize;
use serde_json::Value;

use crate::api::{Charge, Tokens, Usage};
use crate::claude::stream_json::{TurnResult, client_usd};
use crate::pricing::{canonical_model, is_regional};

/// How much of an error is kept. No other text of a result is.
const ERROR_CHARACTERS: usize = 200;

/// A result message.
pub struct LoggedResult {
    pub result: TurnResult,
    pub at: Option<i64>,
    pub duration_ms: u64,
    /// The lead's own calls in this turn.
    pub lead: Charge,
    pub totals: Totals,
    /// What the totals have grown by since the last result, where the CLI says so.
    pub since_last_result: Option<Totals>,
}

/// Tokens by model, and the CLI's estimate of their cost.
#[derive(Clone, Default)]
pub struct Totals {
    pub models: BTreeMap<CompactString, ModelTotals>,
    pub usd: Option<Decimal>,
    /// The regional ids among the names that `models` was made from.
    pub regional: Vec<CompactString>,
}

/// Older totals do not tell cache writes apart by their lifetime.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct ModelTotals {
    #[serde(rename = "inputTokens")]
    pub input: u64,
    #[serde(rename = "outputTokens")]
    pub output: u64,
    #[serde(rename = "cacheReadInputTokens")]
    pub read: u64,
    #[serde(rename = "cacheCreationInputTokens")]
    pub written: u64,
    #[serde(rename = "cacheCreationEphemeral1hInputTokens")]
    pub written_1h: Option<u64>,
    #[serde(rename = "webSearchRequests")]
    pub searches: u64,
}

type ModelUsage = BTreeMap<CompactString, ModelTotals>;

/// A transcript's `cost-state` record.
#[derive(Deserialize)]
pub struct CostState {
    #[serde(rename = "totalCostUSD")]
    usd: f64,
    #[serde(default, rename = "modelUsage")]
    models: ModelUsage,
}

impl ModelTotals {
    pub fn of(charge: &Charge) -> Self {
        let tokens @ Tokens { input, output, cache_read: read, cache_write_1h, .. } = charge.tokens;
        let (written, searches) = (tokens.cache_write(), charge.web_searches);
        Self { input, output, read, written, written_1h: Some(cache_write_1h), searches }
    }

    pub fn zip(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input: combine(self.input, other.input),
            output: combine(self.output, other.output),
            read: combine(self.read, other.read),
            written: combine(self.written, other.written),
            written_1h: self.written_1h.zip(other.written_1h).map(|(one, other)| combine(one, other)),
            searches: combine(self.searches, other.searches),
        }
    }

    pub fn is_empty(self) -> bool {
        [self.input, self.output, self.read, self.written, self.searches] == [0; 5]
    }
}

impl Totals {
    pub fn of_state(state: CostState) -> Self {
        Self { usd: client_usd(state.usd), ..Self::from_iter(state.models) }
    }

    pub fn of_charges<'a>(charges: impl Iterator<Item = &'a Charge>) -> Self {
        charges.map(|charge| (charge.model.clone(), ModelTotals::of(charge))).collect()
    }

    /// What these totals hold and `other` does not.
    pub fn minus(&self, other: &Self) -> Self {
        let rest = |(model, sum): (&CompactString, &ModelTotals)| {
            (model.clone(), other.models.get(model).map_or(*sum, |other| sum.zip(*other, u64::saturating_sub)))
        };
        Self { models: self.models.iter().map(rest).filter(|(_, sum)| !sum.is_empty()).collect(), ..Self::default() }
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.minus(self).models.is_empty()
    }

    /// The counts of all models together.
    pub fn counts(&self) -> [u64; 4] {
        let all = self.models.values().fold(ModelTotals::default(), |all, sum| all.zip(*sum, u64::saturating_add));
        [all.input, all.output, all.read, all.written]
    }
}

impl FromIterator<(CompactString, ModelTotals)> for Totals {
    fn from_iter<I: IntoIterator<Item = (CompactString, ModelTotals)>>(sums: I) -> Self {
        let (mut models, mut regional) = (ModelUsage::new(), Vec::new());
        for (model, sum) in sums {
            if is_regional(&model) && !regional.contains(&model) {
                regional.push(model.clone());
            }
            let model = if models.contains_key(&model) { model } else { canonical_model(&model) };
            models.entry(model).and_modify(|total| *total = total.zip(sum, u64::saturating_add)).or_insert(sum);
        }
        Self { models, usd: None, regional }
    }
}

impl LoggedResult {
    pub fn of(line: &Value, result: TurnResult, at: Option<i64>) -> serde_json::Result<Self> {
        let totals = |field: &str| Ok(Option::<ModelUsage>::deserialize(&line[field])?.map(Totals::from_iter));
        let usage = Option::<Usage>::deserialize(&line["usage"])?.unwrap_or_default();
        let kept = if result.is_error { ERROR_CHARACTERS } else { 0 };
        Ok(Self {
            at,
            duration_ms: line["duration_ms"].as_u64().unwrap_or(0),
            // `iterations` here are those of the turn's last call alone.
            lead: Charge { tokens: usage.tokens(), ..usage.charges("").swap_remove(0) },
            totals: Totals { usd: result.total_cost_usd, ..totals("modelUsage")?.unwrap_or_default() },
            since_last_result: totals("model_usage_since_last_result")?,
            result: TurnResult { text: result.text.chars().take(kept).collect(), ..result },
        })
    }

    pub fn began(&self) -> Option<i64> {
        let began = self.at?.checked_sub_unsigned(self.duration_ms)?;
        jiff::Timestamp::from_millisecond(began).is_ok().then_some(began)
    }

    /// What went wrong, for a result that is an error.
    pub fn why(&self) -> String {
        if self.result.text.is_empty() { self.result.subtype.to_string() } else { self.result.text.clone() }
    }
}

/// What a conversation's result messages add up to.
pub struct RunningTotal {
    pub totals: Totals,
    /// Whether the totals began above zero, where the log says.
    pub carried_over: Option<bool>,
}

/// Totals accumulate within a process, and in newer versions across a resume. Older versions restart them at zero.
pub fn running_total<'a>(results: impl Iterator<Item = &'a LoggedResult>) -> RunningTotal {
    let mut processes: Vec<(&LoggedResult, &LoggedResult)> = Vec::new();
    let mut lead_output = 0_u64;
    for turn_result in results {
        lead_output = lead_output.saturating_add(turn_result.lead.tokens.output);
        let runs_on = |last: &LoggedResult| {
            turn_result.totals.covers(&last.totals) && turn_result.result.total_output_tokens >= Some(lead_output)
        };
        match processes.last_mut() {
            // A process that fails at its start reports nothing at all.
            Some(_)
                if turn_result.totals.models.is_empty() && turn_result.totals.usd.is_none_or(|usd| usd.is_zero()) => {}
            Some((_, last)) if runs_on(last) || last.totals.models.is_empty() => *last = turn_result,
            _ => {
                processes.push((turn_result, turn_result));
                lead_output = turn_result.lead.tokens.output;
            }
        }
    }
    let before = |first: &LoggedResult| {
        first.since_last_result.as_ref().map(|since_last_result| first.totals.minus(since_last_result))
    };
    let since_last_result =
        processes.iter().flat_map(|(first, last)| last.totals.minus(&before(first).unwrap_or_default()).models);
    let usd = processes.iter().filter_map(|(_, last)| last.totals.usd).reduce(Decimal::saturating_add);
    let carried_over = processes.first().and_then(|(first, _)| Some(!before(first)?.models.is_empty()));
    RunningTotal { totals: Totals { usd, ..since_last_result.collect() }, carried_over }
}

//! The price table, and the price of one charge.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use compact_str::CompactString;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use rust_decimal::Decimal;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer};

use super::model::{FAMILIES, region, regional_id};
use super::{Cost, canonical_model, model_version};
use crate::Error;
use crate::api::Charge;
use crate::fs::read_text;

const WEB_SEARCH: Decimal = Decimal::from_parts(1, 0, 0, false, 2);
const PER_MILLION: Decimal = Decimal::from_parts(1, 0, 0, false, 6);
/// Far above any real rate, and low enough that no product overflows.
const MAX_RATE: Decimal = Decimal::from_parts(100_000, 0, 0, false, 0);

/// The CLI's names for a choice of model, besides those of the families. No response carries one.
const ALIASES: [&str; 4] = ["default", "best", "inherit", "claude-opusplan"];
/// The first version for which Bedrock's regions cost more than the list price.
const FIRST_WITH_REGIONAL_PRICES: (u32, u32) = (4, 5);

/// Prices by model and date.
#[derive(Clone, Debug)]
pub struct Prices {
    /// Each model's entries. Of those in force on a date, the last one counts.
    models: FxHashMap<CompactString, Vec<PriceEntry>>,
    /// No model has a higher rate for a prompt of up to this many tokens.
    shortest_long_context: u64,
    as_of: Date,
    pinned: Option<Date>,
    /// The name of the user's price file, if one was read.
    pub(crate) file: Option<String>,
}

/// Dollars per token, in the order of [`crate::api::Tokens::buckets`].
pub type Rates = [Decimal; 5];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PriceFile {
    #[serde(default, deserialize_with = "date")]
    as_of: Option<Date>,
    model: Vec<PriceEntry>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct PriceEntry {
    id: String,
    #[serde(default, deserialize_with = "date")]
    from: Option<Date>,
    input: Decimal,
    output: Decimal,
    cache_read: Decimal,
    cache_write_5m: Option<Decimal>,
    cache_write_1h: Option<Decimal>,
    cache_minimum: Option<u64>,
    long_context: Option<LongContext>,
    #[serde(skip)]
    rates: Rates,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct LongContext {
    above: u64,
    input_times: Decimal,
    output_times: Decimal,
}

/// The day whose prices apply at `time`: its date in UTC.
pub fn billing_day(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

/// People write dates in TOML both bare and in quotes.
fn date<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Date>, D::Error> {
    let value = toml::Value::deserialize(input)?;
    let date = value.to_string().trim_matches('"').parse();
    date.map(Some).map_err(|_| serde::de::Error::custom(format!("{value} is not a date: write it as YYYY-MM-DD")))
}

impl Prices {
    /// The table that ships with agentfare.
    pub fn built_in() -> &'static Self {
        static TABLE: LazyLock<Prices> = LazyLock::new(|| {
            let mut prices = Prices {
                models: FxHashMap::default(),
                shortest_long_context: u64::MAX,
                as_of: Date::MIN,
                pinned: None,
                file: None,
            };
            prices.add(include_str!("prices.toml")).expect("the built-in price table is valid");
            prices
        });
        &TABLE
    }

    /// The built-in table under the entries of `file`, with every call priced on `date` if one is given.
    pub fn load(file: Option<&Path>, date: Option<Date>) -> Result<Self, Error> {
        let mut prices = Self { pinned: date, ..Self::built_in().clone() };
        if let Some(path) = file {
            prices.add(&read_text(path)?).with_context(|| format!("bad price file {}", path.display()))?;
            prices.file = path.file_name().map(|name| name.to_string_lossy().into_owned());
        }
        Ok(prices)
    }

    fn add(&mut self, text: &str) -> Result<()> {
        let mut file: PriceFile = toml::from_str(text)?;
        self.as_of = self.as_of.max(file.as_of.unwrap_or(Date::MIN));
        file.model.sort_by_key(|entry| entry.from);
        for mut entry in file.model {
            let tier = entry.long_context.into_iter().flat_map(|long| [long.input_times, long.output_times]);
            let writes = entry.cache_write_5m.into_iter().chain(entry.cache_write_1h);
            let mut figures = [entry.input, entry.output, entry.cache_read].into_iter().chain(writes).chain(tier);
            ensure!(
                figures.all(|figure| (Decimal::ZERO..=MAX_RATE).contains(&figure)),
                "the prices of {} must be between 0 and {MAX_RATE}",
                entry.id
            );
            let short = entry.cache_write_5m.unwrap_or(entry.input * Decimal::new(125, 2));
            let long = entry.cache_write_1h.unwrap_or(entry.input * Decimal::TWO);
            entry.rates = [entry.input, entry.output, entry.cache_read, short, long].map(|rate| rate * PER_MILLION);
            self.shortest_long_context =
                self.shortest_long_context.min(entry.long_context.map_or(u64::MAX, |long| long.above));
            let model = canonical_model(&entry.id);
            self.check_id(&entry.id, &model)?;
            let id = region(&entry.id).map(|region| regional_id(region, &model)).unwrap_or(model);
            self.models.entry(id).or_default().push(entry);
        }
        Ok(())
    }

    /// Refuses an id that no call can have. Any other is taken, since a relay can offer any model.
    fn check_id(&self, id: &str, model: &str) -> Result<()> {
        let name = model.strip_prefix("claude-").unwrap_or(model);
        let has_family = name.split('-').any(|word| FAMILIES.contains(&word));
        let is_misspelt = |word: &str| FAMILIES.iter().any(|family| strsim::osa_distance(word, family) == 1);
        let problem = if name.is_empty() || model == "claude" || id.contains(['*', '?', ',', '|']) {
            "is not the id of one model"
        } else if FAMILIES.contains(&name) || ALIASES.contains(&model) {
            "is an alias, and calls carry the model's full id"
        } else if !has_family && (is_misspelt(name) || name != model && name.split('-').any(is_misspelt)) {
            "names no family of models"
        } else {
            return Ok(());
        };
        let likeness = |known: &&str| {
            let families = known.split('-').filter(|word| FAMILIES.contains(word));
            let distances = families.flat_map(|family| name.split('-').map(|word| strsim::osa_distance(word, family)));
            (std::cmp::Reverse(distances.min()), model_version(known) == model_version(model), model_version(known))
        };
        let nearest = self.models().into_iter().filter(|known| known.starts_with("claude-")).max_by_key(likeness);
        bail!("the id {id:?} {problem}: write an id such as {:?}", nearest.unwrap_or_default())
    }

    /// The same table with every call priced on one date: the one asked for, or else the table's own.
    pub(crate) fn on_one_date(&self) -> Self {
        Self { pinned: Some(self.date_for(None)), ..self.clone() }
    }

    /// The same table with each call priced on its own date.
    pub(crate) fn unpinned(self) -> Self {
        Self { pinned: None, ..self }
    }

    /// The date whose prices apply to a call made on `made`. A modelled call has no date of its own.
    pub(crate) fn date_for(&self, made: Option<Date>) -> Date {
        self.pinned.or(made).unwrap_or(self.as_of)
    }

    fn entries(&self, model: &str) -> &[PriceEntry] {
        self.models.get(model).map_or(&[], Vec::as_slice)
    }

    /// The entry in force for a model in any spelling, and the tenths of its prices that the model's region pays.
    fn entry(&self, name: &str, date: Date) -> Option<(&PriceEntry, i64)> {
        let in_force = |id: &str| self.entries(id).iter().rfind(|entry| entry.from <= Some(date));
        if let Some(entry) = in_force(name) {
            return Some((entry, 10));
        }
        let model = canonical_model(name);
        let Some(region @ (_, tenths)) = region(name) else { return Some((in_force(&model)?, 10)) };
        if let Some(entry) = in_force(&regional_id(region, &model)) {
            return Some((entry, 10));
        }
        let is_older = model_version(&model).is_some_and(|version| version < FIRST_WITH_REGIONAL_PRICES);
        Some((in_force(&model)?, if is_older { 10 } else { tenths }))
    }

    /// The id of every model that has a price, in order.
    pub(crate) fn models(&self) -> std::collections::BTreeSet<&str> {
        self.models.keys().map(CompactString::as_str).collect()
    }

    /// The shortest prefix that `model` caches, where it is known.
    pub(crate) fn cache_minimum(&self, model: &str) -> Option<u64> {
        let id = canonical_model(model);
        let regional = region(model).map_or(&[][..], |region| self.entries(&regional_id(region, &id)));
        self.entries(&id).iter().chain(regional).rev().find_map(|entry| entry.cache_minimum)
    }

    /// What each token of `charge` costs, or `None` for a model without a price on that date.
    pub(crate) fn rates(&self, charge: &Charge, made: Option<Date>) -> Option<Rates> {
        let (entry, regional) = self.entry(&charge.model, self.date_for(made))?;
        let mut rates = entry.rates;
        if let Some(long) = entry.long_context.filter(|long| !charge.summed && charge.tokens.prompt() > long.above) {
            let (input, output) = (long.input_times, long.output_times);
            for (rate, times) in rates.iter_mut().zip([input, output, input, input, input]) {
                *rate *= times;
            }
        }
        for (applies, tenths) in
            [(regional != 10, regional), (charge.fast, 20), (charge.us_only, 11), (charge.batch, 5)]
        {
            if applies {
                rates = rates.map(|rate| rate * Decimal::new(tenths, 1));
            }
        }
        Some(rates)
    }

    /// What the server tools of `charge` cost, apart from their tokens.
    pub(crate) fn server_tools(&self, charge: &Charge) -> Decimal {
        WEB_SEARCH * Decimal::from(charge.web_searches)
    }

    /// The sum of the costs. Consecutive charges with the same rates are merged first, since decimals are slow.
    pub(crate) fn total<'a>(&self, charges: impl IntoIterator<Item = (&'a Charge, Option<Date>)>) -> Cost {
        let (mut total, mut run) = (Cost::default(), None::<(Charge, Option<Date>)>);
        for (charge, made) in charges {
            let is_short = charge.tokens.prompt() <= self.shortest_long_context;
            if run.as_mut().is_some_and(|(sum, day)| is_short && *day == made && sum.absorb(charge)) {
                continue;
            }
            let ended = run.replace((Charge { summed: charge.summed || is_short, ..charge.clone() }, made));
            total += ended.map_or(Cost::default(), |(sum, day)| self.cost(&sum, day));
        }
        total + run.map_or(Cost::default(), |(sum, day)| self.cost(&sum, day))
    }

    /// What `charge` costs on the day `made`, or on the table's own date.
    pub fn cost(&self, charge: &Charge, made: Option<Date>) -> Cost {
        let Some(rates) = self.rates(charge, made) else { return Cost::UNKNOWN };
        let used = rates.into_iter().zip(charge.tokens.buckets()).filter(|(_, count)| *count > 0);
        let tokens = used.map(|(rate, count)| Cost::exact(rate.saturating_mul(count.into())));
        tokens.sum::<Cost>() + Cost::exact(self.server_tools(charge))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::{Tokens, Usage};

    fn usd(model: &str, usage: Value, date: &str) -> String {
        let charges = serde_json::from_value::<Usage>(usage).unwrap().charges(model);
        let cost: Cost = charges.iter().map(|charge| Prices::built_in().cost(charge, date.parse().ok())).sum();
        cost.figure().map_or("unknown".to_owned(), |usd| usd.normalize().to_string())
    }

    #[test]
    fn a_call_is_priced_by_its_date_size_lifetimes_and_extras() {
        let reads = || json!({"cache_read_input_tokens": 1_000_000});
        assert_eq!(["2026-10-07", "2026-10-08"].map(|date| usd("claude-sonnet-5-5", reads(), date)), ["0.2", "0.1"]);
        assert_eq!(
            [100_000, 100_001].map(|input| usd("claude-haiku-5-5", json!({"input_tokens": input}), "")),
            ["0.01", "0.0500005"]
        );
        let writes =
            json!({"cache_creation_input_tokens": 3000, "cache_creation": {"ephemeral_1h_input_tokens": 1000}});
        assert_eq!(usd("claude-opus-5[1m]", writes, ""), "0.0225");
        let extras = json!({"output_tokens": 1000, "speed": "fast", "inference_geo": "us", "server_tool_use": {"web_search_requests": 2}});
        assert_eq!(usd("claude-haiku-4-5-20251001", extras, ""), "0.031");
        assert_eq!(usd("claude-sonnet-5-9", reads(), ""), "unknown");
        assert_eq!(Prices::built_in().cost(&Charge::new("", Tokens::default()), None).figure(), None);
    }
}

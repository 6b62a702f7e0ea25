//! What a variant changes, and the variants that have a name.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;

use crate::scenario::{CacheTtl, Override, Start, Subagents, unknown};

/// The name of the variant that `--set` makes.
pub const CUSTOM: &str = "custom";
const KEYS: [&str; 8] = [
    "subagents",
    "start",
    "max_concurrent",
    "model",
    "script.spawn.model",
    "agents.TYPE.model",
    "prompt_cache_ttl",
    "subagent_prompt_cache_ttl",
];

/// `None` leaves a thing as it was.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    pub subagents: Option<Subagents>,
    pub start: Option<Start>,
    pub max_concurrent: Option<NonZeroU32>,
    pub delegates_reading: bool,
    pub lead_model: Option<String>,
    pub subagent_model: Option<String>,
    pub models_by_type: BTreeMap<String, String>,
    pub lead_ttl: Option<CacheTtl>,
    pub subagent_ttl: Option<CacheTtl>,
}

/// What a row's figures rest on, from the surest to the least sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The real calls, priced again.
    SameCalls,
    /// The model is assumed to do the same work.
    SameWork,
    /// Another model is assumed to do the same work, and as well.
    OtherModel,
}

impl Change {
    pub fn named() -> Vec<(&'static str, Self)> {
        let (short, long) = (Some(CacheTtl::FiveMinutes), Some(CacheTtl::OneHour));
        let on = |model: &str| Self { subagent_model: Some(model.to_owned()), ..Self::default() };
        vec![
            ("solo", Self { subagents: Some(Subagents::None), ..Self::default() }),
            ("foreground", Self { subagents: Some(Subagents::Foreground), ..Self::default() }),
            ("background", Self { subagents: Some(Subagents::Background), ..Self::default() }),
            ("concurrency-1", Self { max_concurrent: Some(NonZeroU32::MIN), ..Self::default() }),
            ("fork", Self { start: Some(Start::Fork), ..Self::default() }),
            ("fresh", Self { start: Some(Start::Fresh), ..Self::default() }),
            ("delegate-reading", Self { delegates_reading: true, ..Self::default() }),
            ("haiku-subagents", on("haiku")),
            ("sonnet-subagents", on("sonnet")),
            ("cache-5m", Self { lead_ttl: short, subagent_ttl: short, ..Self::default() }),
            ("cache-1h", Self { lead_ttl: long, ..Self::default() }),
            ("subagent-cache-1h", Self { subagent_ttl: long, ..Self::default() }),
        ]
    }

    /// The variants of these `names`, or all of them, and then the one that `overrides` make.
    pub fn select(names: &[String], overrides: &[Override]) -> Result<Vec<(&'static str, Self)>> {
        let mut variants = Self::named();
        let known = || variants.iter().map(|(name, _)| *name);
        if let Some(name) = names.iter().find(|name| !known().any(|known| known == *name)) {
            bail!(unknown("variant", name, known()));
        }
        variants.retain(|(name, _)| names.is_empty() || names.iter().any(|wanted| wanted == name));
        if !overrides.is_empty() {
            let mut custom = Self::default();
            for Override { key, value } in overrides {
                custom.set(key, value.trim_matches(['"', '\''])).with_context(|| format!("--set {key}={value}"))?;
            }
            variants.push((CUSTOM, custom));
        }
        Ok(variants)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        fn choice<T: DeserializeOwned>(value: &str) -> Result<Option<T>> {
            Ok(Some(serde_json::from_value(value.into())?))
        }
        match key {
            "subagents" => self.subagents = choice(value)?,
            "start" => self.start = choice(value)?,
            "prompt_cache_ttl" => self.lead_ttl = choice(value)?,
            "subagent_prompt_cache_ttl" => self.subagent_ttl = choice(value)?,
            "max_concurrent" => {
                self.max_concurrent = Some(value.parse().map_err(|_| anyhow!("expected a whole number from 1"))?);
            }
            "model" => self.lead_model = Some(value.to_owned()),
            "script.spawn.model" => self.subagent_model = Some(value.to_owned()),
            _ if let Some(agent_type) = key.strip_prefix("agents.").and_then(|rest| rest.strip_suffix(".model")) => {
                self.models_by_type.insert(agent_type.trim_matches('"').to_owned(), value.to_owned());
            }
            _ => bail!(
                "whatif can change only {}. For other keys, use `agentfare init DIR --from PATH`",
                KEYS.join(", ")
            ),
        }
        Ok(())
    }

    /// Every model that it names.
    pub fn models(&self) -> impl Iterator<Item = &String> {
        self.lead_model.iter().chain(&self.subagent_model).chain(self.models_by_type.values())
    }

    pub fn basis(&self) -> Basis {
        let only_lifetimes = Self { lead_ttl: self.lead_ttl, subagent_ttl: self.subagent_ttl, ..Self::default() };
        match self.models().next() {
            Some(_) => Basis::OtherModel,
            None if *self == only_lifetimes => Basis::SameCalls,
            None => Basis::SameWork,
        }
    }
}

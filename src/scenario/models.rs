//! The names of models in a scenario: aliases, families and ids.

use anyhow::{Result, bail};

use super::tree::{is_misspelt, unknown};
use super::{Settings, Variant, is_model_variable};
use crate::pricing::{Prices, canonical_model};

pub(super) const FAMILIES: [&str; 5] = ["haiku", "sonnet", "opus", "fable", "mythos"];
/// The names that the CLI turns into an id.
const ALIASES: [&str; 7] = ["haiku", "sonnet", "opus", "fable", "best", "default", "opusplan"];
/// The name that gives a subagent its parent's model.
pub(super) const INHERIT: &str = "inherit";

/// Returns `name` without `[1m]` if it is an alias.
pub fn model_alias(name: &str) -> Option<&str> {
    Some(name.trim_end_matches("[1m]")).filter(|name| ALIASES.contains(name))
}

/// Whether `name` could be the id of a model that is newer than the price table, such as `claude-sonnet-6`.
fn is_well_formed(name: &str) -> bool {
    let id = canonical_model(name);
    let Some(rest) = id.strip_prefix("claude-") else { return false };
    let (family, version) = rest.split_once('-').unwrap_or((rest, ""));
    let is_version = matches!(version.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'9', b'-', b'0'..=b'9']);
    if FAMILIES.contains(&family) {
        return is_version;
    }
    let is_word = !family.is_empty() && family.chars().all(|c| c.is_ascii_lowercase());
    is_word && (is_version || version.is_empty()) && !is_misspelt(family, FAMILIES)
}

impl Settings {
    /// Each model that the settings choose for an agent, with its key.
    pub fn chosen_models(&self) -> impl Iterator<Item = (String, &str)> {
        let lead = self.model.as_deref().map(|model| ("model".to_owned(), model));
        let agents = self
            .agents
            .iter()
            .filter_map(|(name, agent)| Some((format!("agents.{name}.model"), agent.model.as_deref()?)));
        let spawn = self.script.as_ref().and_then(|script| script.spawn.get("model")?.as_str());
        let of_items = self
            .script
            .iter()
            .flat_map(|script| script.listed_items())
            .filter_map(|item| item.work()?.model.as_deref());
        let variables = self.env.iter().filter(|(name, _)| is_model_variable(name) && name.ends_with("_MODEL"));
        let others = agents
            .chain(spawn.map(|model| ("script.spawn.model".to_owned(), model)))
            .chain(of_items.map(|model| ("script.items".to_owned(), model)))
            .chain(variables.map(|(name, model)| (format!("env.{name}"), model.as_str())));
        lead.into_iter().chain(others.filter(|(_, model)| *model != INHERIT && !model.is_empty()))
    }
}

impl Variant {
    /// Refuses a model that has no price and looks like a mistake. The scripted model accepts any name, so no other
    /// check would catch it.
    pub fn ensure_known_models(&self, prices: &Prices) -> Result<()> {
        let priced = prices.models();
        for (key, name) in self.settings.chosen_models() {
            let has_price = priced.contains(name) || priced.contains(canonical_model(name).as_str());
            if !has_price && model_alias(name).is_none() && !is_well_formed(name) {
                let inherit = key.starts_with("agents.").then_some(INHERIT);
                bail!(
                    "`{key}` in the variant `{}`: {} If it is right, give it a price with --prices FILE",
                    self.name,
                    unknown("model", name, priced.iter().copied().chain(ALIASES).chain(inherit))
                );
            }
        }
        Ok(())
    }
}

//! Rejects keys that select models, such as `[latency.models.haiku]`, if they can match none.

use super::{Validated, require};
use crate::pricing::Prices;
use crate::scenario::models::{FAMILIES, model_alias};
use crate::scenario::tree::{is_misspelt, unknown};
use crate::scenario::{Variant, names_model};

/// `all` are the scenario's variants, since a key at the top can name a model that only one of them uses.
pub(super) fn check(variant: &Variant, all: &[Variant]) -> Validated {
    let settings = &variant.settings;
    let check = |name: &str, path: &[&str]| {
        if FAMILIES.contains(&name) {
            return Ok(());
        }
        let chosen = all.iter().flat_map(|variant| variant.settings.chosen_models()).map(|(_, model)| model);
        let mut known = Prices::built_in().models();
        known.extend(chosen.filter(|model| model_alias(model).is_none()));
        // A program chooses its own models.
        let could_exist = settings.command.is_some() && !name.starts_with("claude-") && !is_misspelt(name, FAMILIES);
        require(could_exist || known.iter().any(|model| names_model(name, model)), path, || {
            unknown("model or family", name, known.into_iter().chain(FAMILIES))
        })
    };
    for name in settings.latency.models.keys() {
        check(name, &["latency", "models", name])?;
    }
    for (who, expect) in &settings.expect.agents {
        if let Some(name) = &expect.model {
            check(name, &["expect", "agents", who, "model"])?;
        }
    }
    for (index, name) in settings.script.iter().flat_map(|script| &script.missing_models).enumerate() {
        check(name, &["script", "missing_models", &index.to_string()])?;
    }
    Ok(())
}

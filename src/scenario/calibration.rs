//! What the scripted model assumes where a scenario says nothing: the file that `agentfare calibrate` writes.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::tree::{is_misspelt, unknown};
use crate::fs::read_text;
use crate::pricing::canonical_model;

/// One fitted or assumed quantity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fitted {
    pub value: f64,
    /// The 10th and the 90th percentile of the conversations' means.
    pub low: f64,
    pub high: f64,
    /// How many calls it was fitted to. With 0, the value is assumed.
    #[serde(default)]
    pub calls: u64,
    /// Its relative error on conversations that were left out of the fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
}

/// The figures of a calibration file. Sizes are in tokens of the models from 4.7, as a script's are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    pub work: WorkFigures,
    /// By the tool's name.
    pub tools: BTreeMap<String, ToolFigures>,
    /// By a model's id, by its family such as `haiku`, and under `other` for the rest.
    pub models: BTreeMap<String, ModelFigures>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WorkFigures {
    /// The number of tool calls in a lead's response that has any, excluding spawns.
    pub calls_per_response: Fitted,
    /// The output of a response that calls a tool, without its thinking.
    pub output_tokens: Fitted,
    pub brief_tokens: Fitted,
    pub report_tokens: Fitted,
    /// The lead's final reply to a prompt, without its thinking.
    pub reply_tokens: Fitted,
    /// The share of the files that subagents read which their lead reads again.
    pub reread_share: Fitted,
    /// The summary that replaces a full context.
    pub summary_tokens: Fitted,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolFigures {
    pub result_tokens: Fitted,
    pub duration_ms: Fitted,
}

/// A call takes `first_token_ms`, plus its uncached input at the prefill speed, plus its output at the output speed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelFigures {
    pub first_token_ms: Fitted,
    pub prefill_tokens_per_s: Fitted,
    pub output_tokens_per_s: Fitted,
    /// The share of the output that is thinking, where thinking is on.
    pub thinking_share: Fitted,
}

impl Calibration {
    /// The figures that ship with agentfare.
    pub fn built_in() -> &'static Arc<Self> {
        static DEFAULTS: LazyLock<Arc<Calibration>> =
            LazyLock::new(|| toml::from_str(include_str!("calibration.toml")).expect("the built-in file is valid"));
        &DEFAULTS
    }

    /// Reads a file and merges it over the defaults, so the file needs only the figures that it changes.
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?).with_context(|| format!("{} is not a calibration", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let mut file: StatedFigures = toml::from_str(text)?;
        let mut all = Self::clone(Self::built_in());
        overwrite("work", all.work.fields(), file.work)?;
        for (name, stated) in file.tools {
            let is_known = all.tools.contains_key(&name);
            let usual = || Self::built_in().tools.keys().map(String::as_str);
            ensure!(is_known || !is_misspelt(&name, usual()), unknown("tool", &name, usual()));
            ensure!(is_known || stated.len() >= 2, "tools.{name} has no default: give result_tokens and duration_ms");
            let blank = ToolFigures { result_tokens: Fitted::default(), duration_ms: Fitted::default() };
            overwrite(&format!("tools.{name}"), all.tools.entry(name).or_insert(blank).fields(), stated)?;
        }
        // A new model starts from its family's figures, so those are read first.
        let families = Vec::from_iter(file.models.extract_if(.., |name, _| !name.contains('-')));
        for (name, stated) in families.into_iter().chain(file.models) {
            let key: String = if name.contains('-') { canonical_model(&name).into() } else { name.to_lowercase() };
            // A relay's model can have any name, but one that is nearly a family's would match no call.
            let family = key.strip_prefix("claude-").unwrap_or(&key).split('-').next().unwrap_or_default();
            let families = || Self::built_in().models.keys().map(String::as_str).filter(|key| !key.contains('-'));
            let is_wrong =
                key == "claude" || (!families().any(|known| known == family) && is_misspelt(family, families()));
            ensure!(!is_wrong, unknown("family of models", family, families()));
            let mut figures = *all.model(&name);
            overwrite(&format!("models.{name}"), figures.fields(), stated)?;
            all.models.insert(key, figures);
        }
        Ok(all)
    }

    /// The figures of a model, or else those of its family, or else those for any other model.
    pub fn model(&self, name: &str) -> &ModelFigures {
        let id = canonical_model(name);
        let keys = [id.as_str()].into_iter().chain(id.split('-')).chain(["other"]);
        keys.filter_map(|key| self.models.get(key)).next().unwrap_or_else(|| &Self::built_in().models["other"])
    }

    /// The figures of that model alone, which begin as those of its family if it has none.
    pub fn model_mut(&mut self, name: &str) -> &mut ModelFigures {
        let inherited = *self.model(name);
        self.models.entry(canonical_model(name).into()).or_insert(inherited)
    }
}

/// A figure's key, the values that it may have, and the figure.
pub type Field<'a> = (&'static str, RangeInclusive<f64>, &'a mut Fitted);

const TOKENS: RangeInclusive<f64> = 0.0..=1e6;
const MILLISECONDS: RangeInclusive<f64> = 0.0..=3.6e6;
const TOKENS_PER_SECOND: RangeInclusive<f64> = 1.0..=1e7;

impl WorkFigures {
    pub fn fields(&mut self) -> [Field<'_>; 7] {
        [
            ("calls_per_response", 1.0..=100.0, &mut self.calls_per_response),
            ("output_tokens", TOKENS, &mut self.output_tokens),
            ("brief_tokens", TOKENS, &mut self.brief_tokens),
            ("report_tokens", TOKENS, &mut self.report_tokens),
            ("reply_tokens", TOKENS, &mut self.reply_tokens),
            ("reread_share", 0.0..=1.0, &mut self.reread_share),
            ("summary_tokens", TOKENS, &mut self.summary_tokens),
        ]
    }
}

impl ToolFigures {
    pub fn fields(&mut self) -> [Field<'_>; 2] {
        [("result_tokens", TOKENS, &mut self.result_tokens), ("duration_ms", MILLISECONDS, &mut self.duration_ms)]
    }
}

impl ModelFigures {
    pub fn fields(&mut self) -> [Field<'_>; 4] {
        [
            ("first_token_ms", MILLISECONDS, &mut self.first_token_ms),
            ("prefill_tokens_per_s", TOKENS_PER_SECOND, &mut self.prefill_tokens_per_s),
            ("output_tokens_per_s", TOKENS_PER_SECOND, &mut self.output_tokens_per_s),
            ("thinking_share", 0.0..=0.95, &mut self.thinking_share),
        ]
    }
}

/// A file as it is written, in which any figure can be missing.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StatedFigures {
    work: toml::Table,
    tools: BTreeMap<String, toml::Table>,
    models: BTreeMap<String, toml::Table>,
}

fn overwrite<const N: usize>(section: &str, mut fields: [Field; N], stated: toml::Table) -> Result<()> {
    let keys = fields.each_ref().map(|(key, ..)| *key).join(", ");
    for (name, value) in stated {
        let Some((_, allowed, figure)) = fields.iter_mut().find(|(key, ..)| *key == name) else {
            bail!("{section}.{name} is not a figure: the keys are {keys}");
        };
        **figure = read_figure(value, allowed).with_context(|| format!("{section}.{name}"))?;
    }
    Ok(())
}

/// Reads a number or a table. Without `low` and `high`, the figure has no range of uncertainty.
fn read_figure(stated: toml::Value, allowed: &RangeInclusive<f64>) -> Result<Fitted> {
    let mut table = match stated {
        toml::Value::Table(table) => table,
        number => toml::Table::from_iter([("value".to_owned(), number)]),
    };
    if let Some(value) = table.get("value").cloned() {
        table.entry("low").or_insert(value.clone());
        table.entry("high").or_insert(value);
    }
    let figure @ Fitted { value, low, high, error, .. } = table.try_into()?;
    for (name, number) in [("value", value), ("low", low), ("high", high)] {
        ensure!(
            allowed.contains(&number),
            "{name} is {number}, and must be from {} to {}",
            allowed.start(),
            allowed.end()
        );
    }
    ensure!(low <= value && value <= high, "value must lie between low and high");
    ensure!(error.is_none_or(|error| error.is_finite() && error >= 0.0), "error must be a finite number from 0 up");
    Ok(figure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_pass_the_checks_of_a_users_file() {
        assert_eq!(Calibration::parse(include_str!("calibration.toml")).unwrap(), **Calibration::built_in());
    }

    #[test]
    fn a_partial_file_changes_only_what_it_states() {
        let text =
            "work.brief_tokens = 70\nmodels.opus.first_token_ms = 5\nmodels.Claude-Opus-9-20300101.thinking_share = 0";
        let (own, defaults) = (Calibration::parse(text).unwrap(), Calibration::built_in());
        assert_eq!(own.work.brief_tokens, Fitted { value: 70.0, low: 70.0, high: 70.0, calls: 0, error: None });
        assert_eq!((own.work.reply_tokens, &own.tools), (defaults.work.reply_tokens, &defaults.tools));
        let model = own.model("claude-opus-9");
        assert_eq!((model.first_token_ms.value, model.thinking_share.value), (5.0, 0.0));
        assert_eq!(model.output_tokens_per_s, defaults.models["opus"].output_tokens_per_s);
    }

    #[test]
    fn a_bad_figure_is_refused_by_its_key() {
        for (key, value) in [
            ("work.output_tokens", "nan"),
            ("work.reread_share", "1.5"),
            ("work.reply", "1"),
            ("work.reply_tokens", "'many'"),
            ("tools.Bash.duration_ms", "{ value = 5, high = inf }"),
            ("tools.Bash.duration_ms", "{ value = 5, low = 6 }"),
            ("tools.Bash.duration_ms", "{ value = 5, error = nan }"),
            ("models.opus.output_tokens_per_s", "0"),
        ] {
            let error = Calibration::parse(&format!("{key} = {value}")).unwrap_err();
            assert!(format!("{error:#}").contains(key), "{error:#}");
        }
        assert!(Calibration::parse("tools.Fetch.duration_ms = 5").is_err());
    }
}

//! What the scripted model assumes where a scenario says nothing: the file that `agentfare calibrate` writes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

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
    /// How many calls it rests on. With none, it is assumed.
    #[serde(default)]
    pub calls: u64,
    /// Its relative error on conversations that were left out of the fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
}

/// Sizes are in tokens of the models from 4.7, as a script's are.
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
    /// The tool calls in a response of a lead that calls any, spawns apart.
    pub calls_per_response: Fitted,
    /// The output of a response that calls a tool, without its thinking.
    pub output_tokens: Fitted,
    pub brief_tokens: Fitted,
    pub report_tokens: Fitted,
    /// The lead's last words to a prompt, without its thinking.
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

    pub fn load(path: &Path) -> Result<Self> {
        toml::from_str(&read_text(path)?).with_context(|| format!("{} is not a calibration", path.display()))
    }

    /// The figures of a model, or else those of its family, or else those for any other model.
    pub fn model(&self, name: &str) -> &ModelFigures {
        let id = canonical_model(name);
        let keys = [id.as_str()].into_iter().chain(id.split('-')).chain(["other"]);
        keys.filter_map(|key| self.models.get(key)).next().unwrap_or_else(|| &Self::built_in().models["other"])
    }
}

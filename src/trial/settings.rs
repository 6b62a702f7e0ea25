//! A variant's settings as its trials store them: without what could be a secret, and without bulk.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::scenario::{Auth, Effort, Expect, Settings, Subagents, compact_json};

/// The keys that decide how a stored trial is replayed, judged or resumed are typed, so a run whose values are not
/// understood does not open. The others only describe the variant, and a later release may spell them differently.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrialSettings {
    /// Of an imported conversation.
    pub(crate) title: Option<String>,
    pub(crate) auth: Option<Auth>,
    pub(crate) subagents: Option<Subagents>,
    pub(crate) max_concurrent: Option<NonZeroU32>,
    pub(crate) max_budget_usd: Option<f64>,
    pub(crate) effort: Option<Effort>,
    pub(crate) timeout_s: Option<NonZeroU32>,
    pub(crate) tolerance: Option<f64>,
    pub(crate) expect: Option<Box<Expect>>,
    /// These two are only ever compared with those of another trial.
    pub(crate) script: Value,
    pub(crate) latency: Value,
    #[serde(flatten)]
    pub(crate) described: Map<String, Value>,
}

impl TrialSettings {
    pub(crate) fn of(settings: &Settings) -> Self {
        serde_json::from_value(settings.redacted()).expect("the fields have the types of the settings")
    }

    /// Writes only the keys that are set.
    pub(super) fn serialize_compactly<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        compact_json(self).serialize(out)
    }

    /// Whether the scripted model would answer both alike.
    pub(crate) fn has_script_of(&self, other: &Self) -> bool {
        let same = |key: &str| self.described.get(key) == other.described.get(key);
        self.script == other.script && self.latency == other.latency && same("calibration") && same("warm_start")
    }

    pub(crate) fn expect(&self) -> Expect {
        self.expect.as_deref().cloned().unwrap_or_default()
    }
}

//! What a run's trials were made from, as hashes. A run is only resumed from the same inputs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    /// For each variant, the hash of each setting and each group of files, under a name that a user would know.
    pub variants: BTreeMap<String, BTreeMap<String, u64>>,
    /// The logs among those files, by name. One that has only grown since is the same input.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub logs: BTreeMap<String, LogStart>,
}

/// The first bytes of a log. Of agentfare's own output, none are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogStart {
    pub bytes: u64,
    pub hash: u64,
}

impl Identity {
    /// The names of the inputs in which the variants that both have differ.
    pub fn differences(&self, other: &Self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for (variant, inputs) in &self.variants {
            let Some(others) = other.variants.get(variant) else { continue };
            names.extend(
                inputs.keys().chain(others.keys()).filter(|name| inputs.get(*name) != others.get(*name)).cloned(),
            );
        }
        names
    }
}

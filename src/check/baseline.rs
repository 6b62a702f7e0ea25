//! `baseline.toml`: the figures that a scenario's author has accepted. Only `check --accept` writes it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::analysis::Digest;
use crate::api::{chain, hash};
use crate::fs::{read_text, write_atomically};
use crate::scenario::Scenario;
use crate::trial::{FORMAT, Run};

const HEADING: &str = "# What `agentfare check` compares with. `agentfare check --accept` rewrites it.\n";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Baseline {
    format: u32,
    /// The CLI version of the figures, which `check` runs unless it is given another.
    pub client: Option<String>,
    /// Names the recording that the figures were replayed from.
    recording: Option<String>,
    pub variants: IndexMap<String, Digest>,
}

fn path(scenario: &Scenario) -> PathBuf {
    scenario.beside("baseline.toml")
}

fn identity(recording: &Run) -> String {
    let calls = recording.trials.iter().flat_map(|trial| &trial.calls);
    format!(
        "{:016x}",
        calls
            .flat_map(|call| call.tokens().buckets())
            .fold(0, |so_far, count| chain(so_far, hash(count.to_le_bytes())))
    )
}

impl Baseline {
    /// What has been accepted for `recording`. A new recording is its own baseline, whatever was accepted before.
    pub fn read(scenario: &Scenario, recording: Option<&Run>) -> Result<Self> {
        let (path, recording) = (path(scenario), recording.map(identity));
        let none = Self { format: FORMAT, recording: recording.clone(), ..Self::default() };
        if !path.exists() {
            return Ok(none);
        }
        let stored: Self = toml::from_str(&read_text(&path)?)
            .with_context(|| format!("{} is damaged: restore it, or delete it", path.display()))?;
        ensure!(stored.format == FORMAT, "{} is of format {}: upgrade agentfare", path.display(), stored.format);
        Ok(if recording.is_none() || stored.recording == recording { Self { recording, ..stored } } else { none })
    }

    pub fn write(mut self, scenario: &Scenario) -> Result<PathBuf> {
        let place = |name: &String| scenario.variants.iter().position(|variant| variant.name == *name);
        self.variants.retain(|name, _| place(name).is_some());
        self.variants.sort_by_cached_key(|name, _| place(name));
        let mut document: toml_edit::DocumentMut = toml::to_string(&self)?.parse()?;
        // One line for each charge keeps the file short, and its changes easy to read.
        for (_, variant) in document["variants"].as_table_mut().into_iter().flat_map(|variants| variants.iter_mut()) {
            for (_, agent) in variant["agents"].as_table_mut().into_iter().flat_map(|agents| agents.iter_mut()) {
                agent["charges"].make_value();
                if let Some(table) = agent.as_table_mut() {
                    table.fmt();
                }
                if let Some(charges) = agent["charges"].as_array_mut() {
                    for charge in charges.iter_mut() {
                        charge.decor_mut().set_prefix("\n  ");
                    }
                    charges.set_trailing_comma(true);
                    charges.set_trailing("\n");
                }
            }
        }
        write_atomically(&path(scenario), format!("{HEADING}{document}").as_bytes())?;
        Ok(path(scenario))
    }
}

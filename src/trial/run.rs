//! A set of trials, and where they come from.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Assumptions, Identity, Trial};
use crate::api::{Charge, is_default};

/// The version of the run folder's format, and of `--format json`.
pub const FORMAT: u32 = 1;

/// The revision of agentfare's method of measuring. Raise it with any change that moves the requests or the figures
/// of an unchanged scenario, so that `check` does not blame the scenario. A file without one is of revision 0.
pub const METHOD: u32 = 1;

/// The trials of one scenario or import.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    /// Where the trials come from.
    pub provenance: Provenance,
    /// In the order of the variants, then of their numbers.
    pub trials: Vec<Trial>,
}

/// What a run folder's `run.json` holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    /// The backend, or `import`.
    pub source: Source,
    /// The `METHOD` of the agentfare that ran it.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub method: u32,
    /// The scenario's name.
    pub scenario: Option<String>,
    /// The question that the scenario asks.
    #[serde(skip_serializing_if = "is_default")]
    pub question: Option<String>,
    /// What its author found. The scenario's expectations hold that to the facts.
    #[serde(skip_serializing_if = "is_default")]
    pub finding: Option<String>,
    /// The version of the CLI that ran, or for `sim` of the profile.
    pub client: Option<String>,
    /// The host that a live run called.
    #[serde(skip_serializing_if = "is_default")]
    pub upstream: Option<String>,
    /// For a replay, where its recording comes from.
    #[serde(skip_serializing_if = "is_default")]
    pub recording: Option<Box<Provenance>>,
    /// The rows, in order. The first is the baseline.
    pub variants: Vec<String>,
    /// How many trials of each variant were asked for, over all shards.
    pub trials: u32,
    /// The part of the trials that this run has, if it does not have all.
    #[serde(skip_serializing_if = "is_default")]
    pub shard: Option<Shard>,
    /// One hash of the whole identity. Only shards of the same plan can be merged.
    #[doc(hidden)]
    pub plan: u64,
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub identity: Identity,
    /// What checking the key's models cost. It counts towards the budget, but towards no row.
    #[serde(skip_serializing_if = "is_default")]
    pub preflight: Vec<Charge>,
    /// For scripted variants, how their ranking depends on defaults.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub assumptions: Option<Assumptions>,
}

/// What produced a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The script behind a model of the CLI.
    #[default]
    Sim,
    /// The script behind the real CLI.
    Mock,
    /// A recording behind the real CLI.
    Replay,
    /// The real API.
    Live,
    /// Logs and transcripts.
    Import,
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

impl Provenance {
    /// The source that the figures began in: for a replay, that of its recording.
    pub fn origin(&self) -> Source {
        self.recording.as_ref().map_or(self.source, |recording| recording.origin())
    }

    /// What testing the defaults found: for a replay, in the run that it replays.
    pub(crate) fn assumptions(&self) -> Option<&Assumptions> {
        self.recording.as_ref().map_or(self.assumptions.as_ref(), |recording| recording.assumptions())
    }

    /// Whether the tokens and times come from a model of the API. Repeats are then identical.
    pub fn is_modelled(&self) -> bool {
        matches!(self.origin(), Source::Sim | Source::Mock)
    }
}

/// One part of a job that is spread over several machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    pub index: u32,
    /// How many shards there are.
    pub count: u32,
}

impl Shard {
    /// Whether this shard does the unit of work at `position`, counted from 0.
    pub fn takes(self, position: usize) -> bool {
        position % self.count as usize + 1 == self.index as usize
    }
}

impl FromStr for Shard {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split_once('/')
            .and_then(|(index, count)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? }))
            .filter(|shard| (1..=shard.count).contains(&shard.index))
            .ok_or("write it as I/N with I from 1 to N, such as 2/4")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}

impl Run {
    /// Every trial of `variant`, failed attempts included.
    pub fn trials_of<'a>(&'a self, variant: &'a str) -> impl Iterator<Item = &'a Trial> + Clone {
        self.trials.iter().filter(move |trial| trial.variant == variant)
    }

    /// The trials of `variant` that ran to their own end. Only these count in means and can be replayed.
    pub fn complete_trials_of<'a>(&'a self, variant: &'a str) -> impl Iterator<Item = &'a Trial> + Clone {
        self.trials_of(variant).filter(|trial| trial.is_complete())
    }

    /// Each trial as it last ended. A resumed run also holds earlier attempts.
    pub fn latest(&self) -> impl Iterator<Item = &Trial> {
        self.trials.chunk_by(|a, b| (&a.variant, a.number) == (&b.variant, b.number)).filter_map(<[Trial]>::last)
    }

    /// Whether every trial that it was to have is complete.
    pub(crate) fn is_finished(&self) -> bool {
        let Provenance { variants, trials, shard, .. } = &self.provenance;
        let planned =
            (0..variants.len() * *trials as usize).filter(|&unit| shard.is_none_or(|shard| shard.takes(unit)));
        self.trials.iter().filter(|trial| trial.is_complete()).count() >= planned.count()
    }

    pub(crate) fn ensure_replayable(&self) -> anyhow::Result<()> {
        let origin = self.provenance.origin();
        anyhow::ensure!(
            matches!(origin, Source::Mock | Source::Live),
            "a run made by {origin} cannot be replayed: record one on mock or live"
        );
        Ok(())
    }

    /// Puts the trials in the order of the variants, then of their numbers.
    pub(crate) fn sort(&mut self) {
        let variants = self.provenance.variants.iter();
        let places: rustc_hash::FxHashMap<&str, usize> = variants.map(String::as_str).zip(0..).collect();
        self.trials.sort_by_cached_key(|trial| (places.get(trial.variant.as_str()).copied(), trial.number));
    }
}

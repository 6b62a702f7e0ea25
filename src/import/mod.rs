//! Imports stream-json logs and transcripts as trials.
//!
//! Files are read in parallel (`scan`, `reader`), and only ids, counts, sizes and times are kept. These are merged
//! by conversation (`merge`), checked against the CLI's own totals (`reconcile`), and made into trials (`build`).

mod build;
mod conversation;
mod files;
mod forks;
mod identity;
mod lines;
mod merge;
mod next_request;
mod period;
mod reader;
mod reconcile;
mod record;
mod scan;
mod split;
mod subagents;
mod teams;
mod text_size;
mod time;
mod totals;
mod waits;

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Result, bail};
use rayon::prelude::*;

pub(crate) use files::{Skip, Skipped};
pub use period::Period;
pub use scan::Damage;
pub(crate) use text_size::{ResponseBytes, TokenRatios};

use crate::trial::{Provenance, Run, Source};
use scan::Scan;

/// What the logs hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Imported {
    /// A trial for each conversation, from the oldest on.
    pub run: Run,
    /// Lines that could not be read. Any of them makes the total incomplete.
    pub damage: Vec<Damage>,
    /// How many conversations the period left out because they have no date.
    pub undated: usize,
    /// The files that were passed over.
    pub skipped: Skipped,
    /// The days that were imported.
    pub period: Period,
}

impl Imported {
    /// Whether a log, or a part of one, could not be read.
    pub fn is_incomplete(&self) -> bool {
        !self.damage.is_empty() || self.skipped.contains_key(&Skip::Compression)
    }

    /// A sentence on how many files were passed over and why, if any was.
    pub fn skipped_note(&self) -> Option<String> {
        files::describe(&self.skipped)
    }
}

/// Reads logs, transcripts with their subagent files, and folders of them. The path `-` is standard input.
pub fn import(paths: &[PathBuf], period: Period) -> Result<Imported> {
    let (inputs, skipped) = files::find(paths)?;
    let scans: Result<Vec<Scan>> = inputs.par_iter().map(files::LogSource::scan).collect();
    assemble(scans?, skipped, period)
}

/// Reads one log or transcript, which messages and rows call `name`.
pub fn import_from(reader: impl Read, name: &str, period: Period) -> Result<Imported> {
    assemble(vec![Scan::read(reader, name)?], Skipped::new(), period)
}

fn assemble(mut scans: Vec<Scan>, mut skipped: Skipped, period: Period) -> Result<Imported> {
    for scan in scans.iter().filter(|scan| !scan.is_log() && scan.damage.is_none()) {
        skipped.entry(Skip::Content).or_default().insert(scan.name.clone());
    }
    if !scans.iter().any(Scan::is_log) {
        let why = files::describe(&skipped).map(|why| format!(". {why}")).unwrap_or_default();
        bail!("found no stream-json log or Claude Code transcript{why}");
    }
    let damage: BTreeSet<Damage> = scans.iter_mut().filter_map(|scan| scan.damage.take()).collect();
    let conversations = merge::conversations(scans);
    let undated = conversations.iter().filter(|one| period.is_limited() && one.first.is_none()).count();
    let versions: BTreeSet<_> = conversations.iter().filter_map(|one| one.version.clone()).collect();
    let trials: Vec<_> = conversations.into_par_iter().filter_map(|one| build::trial(one, &period)).collect();
    let provenance = Provenance {
        source: Source::Import,
        client: versions.first().filter(|_| versions.len() == 1).map(ToString::to_string),
        variants: trials.iter().map(|trial| trial.variant.clone()).collect(),
        trials: 1,
        ..Provenance::default()
    };
    Ok(Imported { run: Run { provenance, trials }, damage: damage.into_iter().collect(), undated, skipped, period })
}

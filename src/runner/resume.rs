//! Opening a run's folder, and telling what an earlier command left to do there.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use crate::scenario::Scenario;
use crate::trial::{Provenance, Run, Store};
use crate::wire::{chain, hash, hash_of};

/// Where live runs go when they are given no folder.
const RUNS: &str = "agentfare-runs";

/// A hash of everything that decides what the trials do: the settings, and the workspace's files.
pub(super) fn plan_hash(scenario: &Scenario) -> Result<u64> {
    let mut plan = 0;
    let mut folders = std::collections::BTreeSet::new();
    for variant in &scenario.variants {
        plan = chain(plan, hash_of(&(&variant.name, &variant.settings)));
        folders.extend(variant.workspace_folder());
    }
    for folder in folders {
        let entries = WalkDir::new(&folder).sort_by_file_name().into_iter();
        let is_input = |name: &std::ffi::OsStr| name != ".git" && name != RUNS;
        for entry in entries.filter_entry(|entry| is_input(entry.file_name()) && !Run::is_at(entry.path())) {
            let entry = entry?;
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(&folder)?.as_os_str().as_encoded_bytes();
                plan = chain(plan, chain(hash(name), hash(std::fs::read(entry.path())?)));
            }
        }
    }
    Ok(plan)
}

/// Locks `folder` and returns the run to add to: a new one, or the one that the same command began there.
pub(super) fn open(folder: &Path, provenance: Provenance) -> Result<(Store, Run)> {
    let (store, earlier) = Store::open(folder)?;
    let Some(mut run) = earlier.filter(|run| !run.trials.is_empty() || !run.provenance.preflight.is_empty()) else {
        store.describe(&provenance)?;
        return Ok((store, Run { provenance, trials: Vec::new() }));
    };
    let found = &run.provenance;
    let differences = [
        (
            "backend",
            (found.source, &found.upstream, &found.recording)
                != (provenance.source, &provenance.upstream, &provenance.recording),
        ),
        ("CLI version", provenance.client.is_some() && found.client != provenance.client),
        ("scenario", found.plan != provenance.plan),
        ("shard", found.shard != provenance.shard),
    ];
    let difference = differences.into_iter().find_map(|(what, differs)| differs.then_some(what));
    ensure!(
        difference.is_none(),
        "{} holds a run with another {}, and a run is never overwritten: name a new folder, or delete that one",
        folder.display(),
        difference.unwrap_or_default()
    );
    run.provenance.trials = provenance.trials.max(found.trials);
    store.describe(&run.provenance)?;
    Ok((store, run))
}

/// The folder for a live run that names none: the last one of this scenario if it is unfinished, or else a new one.
pub fn default_folder(scenario: &Scenario) -> Result<PathBuf> {
    let folder = |number: usize| Path::new(RUNS).join(format!("{}-{number}", scenario.name));
    let taken = (1..).take_while(|&number| folder(number).exists()).count();
    let plan = plan_hash(scenario)?;
    let is_unfinished = |run: Run| {
        let finished = run.trials.iter().filter(|trial| trial.is_complete()).count();
        run.provenance.plan == plan && finished < run.provenance.variants.len() * run.provenance.trials as usize
    };
    Ok(folder(if Run::open(&folder(taken)).is_ok_and(is_unfinished) { taken } else { taken + 1 }))
}

//! Opening a run's folder, and telling whether the trials that an earlier command left there still count.

mod files;
mod identity;
mod plan_hash;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Options;
use crate::analysis::reevaluate;
use crate::api::hash_of;
use crate::scenario::Scenario;
use crate::trial::{Identity, Provenance, Run, Store};
use files::RUNS;
use identity::identity;

/// How many differences a message names.
const MAX_DIFFERENCES: usize = 5;

/// Returns the scenario's current identity, and the names of the differences that prevent resuming `earlier`.
fn compare(
    scenario: &Scenario,
    options: &Options,
    wanted: &Provenance,
    earlier: &Run,
) -> Result<(Identity, Vec<String>)> {
    let found = &earlier.provenance;
    let now = identity(scenario, options, &found.identity)?;
    // Variants can be added or left out, but shards divide the work by the list of them.
    let is_same_list = found.variants == wanted.variants;
    let shares_a_variant = wanted.variants.iter().any(|name| found.variants.contains(name));
    let has_only_plan_hash = found.identity.variants.is_empty();
    let general = [
        (
            "the backend",
            (found.source, &found.upstream, &found.recording) != (wanted.source, &wanted.upstream, &wanted.recording),
        ),
        ("the CLI's version", wanted.client.is_some() && found.client != wanted.client),
        ("the shard", found.shard != wanted.shard),
        ("the list of variants", !shares_a_variant || found.shard.is_some() && !is_same_list),
        ("a setting or a file of the workspace", has_only_plan_hash && !plan_hash::matches(scenario, earlier)?),
    ];
    let general = general.into_iter().filter(|(_, differs)| *differs).map(|(what, _)| what.to_owned());
    let differences = general.chain(now.differences(&found.identity)).collect();
    Ok((now, differences))
}

fn list_differences(differences: &[String]) -> String {
    let named = differences[..differences.len().min(MAX_DIFFERENCES)].join(", ");
    match differences.len().saturating_sub(MAX_DIFFERENCES) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// Locks `folder` and returns the run to add to: a new one, or the one that was begun there from the same inputs.
pub(super) fn open(folder: &Path, scenario: &Scenario, options: &Options, wanted: Provenance) -> Result<(Store, Run)> {
    let (store, earlier) = Store::open(folder)?;
    let mut run = match earlier {
        Some(mut run) if !run.trials.is_empty() => {
            let (now, differences) = compare(scenario, options, &wanted, &run)?;
            ensure!(
                differences.is_empty(),
                "{} holds a run of another scenario, which differs in {}. A run is never overwritten: name a new \
                 folder, or undo the change to resume it",
                folder.display(),
                list_differences(&differences)
            );
            store.rewrite_trials(|trial| {
                let variant = scenario.variants.iter().find(|variant| variant.name == trial.variant);
                variant.is_some_and(|variant| reevaluate(trial, &variant.settings, &options.prices))
            })?;
            run = Run::open(folder)?;
            let found = &mut run.provenance;
            // The first variant is the baseline, so the scenario's order applies once the command has all of the run's.
            if found.variants.iter().all(|name| wanted.variants.contains(name)) {
                found.variants = wanted.variants;
            } else {
                let added: Vec<_> = wanted.variants.into_iter().filter(|name| !found.variants.contains(name)).collect();
                found.variants.extend(added);
            }
            found.identity.variants.extend(now.variants);
            found.identity.logs = now.logs;
            (found.question, found.finding) = (wanted.question, wanted.finding);
            found.trials = found.trials.max(wanted.trials);
            run
        }
        // Without a trial there is nothing to differ from, but what the preflight check cost is still spent.
        earlier => {
            let preflight = earlier.map(|run| run.provenance.preflight).unwrap_or_default();
            let identity = identity(scenario, options, &Identity::default())?;
            Run { provenance: Provenance { identity, preflight, ..wanted }, trials: Vec::new() }
        }
    };
    run.provenance.plan = hash_of(&run.provenance.identity.variants);
    store.write_header(&run.provenance)?;
    Ok((store, run))
}

/// One of the runs that a command makes: the only one of `run`, or a point of a sweep.
pub(super) struct PlannedRun<'a> {
    /// Its folder, relative to the command's.
    pub folder: &'a Path,
    pub scenario: &'a Scenario,
    pub provenance: Provenance,
}

/// The folder for a live command that names none: the latest unfinished one with the same inputs, or else a new one.
/// The second value explains why an unfinished run was not resumed.
pub(super) fn choose_folder(name: &str, runs: &[PlannedRun], options: &Options) -> Result<(PathBuf, Option<String>)> {
    let folder = |number: u32| Path::new(RUNS).join(format!("{name}-{number}"));
    let number =
        |entry: std::fs::DirEntry| entry.file_name().to_str()?.strip_prefix(name)?.strip_prefix('-')?.parse().ok();
    let mut taken: Vec<u32> = std::fs::read_dir(RUNS).into_iter().flatten().flatten().filter_map(number).collect();
    taken.sort_unstable();
    let mut why_new = None;
    for candidate in taken.iter().rev().map(|&number| folder(number)) {
        let stored: Vec<_> = runs
            .iter()
            .filter_map(|planned| Some((planned, Run::open(&candidate.join(planned.folder)).ok()?)))
            .collect();
        if stored.is_empty() || stored.len() == runs.len() && stored.iter().all(|(_, run)| run.is_finished()) {
            continue;
        }
        let mut options = options.clone();
        options.other_outputs.push(candidate.clone());
        let mut differences = Vec::new();
        for (planned, run) in stored.iter().filter(|(_, run)| !run.trials.is_empty()) {
            if differences.is_empty() {
                differences = compare(planned.scenario, &options, &planned.provenance, run)?.1;
            }
        }
        if differences.is_empty() {
            return Ok((candidate, None));
        }
        why_new.get_or_insert_with(|| {
            format!(
                "Starting a new run: the unfinished one in {} differs in {}.",
                candidate.display(),
                list_differences(&differences)
            )
        });
    }
    Ok((folder(taken.last().map_or(1, |last| last + 1)), why_new))
}

//! A scenario's trials, from the checks before the first to the run that they make.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tokio::task::JoinSet;

use super::blocking::unblock;
use super::plan::{count_trials, jobs, provenance, simulated, units};
use super::resume::{self, PlannedRun};
use super::snapshots::Snapshots;
use super::{Backend, Options, preflight, trial};
use crate::Error;
use crate::analysis::{evaluate, evaluate_ratios};
use crate::claude::ClaudeCli;
use crate::scenario::{Scenario, Variant};
use crate::trial::{Ending, Run, Store, Trial};

/// What a caller can show while a run is under way.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum RunProgress<'a> {
    /// A message for the user, such as that the CLI is being downloaded.
    Note(&'a str),
    /// This many trials are to run.
    Planned(usize),
    /// A trial has ended.
    Ended(&'a Trial),
}

/// Where a run reports its progress.
pub type OnProgress<'a> = &'a (dyn Fn(RunProgress) + Sync);

/// The result of [`run`].
#[derive(Debug)]
pub struct Finished {
    /// The trials, including those of an earlier run that was resumed.
    pub run: Run,
    /// Why trials that were asked for did not run, if some did not.
    pub stopped: Option<String>,
}

impl Finished {
    /// Whether every trial ran and met its expectations.
    pub fn passed(&self) -> bool {
        self.stopped.is_none() && self.run.latest().all(Trial::passed)
    }
}

/// What all trials of a run share. Each trial is a separate task, so that none distorts another's timing.
struct Shared {
    options: Options,
    claude: Option<ClaudeCli>,
    snapshots: Snapshots,
    simulated: FxHashMap<String, Trial>,
    store: Option<Arc<Store>>,
}

/// A trial that has ended. It is returned even if it could not be stored.
struct Ended {
    trial: Trial,
    client_version: Option<String>,
    saved: Result<()>,
}

/// Runs the scenario's trials. An error means that it could not begin; what goes wrong later is in the result.
///
/// The future is `Send`, and needs a Tokio runtime with I/O and time enabled.
pub async fn run(scenario: &Scenario, options: &Options, progress: OnProgress<'_>) -> Result<Finished, Error> {
    let trials = count_trials(scenario, options)?;
    let simulated = simulated(scenario, options)?;
    let claude = client(scenario, options, progress).await?;
    let provenance = provenance(scenario, options, trials, claude.as_ref());
    let (store, mut run) = match &options.out {
        Some(folder) => {
            resume::open(folder, scenario, options, provenance).map(|(store, run)| (Some(store.into()), run))?
        }
        None => (None, Run { provenance, trials: Vec::new() }),
    };
    let units = units(scenario, options, &run, trials);
    let finished = run.trials.iter().filter(|trial| trial.is_complete()).count();
    if finished > 0 {
        progress(RunProgress::Note(&format!(
            "Resuming: {finished} trials are finished, and {} are left.",
            units.len()
        )));
    }
    let needs_workspaces = !units.is_empty() && simulated.is_empty();
    let variants = if needs_workspaces { scenario.variants.clone() } else { Vec::new() };
    let snapshots = tokio::select! {
        biased;
        taken = unblock(move || Snapshots::take(&variants)) => taken?,
        () = options.interrupt.raised() => Snapshots::default(),
    };
    let shared = Arc::new(Shared { options: options.clone(), claude, snapshots, simulated, store });
    if let Backend::Live(upstream, budget) = &options.backend {
        if let Some(folder) = &options.out {
            budget.count_earlier(folder, &run);
        }
        if !units.is_empty() {
            let Shared { claude, snapshots, store, .. } = &*shared;
            let check = preflight::Preflight { options, claude: claude.as_ref(), snapshots, upstream, budget };
            tokio::select! {
                biased;
                () = options.interrupt.raised() => {}
                checked = check.run(scenario, &mut run.provenance, store.as_deref()) => checked?,
            }
        }
    }
    progress(RunProgress::Planned(units.len()));
    let stopped = run_units(&shared, &units, &mut run, progress).await;
    // A stored run can have more variants than this command was asked for.
    let is_asked_for = |name: &String| scenario.variants.iter().any(|variant| variant.name == *name);
    run.provenance.variants = scenario.variants.iter().map(|variant| variant.name.clone()).collect();
    run.trials.retain(|trial| is_asked_for(&trial.variant));
    run.sort();
    evaluate_ratios(&mut run, &options.prices);
    Ok(Finished { run, stopped })
}

/// Adds the trials of `units` to `run`. Returns why some did not run, if some did not.
async fn run_units(
    shared: &Arc<Shared>,
    units: &[(&Variant, u32)],
    run: &mut Run,
    progress: OnProgress<'_>,
) -> Option<String> {
    let options = &shared.options;
    let (mut waiting, mut running) = (units.iter(), JoinSet::new());
    let mut left = units.len();
    let mut client_failed = false;
    let mut error = None;
    loop {
        while running.len() < jobs(options)
            && !(client_failed || error.is_some() || options.interrupt.is_raised() || options.is_out_of_money())
            && let Some(&(variant, number)) = waiting.next()
        {
            let slot = shared.store.as_ref().map_or(0, |store| store.next_slot());
            running.spawn(run_unit(shared.clone(), variant.clone(), number, slot));
        }
        let Some(joined) = running.join_next().await else { break };
        let ended = joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        let stored = ended.and_then(|Ended { trial, client_version, saved }| {
            // A client that cannot even start will not start the next time either.
            client_failed |= matches!(trial.ending, Ending::Failed(_)) && trial.charges().next().is_none();
            progress(RunProgress::Ended(&trial));
            run.trials.push(trial);
            left -= 1;
            if run.provenance.client.is_none() && client_version.is_some() {
                run.provenance.client = client_version;
                if let Some(store) = &shared.store {
                    store.write_header(&run.provenance)?;
                }
            }
            saved
        });
        error = error.or(stored.err().map(|error| format!("{error:#}")));
    }
    let cause = if options.interrupt.is_raised() {
        "the run was interrupted"
    } else if options.is_out_of_money() {
        "the budget is spent"
    } else {
        "the client failed"
    };
    error.or((left > 0).then(|| format!("{cause}, so {left} of {} trials did not run", units.len())))
}

/// Runs, judges and stores one trial.
async fn run_unit(shared: Arc<Shared>, variant: Variant, number: u32, slot: u64) -> Result<Ended> {
    let (mut trial, client_version) = match shared.simulated.get(&variant.name) {
        Some(trial) => (Trial { number, ..trial.clone() }, None),
        None => {
            let (workspace, store) = (shared.snapshots.of(&variant), shared.store.as_ref().map(|store| (store, slot)));
            trial::run(&shared.options, shared.claude.as_ref(), &variant, workspace, number, store).await?
        }
    };
    Ok(unblock(move || {
        evaluate(&mut trial, &variant.settings, &shared.options.prices);
        let saved = shared.store.as_ref().map_or(Ok(()), |store| store.save(slot, &trial));
        Ended { trial, client_version, saved }
    })
    .await)
}

/// The folder for a live command that names none. `runs` are its scenarios, each with its folder inside that one.
pub async fn default_folder(
    runs: &[(PathBuf, Scenario)],
    options: &Options,
    progress: OnProgress<'_>,
) -> Result<PathBuf> {
    let first = &runs[0].1;
    let claude = client(first, options, progress).await?;
    let planned = runs.iter().map(|(folder, scenario)| {
        let provenance = provenance(scenario, options, count_trials(scenario, options)?, claude.as_ref());
        Ok(PlannedRun { folder, scenario, provenance })
    });
    let (folder, why_new) = resume::choose_folder(&first.name, &planned.collect::<Result<Vec<_>>>()?, options)?;
    if let Some(why) = why_new {
        progress(RunProgress::Note(&why));
    }
    Ok(folder)
}

/// The CLI, which a user's own program may not need.
async fn client(scenario: &Scenario, options: &Options, progress: OnProgress<'_>) -> Result<Option<ClaudeCli>> {
    if let Backend::Sim(_) = options.backend {
        return Ok(None);
    }
    let is_driven = scenario.variants.iter().any(|variant| variant.settings.command.is_none());
    let announce = |note: &str| progress(RunProgress::Note(note));
    if is_driven {
        ClaudeCli::get(&options.cli_choice(), announce).await.map(Some)
    } else {
        ClaudeCli::if_there(&options.cli_choice(), announce)
    }
}

//! A scenario's trials, from the checks before the first to the run that they make.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use futures_util::{StreamExt, stream};

use super::plan::{count_trials, jobs, provenance, simulated, units};
use super::{Backend, Options, preflight, resume, trial};
use crate::analysis::{judge, judge_ratios};
use crate::client::Claude;
use crate::scenario::{Scenario, Variant};
use crate::trial::{Ending, Run, Store, Trial};

/// What a caller can show while a run is under way.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    Note(&'a str),
    /// This many trials are to run.
    Planned(usize),
    Ended(&'a Trial),
}

#[derive(Debug)]
pub struct Finished {
    pub run: Run,
    /// Why trials that were asked for did not run, if some did not.
    pub stopped: Option<String>,
}

impl Finished {
    /// Each trial that was asked for and ran, as it last ended. A resumed run also holds earlier attempts.
    pub fn latest(&self) -> impl Iterator<Item = &Trial> {
        self.run.trials.chunk_by(|a, b| (&a.variant, a.number) == (&b.variant, b.number)).filter_map(<[Trial]>::last)
    }

    /// Whether every trial ran and met its expectations.
    pub fn passed(&self) -> bool {
        self.stopped.is_none() && self.latest().all(Trial::passed)
    }
}

/// Runs the scenario's trials. An error means that it could not begin; what goes wrong later is in the result.
pub async fn run(scenario: &Scenario, options: &Options, progress: &dyn Fn(Progress)) -> Result<Finished> {
    let trials = count_trials(scenario, options)?;
    let simulated = simulated(scenario, options)?;
    let claude = client(scenario, options, progress).await?;
    let provenance = provenance(scenario, options, trials, claude.as_ref())?;
    let (store, mut run) = match &options.out {
        Some(folder) => resume::open(folder, provenance).map(|(store, run)| (Some(Arc::new(store)), run))?,
        None => (None, Run { provenance, trials: Vec::new() }),
    };
    let units = units(scenario, options, &run, trials);
    let finished = run.trials.iter().filter(|trial| trial.is_complete()).count();
    if finished > 0 {
        progress(Progress::Note(&format!("Resuming: {finished} trials are finished, and {} are left.", units.len())));
    }
    let mut stopped = None;
    if let Backend::Live(upstream, budget) = &options.backend {
        budget.count(&run.provenance.preflight);
        run.trials.iter().for_each(|trial| (0..trial.calls.len()).for_each(|call| budget.count_call(trial, call)));
        if !units.is_empty() {
            tokio::select! {
                            checked = preflight::check(options, claude.as_ref(), scenario, (upstream, budget), &mut run.provenance, store.as_deref()) => checked?,
                            () = options.interrupt.raised() => {}
            }
        }
    }

    progress(Progress::Planned(units.len()));
    let halted = AtomicBool::new(false);
    let goes_on = |_: &_| {
        std::future::ready(
            !halted.load(Ordering::Relaxed) && !options.interrupt.is_raised() && !options.is_out_of_money(),
        )
    };

    let mut outcomes = stream::iter(&units)
        .take_while(goes_on)
        .map(|&(variant, number)| {
            perform(options, claude.as_ref(), (variant, number), simulated.get(variant.name.as_str()), store.as_ref())
        })
        .buffer_unordered(jobs(options));
    let mut left = units.len();
    while let Some(outcome) = outcomes.next().await {
        match outcome {
            Ok((trial, version, saved)) => {
                // A client that cannot even start will not start the next time either.
                let hopeless =
                    matches!(trial.ending, Ending::Failed(_)) && trial.calls.iter().all(|call| call.charges.is_empty());
                halted.fetch_or(hopeless || saved.is_err(), Ordering::Relaxed);
                stopped = stopped.or(saved.err().map(|error| format!("{error:#}")));
                progress(Progress::Ended(&trial));
                run.trials.push(trial);
                left -= 1;
                if run.provenance.client.is_none() && version.is_some() {
                    run.provenance.client = version;
                    stopped = stopped.or(store
                        .as_ref()
                        .and_then(|store| store.describe(&run.provenance).err())
                        .map(|error| format!("{error:#}")));
                }
            }
            Err(error) => {
                halted.store(true, Ordering::Relaxed);
                stopped = stopped.or(Some(format!("{error:#}")));
            }
        }
    }
    let cause = match () {
        () if options.interrupt.is_raised() => "the run was interrupted",
        () if options.is_out_of_money() => "the budget is spent",
        () => "the client failed",
    };
    stopped = stopped.or((left > 0).then(|| format!("{cause}, so {left} of {} trials did not run", units.len())));
    run.sort();
    judge_ratios(&mut run, &options.prices);
    Ok(Finished { run, stopped })
}

/// Runs, judges and stores one trial. A trial that could not be stored is still returned.
async fn perform(
    options: &Options,
    claude: Option<&Claude>,
    (variant, number): (&Variant, u32),
    simulated: Option<&Trial>,
    store: Option<&Arc<Store>>,
) -> Result<(Trial, Option<String>, Result<()>)> {
    let place = store.map(|store| (store, store.next_slot()));
    let (mut trial, version) = match simulated {
        Some(trial) => {
            // Nothing in a simulated trial waits, so this is the only chance to hear of an interrupt.
            tokio::task::yield_now().await;
            (Trial { number, ..trial.clone() }, None)
        }
        None => trial::run(options, claude, variant, number, place).await?,
    };
    judge(&mut trial, &variant.settings, &options.prices);
    let saved = place.map_or(Ok(()), |(store, slot)| store.save(slot, &trial));
    Ok((trial, version, saved))
}

/// The CLI, which a user's own program may not need.
async fn client(scenario: &Scenario, options: &Options, progress: &dyn Fn(Progress)) -> Result<Option<Claude>> {
    if let Backend::Sim(_) = options.backend {
        return Ok(None);
    }
    let is_driven = scenario.variants.iter().any(|variant| variant.settings.command.is_none());
    let announce = |note: &str| progress(Progress::Note(note));
    if is_driven {
        Claude::get(&options.wanted(), announce).await.map(Some)
    } else {
        Claude::if_there(&options.wanted(), announce)
    }
}

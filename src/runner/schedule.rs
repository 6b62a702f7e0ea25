//! A scenario's trials, from the checks before the first to the run that they make.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, stream};

use super::{Backend, Options, preflight, resume, trial};
use crate::analysis::{judge, judge_ratios};
use crate::client::Claude;
use crate::scenario::{Scenario, Variant};
use crate::sim::{Detail, ensure_modelled, simulate};
use crate::trial::{Ending, Provenance, Run, Store, Trial};

const MAX_TRIALS: usize = 100_000;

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
    let is_out_of_money = || matches!(&options.backend, Backend::Live(_, budget) if budget.is_reached());
    let goes_on = |_: &_| {
        std::future::ready(!halted.load(Ordering::Relaxed) && !options.interrupt.is_raised() && !is_out_of_money())
    };

    let mut outcomes = stream::iter(&units)
        .take_while(goes_on)
        .map(|&(variant, number)| perform(options, claude.as_ref(), variant, number, store.as_ref()))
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
        () if is_out_of_money() => "the budget is spent",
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
    variant: &Variant,
    number: u32,
    store: Option<&Arc<Store>>,
) -> Result<(Trial, Option<String>, Result<()>)> {
    let place = store.map(|store| (store, store.next_slot()));
    let (mut trial, version) = match (&options.backend, &variant.settings.script) {
        (Backend::Sim(profile), Some(script)) => {
            // Nothing in a simulated trial waits, so this is the only chance to hear of an interrupt.
            tokio::task::yield_now().await;
            let trial = simulate(variant, script, profile, &options.prices, Detail::Whole)?;
            (Trial { number, settings: variant.settings.for_record(), ..trial }, None)
        }
        _ => trial::run(options, claude, variant, number, place).await?,
    };
    judge(&mut trial, &variant.settings, &options.prices);
    let saved = place.map_or(Ok(()), |(store, slot)| store.save(slot, &trial));
    Ok((trial, version, saved))
}

/// How many trials each variant gets, once it is sure that the backend can run them all.
fn count_trials(scenario: &Scenario, options: &Options) -> Result<u32> {
    let mut recorded = 1;
    for variant @ Variant { name, settings, .. } in &scenario.variants {
        match &options.backend {
            Backend::Replay(recording) => {
                let complete = recording.trials_of(name).filter(|trial| trial.is_complete());
                recording.ensure_replayable()?;
                match complete.count() as u32 {
                    0 => bail!(
                        "the recording has no finished trial of the variant `{name}`: record it again, or choose with --variant"
                    ),
                    count => recorded = recorded.max(count),
                }
            }
            Backend::Live(..) => {}
            Backend::Sim(profile) if settings.script.is_some() || settings.command.is_some() => {
                // Some limits show only on the way, and a refusal must come before anything is stored.
                let tried = |script| simulate(variant, script, profile, &options.prices, Detail::Figures).map(drop);
                ensure_modelled(variant)
                    .and_then(|()| settings.script.iter().try_for_each(tried))
                    .with_context(|| format!("in the variant `{name}`"))?;
            }
            _ => ensure!(
                settings.script.is_some(),
                "the variant `{name}` has no [script] for the scripted model: add one, or use --backend live or replay"
            ),
        }
    }
    let trials = options.trials.unwrap_or(recorded);
    ensure!(
        trials as usize * scenario.variants.len() <= MAX_TRIALS,
        "that is more trials than the limit of {MAX_TRIALS}"
    );
    Ok(trials)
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

fn provenance(scenario: &Scenario, options: &Options, trials: u32, claude: Option<&Claude>) -> Result<Provenance> {
    let (first, of_backend) = (&scenario.variants[0].settings, options.backend.provenance());
    Ok(Provenance {
        scenario: Some(scenario.name.clone()),
        question: first.question.clone(),
        finding: first.finding.clone(),
        client: claude.and_then(|claude| claude.version.clone()).or(of_backend.client),
        variants: scenario.variants.iter().map(|variant| variant.name.clone()).collect(),
        trials,
        shard: options.shard,
        plan: if options.out.is_some() { resume::plan_hash(scenario)? } else { 0 },
        ..of_backend
    })
}

/// The trials to run, in order. The variants take turns, and a different one leads each round, so that a warm
/// cache or a slow hour favours none.
fn units<'a>(scenario: &'a Scenario, options: &Options, run: &Run, trials: u32) -> Vec<(&'a Variant, u32)> {
    let variants = &scenario.variants;
    let finished: rustc_hash::FxHashSet<_> = run
        .trials
        .iter()
        .filter(|trial| trial.is_complete())
        .map(|trial| (trial.variant.as_str(), trial.number))
        .collect();
    // Left to itself, a replay plays each recorded trial once.
    let is_recorded = |variant: &Variant, number: u32| match &options.backend {
        Backend::Replay(recording) if options.trials.is_none() => {
            recording.trials_of(&variant.name).filter(|trial| trial.is_complete()).count() >= number as usize
        }
        _ => true,
    };
    let round = |round: usize| {
        (0..variants.len()).map(move |place| (&variants[(place + round) % variants.len()], round as u32 + 1))
    };
    let all = (0..trials as usize).flat_map(round).enumerate();
    all.filter(|(position, _)| options.shard.is_none_or(|shard| shard.takes(*position)))
        .map(|(_, unit)| unit)
        .filter(|&(variant, number)| {
            !finished.contains(&(variant.name.as_str(), number)) && is_recorded(variant, number)
        })
        .collect()
}

fn jobs(options: &Options) -> usize {
    // A client spends part of its time waiting, so twice as many as there are cores keep them busy.
    let offline = || std::thread::available_parallelism().map_or(2, |cores| (2 * cores.get()).min(8));
    options.jobs.unwrap_or_else(|| if matches!(options.backend, Backend::Live(..)) { 1 } else { offline() }).max(1)
}

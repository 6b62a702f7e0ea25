//! What a run is to do, and whether its backend can do it.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::{Backend, Options};
use crate::claude::ClaudeCli;
use crate::scenario::{Scenario, Variant};
use crate::sim::{Detail, Profile, Simulator, test_assumptions};
use crate::trial::{Assumptions, Provenance, Run, Trial, TrialSettings};

const MAX_TRIALS: usize = 100_000;

/// On `sim`, each variant's trial by its name. They are simulated first, because `sim` can refuse a
/// variant midway and nothing may have been stored by then.
pub(super) fn simulated(scenario: &Scenario, options: &Options) -> Result<FxHashMap<String, Trial>> {
    let Backend::Sim(profile) = &options.backend else { return Ok(FxHashMap::default()) };
    let mut simulator = Simulator::new(profile, &options.prices, Detail::Whole);
    let simulate = |variant: &Variant| {
        Ok((variant.name.clone(), Trial { settings: TrialSettings::of(&variant.settings), ..simulator.run(variant)? }))
    };
    scenario.variants.iter().map(simulate).collect()
}

/// Checks that the backend has a script or a recording for each variant, and returns the trials per variant.
pub(super) fn count_trials(scenario: &Scenario, options: &Options) -> Result<u32> {
    let mut recorded = 1;
    for variant @ Variant { name, .. } in &scenario.variants {
        // A live run asks the CLI what each name stands for, and needs a price for all.
        if !matches!(options.backend, Backend::Live(..)) {
            variant.ensure_known_models(&options.prices)?;
        }
        match &options.backend {
            Backend::Replay(recording) => {
                recording.ensure_replayable()?;
                let count = recording.complete_trials_of(name).count() as u32;
                ensure!(
                    count > 0,
                    "the recording has no finished trial of the variant `{name}`: record it again, or choose with --variant"
                );
                recorded = recorded.max(count);
            }
            Backend::Mock => drop(variant.script()?),
            Backend::Sim(_) | Backend::Live(..) => {}
        }
    }
    let trials = options.trials.unwrap_or(recorded);
    ensure!(
        trials as usize * scenario.variants.len() <= MAX_TRIALS,
        "that is more trials than the limit of {MAX_TRIALS}"
    );
    Ok(trials)
}

pub(super) fn provenance(
    scenario: &Scenario,
    options: &Options,
    trials: u32,
    claude: Option<&ClaudeCli>,
) -> Provenance {
    let (first, of_backend) = (&scenario.variants[0].settings, options.backend.provenance());
    let client = claude.and_then(|claude| claude.version.clone()).or(of_backend.client);
    Provenance {
        assumptions: assumptions(scenario, options, client.as_deref()),
        client,
        scenario: Some(scenario.name.clone()),
        question: first.question.clone(),
        finding: first.finding.clone(),

        variants: scenario.variants.iter().map(|variant| variant.name.clone()).collect(),
        trials,
        shard: options.shard,
        ..of_backend
    }
}

/// Tests what a scripted ranking assumes. That takes dozens of runs, so `sim` does it for `mock` too.
fn assumptions(scenario: &Scenario, options: &Options, client: Option<&str>) -> Option<Assumptions> {
    let test = |profile: &Profile| test_assumptions(&scenario.variants, profile, &options.prices);
    match &options.backend {
        _ if scenario.variants.len() < 2 => None,
        Backend::Sim(profile) => Some(test(profile)),
        // Another version's overheads are near enough to show which default matters.
        Backend::Mock => Some(match Profile::of(client).or_else(|_| Profile::of(None)) {
            Ok(profile) => test(&profile),
            Err(error) => Assumptions::Untested(error.to_string()),
        }),
        Backend::Replay(_) | Backend::Live(..) => None,
    }
}

/// The trials to run, in order. The variants take turns, and a different one leads each round, so that a warm
/// cache or a slow hour favours none.
pub(super) fn units<'a>(scenario: &'a Scenario, options: &Options, run: &Run, trials: u32) -> Vec<(&'a Variant, u32)> {
    let variants = &scenario.variants;
    let finished: rustc_hash::FxHashSet<_> = run
        .trials
        .iter()
        .filter(|trial| trial.is_complete())
        .map(|trial| (trial.variant.as_str(), trial.number))
        .collect();
    // Without `--trials`, a replay plays each recorded trial once.
    let is_recorded = |variant: &Variant, number: u32| match &options.backend {
        Backend::Replay(recording) if options.trials.is_none() => {
            recording.complete_trials_of(&variant.name).count() >= number as usize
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

pub(super) fn jobs(options: &Options) -> usize {
    // A client spends part of its time waiting, so twice as many as there are cores keep them busy.
    let offline = || std::thread::available_parallelism().map_or(2, |cores| (2 * cores.get()).min(8));
    options.jobs.unwrap_or_else(|| if matches!(options.backend, Backend::Live(..)) { 1 } else { offline() }).max(1)
}

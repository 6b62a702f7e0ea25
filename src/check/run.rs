//! The regression gate: a scenario, replayed or scripted, against its expectations and its baseline.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::baseline::Baseline;
use super::compare::{Comparison, rise};
use crate::analysis::{Change, Digest};
use crate::claude::CliChoice;
use crate::pricing::{Bound, Cost};
use crate::runner::{self, Backend, Options, RunProgress};
use crate::scenario::{FILE_NAME, Scenario, Variant};
use crate::trial::{Check, Ending, METHOD, Run, Trial};

const TOLERANCE: f64 = 0.05;

/// Why a variant fails.
#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    Unmet(Check),
    Miss(String),
    /// A trial did not run to its end.
    Incomplete(String),
    Count {
        of: &'static str,
        then: f64,
        now: f64,
    },
    /// `rise` is `None` where a cost is unknown.
    Cost {
        rise: Option<f64>,
        tolerance: f64,
    },
    /// A cost is only a lower bound, and what is known does not show that the tolerance holds.
    UncertainCost {
        then: Cost,
        now: Cost,
    },
    /// An agent runs on another model. Even if that is cheaper, it is other behaviour.
    Model,
    CacheBreak,
    NothingToCheck,
}

impl Problem {
    /// Whether `--accept` settles it.
    pub fn is_acceptable(&self) -> bool {
        !matches!(self, Self::Unmet(_) | Self::Miss(_) | Self::Incomplete(_) | Self::Cost { rise: None, .. })
    }
}

#[derive(Debug)]
pub struct CheckedVariant {
    /// The baseline beside today's figures.
    pub comparison: Comparison,
    pub problems: Vec<Problem>,
    /// The run that holds its trials.
    pub run: Arc<Run>,
}

impl CheckedVariant {
    /// The method of measuring of the figures that it is held to, if that is not this agentfare's.
    pub fn other_method(&self) -> Option<u32> {
        self.comparison.old.as_ref().map(|old| old.method).filter(|&method| method != METHOD)
    }
}

#[derive(Debug)]
pub struct CheckedScenario {
    pub name: String,
    /// As the user gave it.
    pub path: PathBuf,
    /// Where its recording is, or would be.
    pub recording: PathBuf,
    pub variants: Vec<CheckedVariant>,
    /// The baseline that `--accept` has written.
    pub accepted: Option<PathBuf>,
}

/// The scenarios at `path`: a file, a scenario's folder, or a folder of those.
pub fn find_scenarios(path: &Path) -> Result<Vec<PathBuf>> {
    let is_scenario = |path: &Path| path.join(FILE_NAME).is_file();
    if !path.is_dir() || is_scenario(path) {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    let mut entries = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next().transpose()? {
        if is_scenario(entry.path()) {
            found.push(entry.into_path());
            entries.skip_current_dir();
        }
    }
    ensure!(!found.is_empty(), "there is no {FILE_NAME} in or under {}, so there is nothing to check", path.display());
    Ok(found)
}

/// Checks the variants named in `wanted`. `options` gives the client and the prices, which must be of one date.
pub async fn check(
    path: &Path,
    scenario: &Scenario,
    wanted: &[&str],
    accept: bool,
    options: &Options,
    progress: &(dyn Fn(RunProgress) + Sync),
) -> Result<CheckedScenario> {
    let recording = scenario.recording().exists().then(|| Run::open(&scenario.recording())).transpose()?.map(Arc::new);
    let mut baseline = Baseline::read(scenario, recording.as_deref())?;
    let recorded = |name: &str| Digest::of(recording.as_ref()?, name, &options.prices);
    // A ratio needs the other variant too, even if another shard checks that one.
    let evaluated = || scenario.variants.iter().filter(|variant| wanted.contains(&variant.name.as_str()));
    let is_needed = |variant: &&Variant| {
        evaluated().any(|own| own.name == variant.name || own.settings.expect.ratio_to.contains_key(&variant.name))
    };
    // A `mock` recording cannot be replayed once the script or the method has changed, but it is still the baseline.
    let can_replay = |variant: &Variant| {
        let has_trial = |run: &&Arc<Run>| run.complete_trials_of(&variant.name).next().is_some();
        let Some(run) = recording.as_ref().filter(has_trial) else { return false };
        let now = crate::trial::TrialSettings::of(&variant.settings);
        // A calibration file can change under its name, so a variant that has one always runs its script.
        let is_current = |trial: &Trial| trial.settings.has_script_of(&now) && variant.settings.calibration.is_none();
        !run.provenance.is_modelled()
            || variant.settings.script.is_none()
            || (run.provenance.method == METHOD && run.trials_of(&variant.name).all(is_current))
    };
    let (replayed, scripted): (Vec<_>, Vec<_>) =
        scenario.variants.iter().filter(is_needed).cloned().partition(can_replay);

    let version = baseline.client.clone().or_else(|| recording.as_ref()?.provenance.client.clone());
    let claude = options.claude.clone().or(version.map(CliChoice::Version));
    let mut variants = Vec::new();
    for (group, backend) in [(replayed, recording.clone().map(Backend::Replay)), (scripted, Some(Backend::Mock))] {
        let Some(backend) = backend.filter(|_| !group.is_empty()) else { continue };
        // Only a second trial can show that a program puts a changing value in its prompt.
        let is_single = !matches!(&backend, Backend::Replay(run) if run.provenance.trials > 1);
        let trials = (is_single && group.iter().any(|variant| variant.settings.command.is_some())).then_some(2);
        let part = Scenario { variants: group, ..scenario.clone() };
        let finished =
            runner::run(&part, &Options { backend, trials, claude: claude.clone(), ..options.clone() }, progress).await;
        let finished = finished.with_context(|| format!("cannot check {}", path.display()))?;
        let run = Arc::new(finished.run);
        for variant in part.variants.iter().filter(|variant| wanted.contains(&variant.name.as_str())) {
            let name = variant.name.as_str();
            let old = baseline.variants.get(name).cloned().or_else(|| recorded(name));
            let all_complete = run.trials_of(name).all(|trial| trial.is_complete());
            let new = all_complete.then(|| Digest::of(&run, name, &options.prices)).flatten();
            let comparison = Comparison::new(name, old, new, &options.prices);
            let problems = problems(variant, &run, finished.stopped.as_deref(), &comparison, options);
            variants.push(CheckedVariant { comparison, problems, run: run.clone() });
        }
    }
    variants
        .sort_by_key(|checked| scenario.variants.iter().position(|variant| variant.name == checked.comparison.variant));

    let mut accepted = None;
    if accept && variants.iter().flat_map(|variant| &variant.problems).all(Problem::is_acceptable) {
        for CheckedVariant { comparison, problems, run } in &mut variants {
            if let Some(digest) = &comparison.new {
                baseline.variants.insert(comparison.variant.clone(), digest.clone());
            }
            baseline.client = run.provenance.client.clone().or(baseline.client);
            problems.clear();
        }
        accepted = Some(baseline.write(scenario)?);
    }
    Ok(CheckedScenario {
        name: scenario.name.clone(),
        path: path.to_owned(),
        recording: scenario.recording(),
        variants,
        accepted,
    })
}

fn problems(
    variant: &Variant,
    run: &Run,
    stopped: Option<&str>,
    comparison: &Comparison,
    options: &Options,
) -> Vec<Problem> {
    let trials = || run.trials_of(&variant.name);
    let mut problems = Vec::new();
    for trial in trials() {
        let found = match &trial.ending {
            _ if trial.is_complete() => {
                trial.checks.iter().filter(|check| !check.passed).cloned().map(Problem::Unmet).collect()
            }
            Ending::Miss(miss) => vec![Problem::Miss(miss.clone())],
            ending => vec![Problem::Incomplete(format!("a trial {ending}"))],
        };
        problems.extend(found.into_iter().filter(|problem| !problems.contains(problem)).collect::<Vec<_>>());
    }
    if let Some(why) = stopped
        && problems.is_empty()
    {
        problems.push(Problem::Incomplete(why.to_owned()));
    }
    let apart = variant.settings.expect.ratio_to.keys().filter(|other| !run.provenance.variants.contains(other));
    problems.extend(apart.map(|other| {
        let found = "only one of the two can be replayed from the recording".to_owned();
        Problem::Unmet(Check { expected: format!("its ratios to {other} hold"), found, passed: false })
    }));
    let Some(new) = &comparison.new else { return problems };
    let Some(old) = &comparison.old else {
        if trials().all(|trial| trial.checks.is_empty()) {
            problems.push(Problem::NothingToCheck);
        }
        return problems;
    };
    let counts = [
        ("API calls", Some((old.api_calls, new.api_calls))),
        ("subagents", Some((old.subagents, new.subagents))),
        ("result messages", old.results.zip(new.results)),
    ];
    for (of, pair) in counts {
        let means = pair.map(|(then, now)| (old.mean(then), new.mean(now)));
        if let Some((then, now)) = means
            && then != now
        {
            problems.push(Problem::Count { of, then, now });
        }
    }
    if comparison.changes.iter().any(Change::is_of_model) {
        problems.push(Problem::Model);
    }
    let tolerance = variant.settings.tolerance.unwrap_or(TOLERANCE);
    if let Some(problem) = cost_problem(old.cost(&options.prices), new.cost(&options.prices), tolerance) {
        problems.push(problem);
    }
    if comparison.changes.iter().any(Change::breaks_cache) {
        problems.push(Problem::CacheBreak);
    }
    problems
}

/// Where both costs are lower bounds, as when a budget stops the client in mid-call, the counted parts are compared.
fn cost_problem(then: Cost, now: Cost, tolerance: f64) -> Option<Problem> {
    if then.bound == Bound::Unknown || now.bound == Bound::Unknown {
        return Some(Problem::Cost { rise: None, tolerance });
    }
    let rise = rise(then.known, now.known);
    let is_within = rise.is_some_and(|rise| rise <= tolerance);
    match (then.bound, now.bound) {
        (Bound::Exact, Bound::AtLeast) => Some(Problem::UncertainCost { then, now }),
        _ if is_within => None,
        (Bound::Exact, _) => Some(Problem::Cost { rise, tolerance }),
        _ => Some(Problem::UncertainCost { then, now }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lower_bound_passes_only_where_nothing_shows_a_rise_and_no_more_is_hidden() {
        let exact = |usd: u32| Cost::exact(usd.into());
        let at_least = |usd| exact(usd) + Cost::UNCOUNTED;
        for (then, now) in [(exact(100), exact(105)), (at_least(100), exact(90)), (at_least(100), at_least(100))] {
            assert_eq!(cost_problem(then, now, 0.05), None);
        }
        for (then, now) in [(exact(100), at_least(50)), (at_least(100), exact(110)), (at_least(100), at_least(110))] {
            assert_eq!(cost_problem(then, now, 0.05), Some(Problem::UncertainCost { then, now }));
        }
        assert_eq!(
            cost_problem(exact(100), exact(150), 0.05),
            Some(Problem::Cost { rise: Some(0.5), tolerance: 0.05 })
        );
    }
}

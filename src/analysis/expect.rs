//! Checking trials against their scenario's expectations. One that cannot be evaluated fails.

use rust_decimal::prelude::ToPrimitive;

use super::Metrics;
use super::expect_agent::agent_checks;
use crate::pricing::Prices;
use crate::scenario::{ExpectedEnding, Figure, Range, Settings, Start, Subagents};
use crate::trial::{Check, Ending, Role, Run, Trial};

/// Evaluates everything that can be told from one trial, and flags a model that ignored its variant.
pub fn evaluate(trial: &mut Trial, settings: &Settings, prices: &Prices) {
    let expect = &settings.expect;
    let ending = match trial.ending {
        Ending::Completed => Some(ExpectedEnding::Completed),
        Ending::MaxTurns => Some(ExpectedEnding::MaxTurns),
        Ending::MaxBudget => Some(ExpectedEnding::MaxBudget),
        Ending::Error(_) => Some(ExpectedEnding::Error),
        _ => None,
    };
    trial.ending_expected = ending == Some(ExpectedEnding::Error) && expect.ending == ending;
    if !trial.is_complete() {
        return;
    }
    let mut checks = Vec::new();
    if let Some(wanted) = expect.ending {
        checks.push(Check {
            expected: format!("the ending is {wanted}"),
            found: format!("it {}", trial.ending),
            passed: ending == Some(wanted),
        });
    }
    let answer = trial.answer();
    for (texts, wanted, verb) in [(&expect.answer_contains, true, "contains"), (&expect.answer_lacks, false, "lacks")] {
        checks.extend(texts.iter().map(|text| {
            let holds = answer.as_ref().map(|answer| answer.contains(text));
            let found =
                holds.map_or("there is no answer", |holds| if holds { "it is there" } else { "it is not there" });
            Check {
                expected: format!("the answer {verb} \"{text}\""),
                found: found.to_owned(),
                passed: holds == Some(wanted),
            }
        }));
    }
    checks.extend(expect.bounds().map(|(name, range)| {
        let value = match (name, range) {
            // A cost that is only a lower bound, as when the client abandons calls, can still prove a minimum.
            (Figure::CostUsd, Range::AtLeast { .. }) => trial.cost(prices).figure().and_then(|usd| usd.to_f64()),
            _ => figure(name, trial, prices),
        };
        Check::of_range(name.to_string(), range, value)
    }));
    checks.extend(expect.agents.iter().flat_map(|(name, expect)| agent_checks(trial, name, expect)));
    trial.checks.extend(checks);
    if let Some(remark) = strategy_violation(trial, settings) {
        trial.flag(remark.to_owned());
    }
}

/// Checks a stored trial against the current expectations. Returns whether they differ from those that it was stored with.
pub fn reevaluate(trial: &mut Trial, settings: &Settings, prices: &Prices) -> bool {
    if trial.settings.expect() == settings.expect {
        return false;
    }
    let watched = Settings { expect: trial.settings.expect(), ..settings.clone() }.watched();
    trial.unwatched.extend(settings.watched().into_iter().filter(|text| !watched.contains(text)));
    trial.settings.expect = Some(settings.expect.clone().into());
    trial.checks.retain(Check::is_of_script);
    evaluate(trial, settings, prices);
    true
}

/// Evaluates the ratios between variants, which only a whole run can tell. They are never stored.
pub fn evaluate_ratios(run: &mut Run, prices: &Prices) {
    let mean = |variant: &str, name: Figure| {
        let figures: Option<Vec<_>> =
            run.complete_trials_of(variant).map(|trial| figure(name, trial, prices)).collect();
        figures.filter(|figures| !figures.is_empty()).map(|figures| figures.iter().sum::<f64>() / figures.len() as f64)
    };
    let ratios_of = |variant: &String| {
        let expect = run.trials_of(variant).next().map(|trial| trial.settings.expect()).unwrap_or_default();
        let (mut checks, mut flags) = (Vec::new(), Vec::new());
        for (other, bounds) in expect.ratio_to.iter().filter(|(other, _)| *other != variant) {
            // Leaving a variant out with `--variant` is the user's choice, and no fault of this one.
            if !run.provenance.variants.contains(other) {
                flags.push(format!("its ratios to {other} were not checked, since that variant was left out"));
                continue;
            }
            checks.extend(bounds.iter().map(|(&name, &range)| {
                let ratio = mean(variant, name).zip(mean(other, name)).map(|(own, theirs)| own / theirs);
                Check::of_range(
                    format!("{name} as a multiple of {other}'s"),
                    range,
                    ratio.filter(|ratio| ratio.is_finite()),
                )
            }));
        }
        (variant.clone(), checks, flags)
    };
    let is_whole = run.provenance.shard.is_none() && run.provenance.scenario.is_some();
    let evaluated: Vec<_> = run.provenance.variants.iter().filter(|_| is_whole).map(ratios_of).collect();
    for (variant, checks, flags) in evaluated {
        for trial in run.trials.iter_mut().filter(|trial| trial.variant == variant && trial.is_complete()) {
            trial.checks.extend(checks.clone());
            trial.flags.extend(flags.clone());
        }
    }
}

fn figure(name: Figure, trial: &Trial, prices: &Prices) -> Option<f64> {
    let metrics = Metrics::of(trial, prices);
    let refused = trial.tools.iter().filter(|tool| tool.is_refused_spawn());
    let count = match name {
        Figure::CostUsd => return metrics.cost.if_exact()?.to_f64(),
        Figure::TimeS => return metrics.time_ms.map(|ms| ms as f64 / 1000.0),
        Figure::LeadContext => return metrics.lead_context.map(|tokens| tokens as f64),
        Figure::ApiCalls => metrics.calls,
        Figure::Results => metrics.results?,
        Figure::Subagents => metrics.subagents,
        Figure::FailedSubagents => {
            trial.results.as_ref().and(Some(trial.agents.iter().filter(|agent| agent.failed).count()))?
        }
        Figure::RefusedSpawns => refused.count(),
        Figure::PeakConcurrency => metrics.peak_concurrency?,
        Figure::Depth => metrics.depth,
    };
    Some(count as f64)
}

/// How the model did something other than what the variant is there to measure.
fn strategy_violation(trial: &Trial, settings: &Settings) -> Option<&'static str> {
    let subagents = || trial.agents.iter().filter(|agent| agent.role.is_subagent());
    let delegated = subagents().next().is_some();
    match settings.subagents {
        _ if trial.ending != Ending::Completed => None,
        Some(Subagents::None) => delegated.then_some("subagents ran although the variant has none"),
        Some(_) if !delegated => Some("the model never delegated, so the row does not measure subagents"),
        Some(Subagents::Background) if subagents().all(|agent| agent.background == Some(false)) => {
            Some("every subagent ran in the foreground")
        }
        Some(Subagents::Foreground) if subagents().any(|agent| agent.background == Some(true)) => {
            Some("a subagent ran in the background")
        }
        _ if settings.start == Start::Fork && subagents().all(|agent| agent.role != Role::Fork) => {
            Some("the model never forked")
        }
        _ => None,
    }
}

//! Testing what a modelled verdict assumes: each default is moved, by itself, to both ends of its range in real
//! conversations. A default that the scenario overrides changes nothing, so it needs no special case.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::agents::Detail;
use super::profile::Profile;
use super::simulator::Simulator;
use crate::pricing::{Prices, canonical_model};
use crate::scenario::{Calibration, Fitted, Settings, Variant};
use crate::trial::{Assumptions, Ranking, Trial};

/// Finds one figure in a calibration, given the name of its model or tool.
type Figure = for<'c> fn(&'c mut Calibration, &str) -> Option<&'c mut Fitted>;

/// What is assumed, the scenario key that overrides it, and its figure. `NAME` stands for the model or tool.
type Assumed = (&'static str, &'static str, Figure);

const OF_WORK: [Assumed; 6] = [
    ("the number of calls in a response", "script.calls_per_response", |all, _| Some(&mut all.work.calls_per_response)),
    ("the size of a step's output", "script.output_tokens", |all, _| Some(&mut all.work.output_tokens)),
    ("the size of a brief", "script.brief_tokens", |all, _| Some(&mut all.work.brief_tokens)),
    ("the size of a report", "script.report_tokens", |all, _| Some(&mut all.work.report_tokens)),
    ("the size of a reply", "script.reply_tokens", |all, _| Some(&mut all.work.reply_tokens)),
    ("the size of a summary", "script.summary_tokens", |all, _| Some(&mut all.work.summary_tokens)),
];
const OF_TOOLS: [Assumed; 2] = [
    ("the size of NAME's results", "a step's result_tokens", |all, name| {
        Some(&mut all.tools.get_mut(name)?.result_tokens)
    }),
    ("the time of NAME", "a step's duration_s", |all, name| Some(&mut all.tools.get_mut(name)?.duration_ms)),
];
const OF_MODELS: [Assumed; 4] = [
    ("NAME's share of thinking", "script.thinking_share", |all, name| Some(&mut all.model_mut(name).thinking_share)),
    ("NAME's wait for the first token", "latency.first_token_ms", |all, name| {
        Some(&mut all.model_mut(name).first_token_ms)
    }),
    ("NAME's speed of reading", "latency.prefill_tokens_per_s", |all, name| {
        Some(&mut all.model_mut(name).prefill_tokens_per_s)
    }),
    ("NAME's speed of output", "latency.output_tokens_per_s", |all, name| {
        Some(&mut all.model_mut(name).output_tokens_per_s)
    }),
];

/// One changed assumption.
struct Case<'a> {
    condition: String,
    key: &'static str,
    change: Box<dyn Fn(&mut Settings) + Sync + 'a>,
}

/// Ranks the variants under each changed assumption. Only the rankings that differ from the first are kept.
pub fn test_assumptions(variants: &[Variant], profile: &Profile, prices: &Prices) -> Assumptions {
    let simulate = |change: &dyn Fn(&mut Settings)| -> Result<Vec<Trial>> {
        let mut simulator = Simulator::new(profile, prices, Detail::Figures);
        let run = |mut variant: Variant| {
            change(&mut variant.settings);
            simulator.run(&variant)
        };
        variants.iter().cloned().map(run).collect()
    };
    let unchanged = match simulate(&|_| {}) {
        Ok(trials) => trials,
        Err(error) => return Assumptions::Untested(error.root_cause().to_string().replace(": use --backend mock", "")),
    };
    let first = rank("on sim, whose small errors are enough to change it", "", &unchanged, prices);
    let models: BTreeSet<_> = unchanged.iter().flat_map(|trial| &trial.calls).map(|call| call.model.as_str()).collect();
    let models: BTreeSet<_> = models.into_iter().map(canonical_model).collect();
    let tools: BTreeSet<_> = unchanged.iter().flat_map(|trial| &trial.tools).map(|tool| tool.name.as_str()).collect();
    let tools =
        tools.into_iter().filter(|tool| variants.iter().any(|own| own.settings.calibrated().tools.contains_key(*tool)));
    let mut defaults = Vec::from(OF_WORK.map(|default| (default, "")));
    defaults.extend(tools.flat_map(|tool| OF_TOOLS.map(|default| (default, tool))));
    defaults.extend(models.iter().flat_map(|model| OF_MODELS.map(|default| (default, model.as_str()))));
    let differing = |Case { condition, key, change }: &Case| {
        // At the far end of a range a result can outgrow what sim models. Such a case says nothing about the ranking.
        let other = rank(condition, key, &simulate(change).ok()?, prices);
        ((&other.by_cost, &other.by_time) != (&first.by_cost, &first.by_time)).then_some(other)
    };
    let others: Vec<_> = cases(&defaults).par_iter().filter_map(differing).collect();
    Assumptions::Tested([first].into_iter().chain(others).collect())
}

/// Each default, with the name of its model or tool, at both ends of its range.
fn cases<'a>(defaults: &[(Assumed, &'a str)]) -> Vec<Case<'a>> {
    let mut cases = Vec::new();
    for (end, is_high) in [("low", false), ("high", true)] {
        let at_end = move |figure: &Fitted| if is_high { figure.high } else { figure.low };
        for &((what, key, figure), name) in defaults {
            let change = move |settings: &mut Settings| {
                let mut calibration = settings.calibrated().clone();
                if let Some(figure) = figure(&mut calibration, name) {
                    figure.value = at_end(figure);
                }
                settings.calibrated = Some(Arc::new(calibration));
            };
            cases.push(Case {
                condition: format!("if {} is {end}", what.replace("NAME", name)),
                key,
                change: Box::new(change),
            });
        }
        // The scripted lead rereads no files unless its script says so, but real leads do.
        let change = move |settings: &mut Settings| {
            let share = at_end(&settings.calibrated().work.reread_share);
            if let Some(script) = &mut settings.script {
                script.reread_share.get_or_insert(share);
            }
        };
        let condition = format!("if the share that the lead reads again is {end}");
        cases.push(Case { condition, key: "script.reread_share", change: Box::new(change) });
    }
    cases
}

fn rank(condition: &str, key: &str, trials: &[Trial], prices: &Prices) -> Ranking {
    let names = |trials: &[&Trial]| trials.iter().map(|trial| trial.variant.clone()).collect();
    let mut trials = Vec::from_iter(trials);
    trials.sort_by_cached_key(|trial| trial.cost(prices).known);
    let by_cost = names(&trials);
    trials.sort_by_key(|trial| trial.duration_ms.map(|ms| ms - trial.idle_ms));
    Ranking { condition: condition.to_owned(), key: key.to_owned(), by_cost, by_time: names(&trials) }
}

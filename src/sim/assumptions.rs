//! Testing what a modelled verdict assumes: each default is moved, by itself, to both ends of its range in real
//! conversations. A default that the scenario overrides changes nothing, so it needs no special case.

use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::agents::Detail;
use super::profile::Profile;
use super::simulator::Simulator;
use crate::pricing::Prices;
use crate::scenario::{Calibration, Fitted, Settings, Variant};
use crate::trial::{Assumptions, Ranking};

/// Picks out every figure of a calibration that one assumption covers.
type Figures = fn(&mut Calibration) -> Vec<&mut Fitted>;

/// What is assumed, the key that states it, and its figures.
const DEFAULTS: [(&str, &str, Figures); 12] = [
    ("the number of calls in a response", "script.calls_per_response", |all| vec![&mut all.work.calls_per_response]),
    ("the size of a step's output", "script.output_tokens", |all| vec![&mut all.work.output_tokens]),
    ("the share of thinking", "script.thinking_share", |all| {
        all.models.values_mut().map(|model| &mut model.thinking_share).collect()
    }),
    ("the size of a brief", "script.brief_tokens", |all| vec![&mut all.work.brief_tokens]),
    ("the size of a report", "script.report_tokens", |all| vec![&mut all.work.report_tokens]),
    ("the size of a reply", "script.reply_tokens", |all| vec![&mut all.work.reply_tokens]),
    ("the size of a summary", "script.summary_tokens", |all| vec![&mut all.work.summary_tokens]),
    ("the size of a tool's result", "a step's result_tokens", |all| {
        all.tools.values_mut().map(|tool| &mut tool.result_tokens).collect()
    }),
    ("the time of a tool", "a step's duration_s", |all| {
        all.tools.values_mut().map(|tool| &mut tool.duration_ms).collect()
    }),
    ("the wait for the first token", "latency.first_token_ms", |all| {
        all.models.values_mut().map(|model| &mut model.first_token_ms).collect()
    }),
    ("the speed of reading", "latency.prefill_tokens_per_s", |all| {
        all.models.values_mut().map(|model| &mut model.prefill_tokens_per_s).collect()
    }),
    ("the speed of output", "latency.output_tokens_per_s", |all| {
        all.models.values_mut().map(|model| &mut model.output_tokens_per_s).collect()
    }),
];

type Change = Box<dyn Fn(&mut Settings) + Send + Sync>;

/// Ranks the variants under each changed assumption. Only the rankings that differ from the first are kept.
pub fn test_assumptions(variants: &[Variant], profile: &Profile, prices: &Prices) -> Assumptions {
    let unchanged: Change = Box::new(|_| {});
    let mut cases = vec![("on sim, whose small errors are enough to change it".to_owned(), "", unchanged)];
    for (end, is_high) in [("low", false), ("high", true)] {
        let at_end = move |figure: &Fitted| if is_high { figure.high } else { figure.low };
        for (what, key, figures) in DEFAULTS {
            let change = move |settings: &mut Settings| {
                let mut calibration = settings.calibrated().clone();
                for figure in figures(&mut calibration) {
                    figure.value = at_end(figure);
                }
                settings.calibrated = Some(Arc::new(calibration));
            };
            cases.push((format!("if {what} is {end}"), key, Box::new(change)));
        }
        // A lead reads nothing again unless its script says so, but real leads do.
        let change = move |settings: &mut Settings| {
            let share = at_end(&settings.calibrated().work.reread_share);
            if let Some(script) = &mut settings.script {
                script.reread_share.get_or_insert(share);
            }
        };
        cases.push((
            format!("if the share that the lead reads again is {end}"),
            "script.reread_share",
            Box::new(change),
        ));
    }
    let ranked = cases.into_par_iter().map(|(condition, key, change)| {
        let (by_cost, by_time) = kind(variants, &change, profile, prices)?;
        Ok(Ranking { condition, key: key.to_owned(), by_cost, by_time })
    });
    let mut ranked = ranked.collect::<Vec<Result<Ranking>>>().into_iter();
    let first = match ranked.next() {
        Some(Ok(first)) => first,
        Some(Err(error)) => {
            return Assumptions::Untested(error.root_cause().to_string().replace(": use --backend mock", ""));
        }
        None => return Assumptions::Tested(Vec::new()),
    };
    // At the far end of a range a result can outgrow what sim models. Such a case says nothing about the ranking.
    let others = ranked.flatten().filter(|other| (&other.by_cost, &other.by_time) != (&first.by_cost, &first.by_time));
    Assumptions::Tested([first.clone()].into_iter().chain(others).collect())
}

/// The variants' names by rising cost, and by rising time.
fn kind(
    variants: &[Variant],
    change: &Change,
    profile: &Profile,
    prices: &Prices,
) -> Result<(Vec<String>, Vec<String>)> {
    let mut simulator = Simulator::new(profile, prices, Detail::Figures);
    let mut figures = Vec::new();
    for variant in variants {
        let mut variant = variant.clone();
        change(&mut variant.settings);
        let trial = simulator.run(&variant)?;
        figures.push((variant.name, trial.cost(prices).known, trial.duration_ms.map(|ms| ms - trial.idle_ms)));
    }
    let names = |figures: &[(String, _, _)]| figures.iter().map(|(name, ..)| name.clone()).collect();
    figures.sort_by_key(|(_, cost, _)| *cost);
    let by_cost = names(&figures);
    figures.sort_by_key(|(.., time)| *time);
    Ok((by_cost, names(&figures)))
}

//! Where a table's figures come from, and what a reader of its rows should know.

use indexmap::IndexMap;

use super::Report;
use super::text::{list, plural, signed};
use crate::analysis::{MeasuredTrial, Row};
use crate::pricing::{Bound, Cost, Prices, dollars};
use crate::trial::{Provenance, Run, Source, Trial};

/// How many different remarks a row gets before the rest are counted.
const MAX_REMARKS: usize = 8;

/// The backend, the client, whether the figures are modelled or measured, and the prices.
pub fn provenance(run: &Run, prices: &Prices) -> String {
    let nature = match run.provenance.origin() {
        Source::Sim => "All figures are modelled.",
        Source::Mock => "Calls and request sizes are real; tokens, cost and time are modelled.",
        Source::Import => "Tokens are as the logs give them.",
        _ if run.provenance.source == Source::Replay => "Tokens and time are as measured in the recording.",
        _ => "Tokens and time are measured.",
    };
    let dates = match price_dates(run, prices) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("each call's day, {first} to {last}"),
    };
    let table =
        prices.file.as_ref().map_or("List prices".to_owned(), |file| format!("Prices from {file}, else list prices,"));
    format!("Source: {}. {nature} {table} of {dates}.", made_on(&run.provenance))
}

/// The first and the last date whose prices apply.
pub fn price_dates(run: &Run, prices: &Prices) -> (jiff::civil::Date, jiff::civil::Date) {
    let ends = |trial: &Trial| [trial.calls.first(), trial.calls.last()].map(|call| Some(trial.date_of(call?)));
    let dates: Vec<_> = run.trials.iter().flat_map(ends).flatten().map(|made| prices.date_for(made)).collect();
    let or_today = |date: Option<&_>| date.copied().unwrap_or(prices.date_for(None));
    (or_today(dates.iter().min()), or_today(dates.iter().max()))
}

fn made_on(provenance: &Provenance) -> String {
    let mut text = provenance.source.to_string();
    match (&provenance.client, provenance.source) {
        (Some(version), Source::Sim) => text += &format!(" with the profile of Claude Code {version}"),
        (Some(version), _) => text += &format!(" on Claude Code {version}"),
        (None, _) => {}
    }
    if let Some(host) = &provenance.upstream {
        text += &format!(" against {host}");
    }
    if let Some(shard) = provenance.shard {
        text += &format!(" (shard {shard} only)");
    }
    if let Some(recording) = &provenance.recording {
        text += &format!(", of a recording from {}", made_on(recording));
    }
    text
}

/// The provenance, then each row's remarks.
pub(super) fn all(report: &Report) -> Vec<String> {
    let mut notes = vec![provenance(report.run, report.prices)];
    for row in &report.rows {
        notes.extend(remarks(row, report).into_iter().map(|remark| format!("{}: {remark}", row.variant)));
    }
    let preflight = &report.run.provenance.preflight;
    if !preflight.is_empty() {
        let cost: Cost = preflight.iter().map(|charge| report.prices.cost(charge, None)).sum();
        notes.push(format!("Checking the key's models cost {cost}, which is in no row."));
    }
    notes
}

/// What is unusual about a row, each thing once with the number of trials that it holds for.
pub(super) fn remarks(row: &Row, report: &Report) -> Vec<String> {
    let mut counts: IndexMap<String, usize> = IndexMap::new();
    for remark in row.trials.iter().flat_map(|measured| about(measured, report.prices)) {
        *counts.entry(remark).or_default() += 1;
    }
    let worded = |(remark, count): (&String, &usize)| match row.trials.len() {
        1 => format!("{}.", remark.trim_end_matches('.')),
        trials => format!("{} ({count} of {trials} trials).", remark.trim_end_matches('.')),
    };
    let mut remarks: Vec<String> = counts.iter().take(MAX_REMARKS).map(worded).collect();
    if counts.len() > MAX_REMARKS {
        remarks.push(format!("{} more, which `report --by trial` lists.", counts.len() - MAX_REMARKS));
    }
    let Provenance { trials: asked, shard, .. } = report.run.provenance;
    if row.trials.len() < asked as usize && shard.is_none() {
        remarks.push(format!("{} of {} ran.", row.trials.len(), plural(asked as usize, "trial")));
    }
    if let Some(estimated) = row.estimated(report.prices) {
        let part = estimated.figure().map_or("an unknown part".to_owned(), signed);
        remarks.push(format!("~ requests differ from the recorded ones, so {part} of the cost is an estimate."));
    }
    if !row.superseded.is_empty() {
        let cost: Cost = row.superseded.iter().map(|measured| measured.metrics.cost).sum();
        remarks.push(format!("{} stopped and run again cost {cost} more.", plural(row.superseded.len(), "trial")));
    }
    remarks
}

/// What is unusual about one trial.
pub(super) fn about(MeasuredTrial { trial, metrics }: &MeasuredTrial, prices: &Prices) -> Vec<String> {
    let mut remarks = Vec::new();
    if trial.ending != crate::trial::Ending::Completed {
        let counted = match trial.is_complete() {
            true if trial.ending_expected => "as expected".to_owned(),
            true => "counted in the means".to_owned(),
            false => match metrics.cost.figure().filter(|usd| !usd.is_zero()) {
                Some(_) => format!("it had spent {}, and is left out of the means", metrics.cost),
                None => "left out of the means".to_owned(),
            },
        };
        remarks.push(format!("{}; {counted}", trial.ending.to_string().trim_end_matches('.')));
    }
    let unmet = trial.checks.iter().filter(|check| !check.passed);
    remarks.extend(unmet.map(|check| format!("expected that {}; found: {}", check.expected, check.found)));
    remarks.extend(trial.flags.iter().cloned());
    if trial.warm == Some(true) {
        remarks.push("started on a warm cache, which lowers its cost".to_owned());
    }
    remarks.extend(trial.gaps.iter().map(|gap| format!("the cost is a lower bound: {}", gap.0)));
    match metrics.cost.bound {
        Bound::Unknown => {
            let charges = trial.charges();
            let unpriced = charges.filter(|(call, charge)| prices.rates(charge, trial.date_of(call)).is_none());
            let models: std::collections::BTreeSet<_> = unpriced.map(|(_, charge)| &charge.model).collect();
            let priced = dollars(metrics.cost.known);
            remarks.push(format!("no price for {}, which --prices can give; the rest cost {priced}", list(models)));
        }
        Bound::AtLeast if trial.gaps.is_empty() => {
            remarks.push("the cost is a lower bound: some tokens were not counted".to_owned());
        }
        _ => {}
    }
    remarks
}

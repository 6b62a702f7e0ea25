//! `import --format html`: the summary with charts, and the timelines of the costliest conversations.

use super::bars::bars;
use super::findings::Findings;
use super::summary::{self, Grouping};
use crate::analysis::Split;
use crate::report::html::{PageSection, drawn, page_of};
use crate::report::text::{plural, seconds};
use crate::report::{Table, chart, notes};
use crate::trial::{Moment, Trial};

pub fn page(findings: &Findings) -> String {
    let Findings { report, spending, groups, .. } = findings;
    let table = |table: Table| (!table.rows.is_empty()).then_some(PageSection::Table(table));
    let titled = |title: &str, untitled: Table| table(Table { title: title.to_owned(), ..untitled });
    let mut subagents = summary::subagents(findings);
    let reasons = std::mem::take(&mut subagents.notes);

    let mut parts = Vec::from_iter(titled("The costliest conversations", summary::conversations(findings)));
    parts.extend(titled("Where the money went", summary::shares(findings)));
    for Grouping { heading, parts: shares } in summary::groupings(findings).iter().filter(|by| by.parts.len() > 1) {
        let costs: Vec<_> = shares.iter().map(|(name, share)| (name.clone(), share.cost)).collect();
        parts.extend(drawn(|width| bars(&format!("cost by {heading}"), &costs, width)));
    }
    parts.extend(titled("The costliest subagents", subagents));
    parts.extend(titled("Cache misses", summary::cache_misses(findings)));
    let misses = groups.cache_misses.iter().map(|(cause, misses)| (summary::miss_label(cause), misses.cost));
    let misses = findings.costliest(misses, |(_, cost)| *cost);
    parts.extend(drawn(|width| bars("extra cost of cache misses", &misses, width)));
    for split in findings.costliest(&spending.splits, |split| split.total().cost) {
        parts.extend(timeline(split));
    }
    parts.push(PageSection::Heading("Notes".to_owned()));
    parts.extend(summary::remarks(findings).into_iter().map(PageSection::Note));
    page_of(report, notes::provenance(report.run, report.prices), vec![summary::headline(findings)], reasons, parts)
}

fn timeline(split: &Split) -> [PageSection; 3] {
    let (trial, total) = (split.trial, split.total());
    let mut note = format!("{}, {}.", plural(total.calls, "call"), total.cost);
    if trial.idle_ms > 0 {
        note += &format!(" The timeline leaves out {} of waiting for the user.", seconds(trial.idle_ms as f64 / 1e3));
    }
    let working = without_idle_time(trial);
    let chart = drawn(|width| chart::timeline(&working, width));
    [
        PageSection::Heading(format!("Inside {}", trial.settings.title.as_ref().unwrap_or(&trial.variant))),
        PageSection::Note(note),
        chart.unwrap_or(PageSection::Note("No timeline: the calls have no times.".to_owned())),
    ]
}

/// The trial on a clock that stops while it waits for the user. A pause of hours would leave no room for the calls.
fn without_idle_time(trial: &Trial) -> Trial {
    // When each pause ended, and the idle time up to then.
    let mut pauses: Vec<(u64, u64)> = Vec::new();
    for call in trial.calls.iter().filter(|call| call.idle_before_ms > 0) {
        pauses.push((call.sent.ms, pauses.last().map_or(0, |(_, idle)| *idle).saturating_add(call.idle_before_ms)));
    }
    let shift = |ms: u64| {
        let (past, coming) = pauses.split_at(pauses.partition_point(|(end, _)| *end <= ms));
        let next = coming.first().map_or(u64::MAX, |(end, idle)| end.saturating_sub(*idle));
        ms.saturating_sub(past.last().map_or(0, |(_, idle)| *idle)).min(next)
    };
    let moment = |moment: Moment| Moment::at(shift(moment.ms));
    let mut trial = Trial { duration_ms: trial.duration_ms.map(shift), idle_ms: 0, ..trial.clone() };
    for call in &mut trial.calls {
        (call.sent, call.ended) = (moment(call.sent), call.ended.map(moment));
    }
    for tool in &mut trial.tools {
        (tool.asked_ms, tool.ended) = (shift(tool.asked_ms), tool.ended.map(moment));
    }
    for agent in &mut trial.agents {
        (agent.started_ms, agent.ended_ms) = (agent.started_ms.map(shift), agent.ended_ms.map(shift));
    }
    for result in trial.results.iter_mut().flatten() {
        result.at = moment(result.at);
    }
    trial
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trial::Call;

    #[test]
    fn pauses_are_cut_out_of_the_timeline() {
        let call = |sent, idle_before_ms| Call {
            sent: Moment::at(sent),
            ended: Some(Moment::at(sent + 5)),
            idle_before_ms,
            ..Call::default()
        };
        let trial = Trial { calls: vec![call(0, 0), call(105, 100), call(320, 200)], ..Trial::default() };
        let times = without_idle_time(&trial).calls.into_iter().map(|call| (call.sent.ms, call.ended.unwrap().ms));
        assert_eq!(Vec::from_iter(times), [(0, 5), (5, 10), (20, 25)]);
    }
}

//! The part of a page that shows one real conversation.

use super::chart;
use super::html::{PageSection, drawn};
use super::text::{plural, seconds};
use crate::pricing::Cost;
use crate::trial::{Moment, Trial};

pub(super) fn timeline(trial: &Trial, calls: usize, cost: Cost) -> [PageSection; 3] {
    let mut note = format!("{}, {cost}.", plural(calls, "call"));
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

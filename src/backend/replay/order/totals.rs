//! Making each result's running total count the calls that it counted when it was recorded.

use rustc_hash::FxHashMap;

use super::graph::Reason::{Receipt, Total};
use super::graph::{Graph, ReplayEvent};
use crate::trial::{Ending, Role, Trial};

/// How many of the last calls before a result can be in doubt.
const IN_DOUBT: usize = 10;

/// `steps` are each agent's marks by their recorded places.
pub(super) fn order(trial: &Trial, steps: &[Vec<(u32, ReplayEvent)>], graph: &mut Graph) {
    let ended = |call: usize| trial.calls[call].ended.map_or(u32::MAX, |end| end.order);
    let output = |call: usize| if trial.calls[call].failed() { 0 } else { trial.calls[call].tokens().output };
    let mut calls: Vec<_> = (0..trial.calls.len()).collect();
    calls.sort_by_key(|&call| ended(call));
    // For each lead: the calls still to be counted, and its last result with that one's total.
    let mut leads = FxHashMap::<usize, (Vec<usize>, Option<ReplayEvent>, u64)>::default();
    for &call in &calls {
        leads.entry(trial.root(trial.calls[call].agent)).or_default().0.push(call);
    }
    let side_output = |from: u32, to: u32| {
        let is_side = |call: usize| trial.agents[trial.calls[call].agent].role == Role::Side;
        let between = &calls[calls.partition_point(|&call| ended(call) < from)..];
        let between = between.iter().copied().take_while(|&call| ended(call) < to);
        between.filter(|&call| is_side(call)).map(output).fold(0, u64::saturating_add)
    };
    for (index, result) in trial.results.iter().flatten().enumerate() {
        let (mark, printed) = (ReplayEvent::Result(index), result.at.order);
        let (Some(_), Some((uncounted, previous, so_far))) = (graph.order_of(mark), leads.get_mut(&result.agent))
        else {
            continue;
        };
        // A stop at the cap does not follow from the end of one of the lead's calls.
        if result.is_error && trial.ending == Ending::MaxBudget {
            uncounted.clear();
            continue;
        }
        let mut counted: Vec<_> = uncounted.drain(..uncounted.partition_point(|&call| ended(call) < printed)).collect();
        let is_own = |call: usize| trial.calls[call].agent == result.agent;
        if let Some(total) = result.total_output_tokens {
            let sides = side_output(previous.and_then(|mark| graph.order_of(mark)).unwrap_or(0), printed);
            let seen = counted.iter().map(|&call| output(call)).fold(sides, u64::saturating_add);
            let surplus = seen.saturating_sub(total.saturating_sub(std::mem::replace(so_far, total)));
            let doubted = counted.iter().copied().rev().filter(|&call| !is_own(call)).take(IN_DOUBT);
            let late = summing_to(surplus, &doubted.map(|call| (call, output(call))).collect::<Vec<_>>());
            uncounted.splice(..0, counted.extract_if(.., |call| late.contains(call)));
        }
        let own_last = counted.iter().copied().rfind(|&call| is_own(call)).filter(|_| result.turns > 0);
        let gate = own_last.map_or(ReplayEvent::TakeUp(index), ReplayEvent::End);
        for call in counted.into_iter().filter(|&call| !is_own(call)) {
            previous.iter().for_each(|&previous| graph.rule(previous, ReplayEvent::Usage(call), Total));
            graph.rule(ReplayEvent::Usage(call), gate, Total);
            let later = &steps[trial.calls[call].agent];
            let later = &later[later.partition_point(|(order, _)| *order < ended(call))..];
            // An agent that ends with tools under way has been stopped, which its response did not cause.
            let ends_turn =
                || trial.calls[call].response.as_ref().is_none_or(|said| said.message["stop_reason"] != "tool_use");
            let receipt = later.iter().find(|(_, mark)| {
                matches!(mark, ReplayEvent::Request(_)) || matches!(mark, ReplayEvent::SubagentEnd(_)) && ends_turn()
            });
            receipt.iter().for_each(|(_, receipt)| graph.rule(*receipt, gate, Receipt));
        }
        *previous = Some(mark);
    }
    for (uncounted, last, _) in leads.into_values() {
        last.iter()
            .for_each(|&last| uncounted.iter().for_each(|&call| graph.rule(last, ReplayEvent::Usage(call), Total)));
    }
}

/// The calls whose outputs add up to `sum`, taken as near the front as can be. None, if no choice does.
fn summing_to(sum: u64, outputs: &[(usize, u64)]) -> Vec<usize> {
    let chosen = |choice: usize| outputs.iter().enumerate().filter(move |(place, _)| choice >> place & 1 == 1);
    let adds_up = |choice: &usize| chosen(*choice).map(|(_, (_, output))| *output).fold(0, u64::saturating_add) == sum;
    (0..1 << outputs.len()).find(adds_up).into_iter().flat_map(chosen).map(|(_, (call, _))| *call).collect()
}

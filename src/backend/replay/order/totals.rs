//! The ordering rules that make each result's running total count the calls that it counted in the recording. A call
//! can end just before a result and still be missing from its total. Such calls are found by their output tokens, which
//! must add up to what the total lacks.

use rustc_hash::FxHashMap;

use super::graph::Reason::{Acknowledgement, Total};
use super::graph::{Graph, ReplayEvent};
use crate::trial::{Ending, Role, Trial};

/// How many of the last calls before a result may be missing from its total. Every subset of them is tried.
const MAX_LATE_CALLS: usize = 10;

/// One lead's total, while its results are gone through in order.
#[derive(Default)]
struct RunningTotal {
    /// The calls that no result has counted yet, in the order in which they ended.
    uncounted: Vec<usize>,
    /// The last result.
    previous: Option<ReplayEvent>,
    /// That result's total of output tokens.
    so_far: u64,
}

/// `steps` are each agent's events, with their sequence numbers.
pub(super) fn order(trial: &Trial, steps: &[Vec<(u32, ReplayEvent)>], graph: &mut Graph) {
    let ended = |call: usize| trial.calls[call].ended.map_or(u32::MAX, |end| end.order);
    let output = |call: usize| if trial.calls[call].failed() { 0 } else { trial.calls[call].tokens().output };
    let mut calls: Vec<_> = (0..trial.calls.len()).collect();
    calls.sort_by_key(|&call| ended(call));
    let mut leads = FxHashMap::<usize, RunningTotal>::default();
    for &call in &calls {
        leads.entry(trial.root(trial.calls[call].agent)).or_default().uncounted.push(call);
    }
    let side_output = |from: u32, to: u32| {
        let is_side = |call: usize| trial.agents[trial.calls[call].agent].role == Role::Side;
        let between = &calls[calls.partition_point(|&call| ended(call) < from)..];
        let between = between.iter().copied().take_while(|&call| ended(call) < to);
        between.filter(|&call| is_side(call)).map(output).fold(0, u64::saturating_add)
    };
    for (index, result) in trial.results.iter().flatten().enumerate() {
        let (event, printed) = (ReplayEvent::Result(index), result.at.order);
        let (Some(_), Some(RunningTotal { uncounted, previous, so_far })) =
            (graph.order_of(event), leads.get_mut(&result.agent))
        else {
            continue;
        };
        // A stop at `max_budget_usd` does not follow from the end of one of the lead's calls.
        if result.is_error && trial.ending == Ending::MaxBudget {
            uncounted.clear();
            continue;
        }
        let mut counted: Vec<_> = uncounted.drain(..uncounted.partition_point(|&call| ended(call) < printed)).collect();
        let is_own = |call: usize| trial.calls[call].agent == result.agent;
        if let Some(total) = result.total_output_tokens {
            let sides = side_output(previous.and_then(|event| graph.order_of(event)).unwrap_or(0), printed);
            let seen = counted.iter().map(|&call| output(call)).fold(sides, u64::saturating_add);
            let surplus = seen.saturating_sub(total.saturating_sub(std::mem::replace(so_far, total)));
            let candidates = counted.iter().copied().rev().filter(|&call| !is_own(call)).take(MAX_LATE_CALLS);
            let late = summing_to(surplus, &candidates.map(|call| (call, output(call))).collect::<Vec<_>>());
            uncounted.splice(..0, counted.extract_if(.., |call| late.contains(call)));
        }
        let own_last = counted.iter().copied().rfind(|&call| is_own(call)).filter(|_| result.turns > 0);
        let deadline = own_last.map_or(ReplayEvent::Dequeue(index), ReplayEvent::End);
        for call in counted.into_iter().filter(|&call| !is_own(call)) {
            if let Some(previous) = *previous {
                graph.add_edge(previous, ReplayEvent::Usage(call), Total);
            }
            graph.add_edge(ReplayEvent::Usage(call), deadline, Total);
            let later = &steps[trial.calls[call].agent];
            let later = &later[later.partition_point(|(order, _)| *order < ended(call))..];
            // An agent that ends with tools under way has been stopped, which its response did not cause.
            let ends_turn =
                || trial.calls[call].response.as_ref().is_none_or(|stored| stored.message["stop_reason"] != "tool_use");
            let acknowledgement = later.iter().find(|(_, event)| {
                matches!(event, ReplayEvent::Request(_)) || matches!(event, ReplayEvent::SubagentEnd(_)) && ends_turn()
            });
            if let Some(&(_, acknowledgement)) = acknowledgement {
                graph.add_edge(acknowledgement, deadline, Acknowledgement);
            }
        }
        *previous = Some(event);
    }
    for lead in leads.into_values() {
        let Some(last) = lead.previous else { continue };
        for call in lead.uncounted {
            graph.add_edge(last, ReplayEvent::Usage(call), Total);
        }
    }
}

/// The calls whose outputs add up to `sum`, preferring those at the front. Empty if no subset does.
fn summing_to(sum: u64, outputs: &[(usize, u64)]) -> Vec<usize> {
    let chosen = |choice: usize| outputs.iter().enumerate().filter(move |(bit, _)| choice >> bit & 1 == 1);
    let adds_up = |choice: &usize| chosen(*choice).map(|(_, (_, output))| *output).fold(0, u64::saturating_add) == sum;
    (0..1 << outputs.len()).find(adds_up).into_iter().flat_map(chosen).map(|(_, (call, _))| *call).collect()
}

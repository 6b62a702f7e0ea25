//! The order in which a replay releases a recording, and what it waits for in between.
//!
//! The gateway saw events in one order, but the client may have acted on close ones in another. What it did
//! is in the recording too: each request shows the notifications that had arrived, and each result the calls
//! that had been counted. The order is corrected from those, so that no race is left to be run again.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::trial::{Ending, ResultMessage, Role, Trial};
use crate::wire::{Fact, is_agent_tool};

/// One event of a recording, by its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// Awaited: the client sends this call.
    Request(usize),
    /// Released: a call's content block.
    Block(usize, usize),
    /// Released: a call's final usage, which is when the client adds it to its total.
    Usage(usize),
    /// Released: the end of a call, which is when the agent moves on.
    End(usize),
    /// Released: the answer of a fixture tool.
    Fixture(usize),
    /// Awaited: the client refuses this spawn.
    Refusal(usize),
    /// Awaited: the client prints this result message.
    Result(usize),
    /// Awaited: the client prints this notice.
    Notice(usize),
}

/// The marks of each lead with its subagents. Different leads, and side calls, do not wait for each other.
pub fn recorded_order(trial: &Trial) -> Vec<Vec<Mark>> {
    let mut marks = Vec::new();
    for (index, call) in trial.calls.iter().enumerate() {
        let said = call.response.iter().flat_map(|response| &response.content).enumerate();
        marks.push((call.agent, call.sent.order, Mark::Request(index)));
        marks.extend(said.map(|(block, said)| (call.agent, said.at.order, Mark::Block(index, block))));
        marks.extend(
            call.ended
                .iter()
                .flat_map(|at| [Mark::Usage(index), Mark::End(index)].map(|mark| (call.agent, at.order, mark))),
        );
    }
    for (index, tool) in trial.tools.iter().enumerate() {
        let refused = is_agent_tool(&tool.name) && tool.outcome.is_some_and(|outcome| outcome.is_refusal());
        let mark = if tool.fixture { Some(Mark::Fixture(index)) } else { refused.then_some(Mark::Refusal(index)) };
        marks.extend(mark.zip(tool.ended).map(|(mark, at)| (trial.calls[tool.call].agent, at.order, mark)));
    }
    marks.extend(
        trial
            .results
            .iter()
            .flatten()
            .enumerate()
            .map(|(index, result)| (result.agent, result.at.order, Mark::Result(index))),
    );
    marks.extend(
        trial.notices.iter().enumerate().map(|(index, notice)| (notice.agent, notice.at.order, Mark::Notice(index))),
    );
    marks.sort_by_key(|(_, order, _)| *order);

    let mut by_root = std::collections::BTreeMap::<usize, Vec<Mark>>::new();
    for (agent, _, mark) in marks {
        by_root.entry(trial.root(agent)).or_default().push(mark);
    }
    let settle = |(root, marks): (usize, Vec<Mark>)| {
        let mut order = Order { trial, marks };
        if trial.agents[root].role == Role::Lead {
            order.settle_totals();
            order.settle_notifications();
        }
        order.marks
    };
    by_root.into_iter().map(settle).collect()
}

struct Order<'a> {
    trial: &'a Trial,
    marks: Vec<Mark>,
}

impl Order<'_> {
    fn place(&self, mark: Mark) -> Option<usize> {
        self.marks.iter().position(|&other| other == mark)
    }

    /// Moves the marks of `range` that `late` picks to the end of that range, keeping the order of each group.
    fn postpone(&mut self, range: Range<usize>, late: impl Fn(Mark) -> bool) {
        if let Some(marks) = self.marks.get_mut(range) {
            marks.sort_by_key(|&mark| late(mark));
        }
    }

    /// The call whose end gave rise to a notice.
    fn last_call_before(&self, notice: usize) -> Option<usize> {
        let notice = &self.trial.notices[notice];
        self.trial
            .calls
            .iter()
            .rposition(|call| call.agent == notice.agent && call.ended.is_some_and(|end| end.order < notice.at.order))
    }

    /// Makes each result's running total count the calls that it counted when it was recorded.
    fn settle_totals(&mut self) {
        let trial = self.trial;
        let output = |call: usize| trial.calls[call].tokens().output;
        // A stop at the cap does not follow from the end of one of the lead's calls.
        let is_stop = |result: &ResultMessage| result.is_error && trial.ending == Ending::MaxBudget;
        let results = trial.results.iter().flatten().enumerate();
        for (index, result) in results.filter(|(_, result)| result.turns > 0 && !is_stop(result)) {
            let (Some(total), Some(printed)) = (result.total_output_tokens, self.place(Mark::Result(index))) else {
                continue;
            };
            let is_cause = |mark: &Mark| matches!(*mark, Mark::End(call) if trial.calls[call].agent == result.agent);
            let Some(cause) = self.marks[..printed].iter().rposition(is_cause) else { continue };
            let usages = |marks: &[Mark]| {
                marks
                    .iter()
                    .filter_map(|mark| if let Mark::Usage(call) = mark { Some(*call) } else { None })
                    .collect::<Vec<_>>()
            };
            let mut counted: u64 = usages(&self.marks[..cause]).into_iter().map(output).sum();
            let mut missed = usages(&self.marks[cause..printed]);
            missed.retain(|&call| {
                counted += output(call);
                counted > total
            });
            let end = self.marks[cause];
            // What was counted goes before the lead's end, and the rest after the result.
            self.postpone(cause..printed + 1, |mark| {
                mark == end || !matches!(mark, Mark::Usage(call) if !missed.contains(&call))
            });
            let cause = self.place(end).unwrap_or(cause);
            self.postpone(cause + 1..printed + 1, |mark| mark != Mark::Result(index));
        }
    }

    /// Makes each request find the notifications that it held when it was recorded, and no others.
    fn settle_notifications(&mut self) {
        let trial = self.trial;
        let facts = |call: usize| trial.new_blocks(call).flat_map(|block| &block.facts);
        let notices: FxHashMap<&str, usize> =
            trial.notices.iter().map(|notice| notice.tool.as_str()).zip(0..).collect();
        let mut previous = FxHashMap::<usize, usize>::default();
        for call in 0..trial.calls.len() {
            let Some(before) = previous.insert(trial.calls[call].agent, call) else { continue };
            let told = facts(call)
                .filter_map(|fact| if let Fact::Notified { id, .. } = fact { notices.get(id.as_str()) } else { None });
            let batch: Vec<_> = told
                .filter_map(|&notice| Some((Mark::End(self.last_call_before(notice)?), Mark::Notice(notice))))
                .collect();
            if batch.is_empty() {
                continue;
            }
            let (Some(earlier), Some(sent)) = (self.place(Mark::Request(before)), self.place(Mark::Request(call)))
            else {
                continue;
            };
            let in_batch = |mark: Mark| batch.iter().any(|&(end, notice)| mark == end || mark == notice);
            // They were too late for the request before, so they must not be early now.
            self.postpone(0..earlier + 1, in_batch);
            if facts(call).any(|fact| matches!(fact, Fact::Returned { .. })) {
                self.fold(before, sent, in_batch);
            } else {
                self.wake(before, sent, &batch);
            }
        }
    }

    /// Notifications that rode on a tool round: the round ends only after they are queued.
    fn fold(&mut self, before: usize, sent: usize, in_batch: impl Fn(Mark) -> bool) {
        let last = self.marks[..sent].iter().rposition(|&mark| in_batch(mark));
        if let Some((end, last)) = self.place(Mark::End(before)).zip(last) {
            self.postpone(end..last + 1, |mark| mark == Mark::End(before));
        }
    }

    /// Notifications that woke a lead together.
    fn wake(&mut self, before: usize, sent: usize, batch: &[(Mark, Mark)]) {
        let Some(rested) = self.place(Mark::End(before)).filter(|_| batch.len() > 1) else { return };
        let is_counted =
            |&(end, _): &(Mark, Mark)| matches!(end, Mark::End(call) if self.place(Mark::Usage(call)) < Some(rested));
        let all_counted = batch.iter().all(is_counted);
        let marks: Vec<_> = batch.iter().map(|pair| pair.0).chain(batch.iter().map(|pair| pair.1)).collect();
        if marks.iter().any(|&mark| self.place(mark).is_none_or(|place| place > sent)) {
            return;
        }
        self.marks.retain(|mark| !marks.contains(mark));
        if all_counted {
            // They can all queue, one by one, while the lead is still busy.
            let rested = self.place(Mark::End(before)).unwrap_or(0);
            self.marks.splice(rested..rested, batch.iter().flat_map(|&(end, notice)| [end, notice]));
        } else {
            // They must reach an idle lead before it stirs, so they go out together, ahead of its empty results.
            let sent = sent - marks.len();
            let is_empty_result = |mark: &Mark| matches!(*mark, Mark::Result(index) if self.trial.results.iter().flatten().nth(index).is_some_and(|result| result.turns == 0));
            let rested = self.place(Mark::End(before)).unwrap_or(0);
            let usage_of_batch = |mark: &Mark| matches!(*mark, Mark::Usage(call) if marks.contains(&Mark::End(call)));
            let after_usage = self.marks[..sent].iter().rposition(usage_of_batch).map_or(0, |place| place + 1);
            let stirs = self.marks[rested..sent].iter().position(is_empty_result).map_or(sent, |place| rested + place);
            let at = stirs.max(after_usage);
            self.marks.splice(at..at, marks);
        }
    }
}

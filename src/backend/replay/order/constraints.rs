//! What a recording shows of the order in which the client acted: each request holds the notifications that had
//! arrived, and each spawn came back according to the places that were free.

use rustc_hash::FxHashMap;

use super::graph::Reason::{Cause, Receipt};
use super::graph::{Graph, ReplayEvent};
use super::totals;
use crate::api::{Fact, Outcome, is_agent_tool, unanswered};
use crate::trial::{Role, Trial};

/// A subagent's work for one tool call.
#[derive(Clone, Copy)]
struct Task {
    agent: usize,
    first_call: usize,
    last_call: usize,
    /// The mark that shows it to be over.
    over: ReplayEvent,
}

struct Constraints<'a> {
    trial: &'a Trial,
    graph: Graph,
    /// Each agent's calls.
    calls: Vec<Vec<usize>>,
    /// Each agent's marks that follow one from another, by their recorded places.
    steps: Vec<Vec<(u32, ReplayEvent)>>,
    /// By the id of the tool call.
    tasks: FxHashMap<&'a str, Task>,
}

pub(super) fn graph(trial: &Trial) -> Graph {
    let (calls, steps) = (vec![Vec::new(); trial.agents.len()], vec![Vec::new(); trial.agents.len()]);
    let mut evidence = Constraints { trial, graph: Graph::default(), calls, steps, tasks: FxHashMap::default() };
    evidence.add_marks();
    evidence.find_tasks();
    evidence.order_steps();
    evidence.order_spawns();
    for agent in 0..trial.agents.len() {
        for turn in 1..evidence.calls[agent].len() {
            evidence.order_news(evidence.calls[agent][turn - 1], evidence.calls[agent][turn]);
        }
    }
    totals::order(trial, &evidence.steps, &mut evidence.graph);
    evidence.graph
}

impl<'a> Constraints<'a> {
    fn step(&mut self, mark: ReplayEvent, agent: usize, order: u32) {
        self.graph.add(mark, agent, order);
        self.steps[agent].push((order, mark));
    }

    fn add_marks(&mut self) {
        let trial = self.trial;
        for (index, call) in trial.calls.iter().enumerate() {
            self.calls[call.agent].push(index);
            let mut last = ReplayEvent::Request(index);
            self.step(last, call.agent, call.sent.order);
            for (block, said) in call.response.iter().flat_map(|response| &response.content).enumerate() {
                self.step(ReplayEvent::Block(index, block), call.agent, said.at.order);
                self.graph.rule(std::mem::replace(&mut last, ReplayEvent::Block(index, block)), last, Cause);
            }
            // These are no steps, since tools run while the response is still open.
            for mark in [ReplayEvent::Usage(index), ReplayEvent::End(index)] {
                call.ended.iter().for_each(|end| self.graph.add(mark, call.agent, end.order));
                self.graph.rule(std::mem::replace(&mut last, mark), mark, Cause);
            }
        }
        for (index, tool) in trial.tools.iter().enumerate() {
            let refused = tool.is_refused_spawn();
            let mark = if tool.fixture {
                Some(ReplayEvent::Fixture(index))
            } else {
                refused.then_some(ReplayEvent::Refusal(index))
            };
            if let Some((mark, end)) = mark.zip(tool.ended) {
                self.step(mark, trial.calls[tool.call].agent, end.order);
            }
        }
        for (index, result) in trial.results.iter().flatten().enumerate().filter(|(_, result)| result.turns > 0) {
            self.step(ReplayEvent::Result(index), result.agent, result.at.order);
        }
        for (index, notice) in trial.notices.iter().enumerate() {
            self.step(ReplayEvent::SubagentEnd(index), notice.agent, notice.at.order);
        }
        self.steps.iter_mut().for_each(|steps| steps.sort_by_key(|(order, _)| *order));
    }

    /// The calls that `agent` sent before the place `order`.
    fn calls_before(&self, agent: usize, order: u32) -> &[usize] {
        let calls = &self.calls[agent];
        &calls[..calls.partition_point(|&call| self.trial.calls[call].sent.order < order)]
    }

    fn find_tasks(&mut self) {
        let trial = self.trial;
        for (agent, calls) in self.calls.iter().enumerate() {
            if let (Some(spawn), Some(&first_call), Some(&last_call)) =
                (&trial.agents[agent].spawn, calls.first(), calls.last())
            {
                self.tasks.insert(spawn, Task { agent, first_call, last_call, over: ReplayEvent::End(last_call) });
            }
        }
        let mut done = vec![0; trial.agents.len()];
        for (index, notice) in trial.notices.iter().enumerate() {
            let (agent, calls) = (notice.agent, self.calls_before(notice.agent, notice.at.order));
            let own = calls.get(std::mem::replace(&mut done[agent], calls.len())..).unwrap_or_default();
            if let (Some(&first_call), Some(&last_call)) = (own.first(), own.last()) {
                self.tasks
                    .insert(&notice.tool, Task { agent, first_call, last_call, over: ReplayEvent::SubagentEnd(index) });
            }
        }
    }

    fn order_steps(&mut self) {
        let agents = self.steps.iter().zip(&self.trial.agents).filter(|(_, agent)| agent.role != Role::Side);
        for (steps, _) in agents {
            steps.windows(2).for_each(|pair| self.graph.rule(pair[0].1, pair[1].1, Cause));
            let mut open = None;
            for &(order, mark) in steps {
                // An agent that is stopped does not wait for its response.
                let has_ended = |&end: &ReplayEvent| self.graph.order_of(end) < Some(order);
                let awaited = match mark {
                    ReplayEvent::Request(_) => open,
                    ReplayEvent::Result(_) | ReplayEvent::SubagentEnd(_) => open.filter(has_ended),
                    _ => None,
                };
                awaited.into_iter().for_each(|end| self.graph.rule(end, mark, Cause));
                if let ReplayEvent::Request(call) = mark {
                    open = Some(ReplayEvent::End(call));
                }
            }
        }
    }

    /// A subagent starts after its spawn, and under a cap a spawn finds the places that it found before.
    fn order_spawns(&mut self) {
        let trial = self.trial;
        let cap = trial.cap_met().or_else(|| Some(trial.settings.max_concurrent?.get() as usize));
        // The tasks of earlier spawns, but for those whose place a later spawn is known to have found free.
        let mut running = Vec::<Task>::new();
        for (index, tool) in trial.tools.iter().enumerate() {
            let task = self.tasks.get(tool.id.as_str());
            if let Some(task) = task {
                let steps = &self.steps[trial.calls[tool.call].agent];
                let before = steps.partition_point(|(order, _)| *order < trial.calls[task.first_call].sent.order);
                let cause = steps[..before].last();
                cause.iter().for_each(|(_, mark)| self.graph.rule(*mark, ReplayEvent::Request(task.first_call), Cause));
            }
            let Some(cap) = cap.filter(|_| is_agent_tool(&tool.name)) else { continue };
            let mut content = trial.calls[tool.call].response.iter().flat_map(|response| &response.content);
            let Some(block) = content.position(|said| said.block["id"] == tool.id.as_str()) else { continue };
            let asked = ReplayEvent::Block(tool.call, block);
            let asked_at = self.graph.order_of(asked);
            // Lines can be read late, but a refusal proves that `cap` tasks were running, and a start that fewer were.
            running.sort_by_key(|other| std::cmp::Reverse(self.graph.order_of(other.over)));
            if tool.outcome == Some(Outcome::Capped) {
                for (place, other) in running.iter().enumerate() {
                    if place < cap || self.graph.order_of(other.over) > asked_at {
                        self.graph.rule(ReplayEvent::Refusal(index), ReplayEvent::End(other.last_call), Cause);
                    }
                }
            } else if let Some(task) = task {
                // A busy client starts a subagent well after it was asked to.
                let started = trial.calls[task.first_call].sent.order.min(tool.ended.map_or(u32::MAX, |end| end.order));
                let mut places = 1..;
                running.retain(|other| {
                    let [end, over] =
                        [ReplayEvent::End(other.last_call), other.over].map(|mark| self.graph.order_of(mark));
                    let has_left = places.next() >= Some(cap) || end < asked_at || over < Some(started);
                    if has_left {
                        self.graph.rule(other.over, asked, Cause);
                    }
                    !has_left
                });
                running.push(*task);
            }
        }
    }

    /// Makes `call` find the reports that it held when it was recorded, and its agent's call `before` find none of them.
    fn order_news(&mut self, before: usize, call: usize) {
        let trial = self.trial;
        let news = unanswered(trial.new_blocks(call));
        let (mut told, mut ends_a_round) = (Vec::new(), false);
        for fact in news.iter().flat_map(|block| &block.facts) {
            match fact {
                Fact::Notified { id, .. } => told.extend(self.tasks.get(id.as_str()).copied()),
                Fact::Returned { id, outcome } => {
                    ends_a_round = true;
                    let foreground = self.tasks.get(id.as_str()).filter(|_| *outcome != Outcome::Launched);
                    foreground.iter().for_each(|task| self.graph.rule(task.over, ReplayEvent::Request(call), Cause));
                }
                _ => {}
            }
        }
        let (agent, sent) = (trial.calls[call].agent, trial.calls[call].sent.order);
        // Notifications ride on a tool round if they are queued before it ends.
        let mut gates = vec![if ends_a_round { ReplayEvent::End(before) } else { ReplayEvent::Request(call) }];
        let woke_together = !ends_a_round && told.len() > 1 && trial.agents[agent].role == Role::Lead;
        if woke_together && let Some(take_ups) = self.pause(before, call) {
            let resume = ReplayEvent::Resume(agent, call);
            self.graph.rule(ReplayEvent::Pause(agent, call), ReplayEvent::End(told[0].last_call), Cause);
            told.iter().for_each(|task| self.graph.rule(task.over, resume, Receipt));
            // The lead makes no call while another notification waits, so each has to be only one step ahead.
            gates = [vec![resume; 2], take_ups].concat();
        }
        told.windows(2).for_each(|pair| self.graph.rule(pair[0].over, ReplayEvent::End(pair[1].last_call), Cause));
        for (place, task) in told.into_iter().enumerate() {
            // Word for a parent that has ended goes to the lead.
            let parent = trial.agents[task.agent].parent.filter(|&parent| parent != agent);
            let parents_last = parent.and_then(|parent| self.calls_before(parent, sent).last().copied());
            for missed in parents_last.into_iter().chain([before]) {
                self.graph.rule(ReplayEvent::Request(missed), ReplayEvent::End(task.last_call), Cause);
            }
            self.graph.rule(task.over, gates[place.min(gates.len() - 1)], Cause);
        }
    }

    /// Adds the marks for a lead that several notifications wake together: it would otherwise stir at the first.
    /// Returns the steps that it takes without a call, unless its results were not seen.
    fn pause(&mut self, before: usize, call: usize) -> Option<Vec<ReplayEvent>> {
        let (trial, agent) = (self.trial, self.trial.calls[call].agent);
        let (from, to) = (trial.calls[before].sent.order, trial.calls[call].sent.order);
        let results = trial.results.iter().flatten().enumerate();
        let mut results = results.filter(|(_, result)| result.agent == agent && (from..to).contains(&result.at.order));
        let (index, rested) = results.next().filter(|(_, result)| result.turns > 0)?;
        let mut chain = [ReplayEvent::Pause(agent, call), ReplayEvent::Resume(agent, call)]
            .map(|mark| (mark, rested.at.order))
            .to_vec();
        for (index, empty) in results.filter(|(_, result)| result.turns == 0) {
            chain.extend([ReplayEvent::TakeUp(index), ReplayEvent::Result(index)].map(|mark| (mark, empty.at.order)));
        }
        let mut last = ReplayEvent::Result(index);
        for &(mark, order) in &chain {
            self.graph.add(mark, agent, order);
            self.graph.rule(std::mem::replace(&mut last, mark), mark, Cause);
        }
        self.graph.rule(last, ReplayEvent::Request(call), Cause);
        Some(chain.into_iter().map(|(mark, _)| mark).filter(|mark| matches!(mark, ReplayEvent::TakeUp(_))).collect())
    }
}

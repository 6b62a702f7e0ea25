//! The ordering rules that keep the conversation as recorded: each request carries the same notifications, and each
//! spawn is accepted or refused as it was.

use rustc_hash::FxHashMap;

use super::graph::Reason::{Acknowledgement, Cause};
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
    /// The event that shows that it has finished.
    finished: ReplayEvent,
}

struct Constraints<'a> {
    trial: &'a Trial,
    graph: Graph,
    /// Each agent's calls.
    calls: Vec<Vec<usize>>,
    /// Each agent's steps, with their sequence numbers. A step is an event that the agent goes through in a fixed
    /// order.
    steps: Vec<Vec<(u32, ReplayEvent)>>,
    /// By the id of the tool call.
    tasks: FxHashMap<&'a str, Task>,
}

pub(super) fn graph(trial: &Trial) -> Graph {
    let (calls, steps) = (vec![Vec::new(); trial.agents.len()], vec![Vec::new(); trial.agents.len()]);
    let mut constraints = Constraints { trial, graph: Graph::default(), calls, steps, tasks: FxHashMap::default() };
    constraints.add_events();
    constraints.find_tasks();
    constraints.order_steps();
    constraints.order_spawns();
    for agent in 0..trial.agents.len() {
        for turn in 1..constraints.calls[agent].len() {
            constraints.order_notifications(constraints.calls[agent][turn - 1], constraints.calls[agent][turn]);
        }
    }
    totals::order(trial, &constraints.steps, &mut constraints.graph);
    constraints.graph
}

impl<'a> Constraints<'a> {
    fn add_step(&mut self, event: ReplayEvent, agent: usize, order: u32) {
        self.graph.add(event, agent, order);
        self.steps[agent].push((order, event));
    }

    fn add_events(&mut self) {
        let trial = self.trial;
        for (index, call) in trial.calls.iter().enumerate() {
            self.calls[call.agent].push(index);
            let mut last = ReplayEvent::Request(index);
            self.add_step(last, call.agent, call.sent.order);
            for (block, stored) in call.response.iter().flat_map(|response| &response.content).enumerate() {
                self.add_step(ReplayEvent::Block(index, block), call.agent, stored.at.order);
                self.graph.add_edge(last, ReplayEvent::Block(index, block), Cause);
                last = ReplayEvent::Block(index, block);
            }
            // These are not steps, since tools run while the response is still open.
            for event in [ReplayEvent::Usage(index), ReplayEvent::End(index)] {
                if let Some(end) = call.ended {
                    self.graph.add(event, call.agent, end.order);
                }
                self.graph.add_edge(last, event, Cause);
                last = event;
            }
        }
        for (index, tool) in trial.tools.iter().enumerate() {
            let refused = tool.is_refused_spawn();
            let event = if tool.fixture {
                Some(ReplayEvent::Fixture(index))
            } else {
                refused.then_some(ReplayEvent::Refusal(index))
            };
            if let Some((event, end)) = event.zip(tool.ended) {
                self.add_step(event, trial.calls[tool.call].agent, end.order);
            }
        }
        for (index, result) in trial.results.iter().flatten().enumerate().filter(|(_, result)| result.turns > 0) {
            self.add_step(ReplayEvent::Result(index), result.agent, result.at.order);
        }
        for (index, notice) in trial.notices.iter().enumerate() {
            self.add_step(ReplayEvent::SubagentEnd(index), notice.agent, notice.at.order);
        }
        for steps in &mut self.steps {
            steps.sort_by_key(|(order, _)| *order);
        }
    }

    /// The calls that `agent` sent before the sequence number `order`.
    fn calls_before(&self, agent: usize, order: u32) -> &[usize] {
        let calls = &self.calls[agent];
        &calls[..calls.partition_point(|&call| self.trial.calls[call].sent.order < order)]
    }

    /// Divides each subagent's calls among the tool calls that started or resumed it.
    fn find_tasks(&mut self) {
        let trial = self.trial;
        for (agent, calls) in self.calls.iter().enumerate() {
            if let (Some(spawn), Some(&first_call), Some(&last_call)) =
                (&trial.agents[agent].spawn, calls.first(), calls.last())
            {
                self.tasks.insert(spawn, Task { agent, first_call, last_call, finished: ReplayEvent::End(last_call) });
            }
        }
        let mut done = vec![0; trial.agents.len()];
        for (index, notice) in trial.notices.iter().enumerate() {
            let (agent, calls) = (notice.agent, self.calls_before(notice.agent, notice.at.order));
            let own = calls.get(std::mem::replace(&mut done[agent], calls.len())..).unwrap_or_default();
            if let (Some(&first_call), Some(&last_call)) = (own.first(), own.last()) {
                self.tasks.insert(
                    &notice.tool,
                    Task { agent, first_call, last_call, finished: ReplayEvent::SubagentEnd(index) },
                );
            }
        }
    }

    /// An agent's steps keep their order, and it sends a request or ends only after its open response has ended.
    fn order_steps(&mut self) {
        let agents = self.steps.iter().zip(&self.trial.agents).filter(|(_, agent)| agent.role != Role::Side);
        for (steps, _) in agents {
            for &[(_, first), (_, then)] in steps.array_windows() {
                self.graph.add_edge(first, then, Cause);
            }
            let mut open = None;
            for &(order, event) in steps {
                // An agent that is stopped does not wait for its response.
                let has_ended = |&end: &ReplayEvent| self.graph.order_of(end) < Some(order);
                let awaited = match event {
                    ReplayEvent::Request(_) => open,
                    ReplayEvent::Result(_) | ReplayEvent::SubagentEnd(_) => open.filter(has_ended),
                    _ => None,
                };
                if let Some(end) = awaited {
                    self.graph.add_edge(end, event, Cause);
                }
                if let ReplayEvent::Request(call) = event {
                    open = Some(ReplayEvent::End(call));
                }
            }
        }
    }

    /// A subagent starts after its spawn. Under a concurrency cap, a spawn finds as many free slots as it did.
    fn order_spawns(&mut self) {
        let trial = self.trial;
        let cap = trial.cap_met().or_else(|| Some(trial.settings.max_concurrent?.get() as usize));
        // The tasks of earlier spawns, except those known to have finished before a later spawn.
        let mut running = Vec::<Task>::new();
        for (index, tool) in trial.tools.iter().enumerate() {
            let task = self.tasks.get(tool.id.as_str());
            if let Some(task) = task {
                let steps = &self.steps[trial.calls[tool.call].agent];
                let before = steps.partition_point(|(order, _)| *order < trial.calls[task.first_call].sent.order);
                if let Some(&(_, cause)) = steps[..before].last() {
                    self.graph.add_edge(cause, ReplayEvent::Request(task.first_call), Cause);
                }
            }
            let Some(cap) = cap.filter(|_| is_agent_tool(&tool.name)) else { continue };
            let mut content = trial.calls[tool.call].response.iter().flat_map(|response| &response.content);
            let Some(block) = content.position(|stored| stored.block["id"] == tool.id.as_str()) else { continue };
            let asked = ReplayEvent::Block(tool.call, block);
            let asked_at = self.graph.order_of(asked);
            // Lines can be read late, but a refusal proves that `cap` tasks were running, and a start that fewer were.
            running.sort_by_key(|other| std::cmp::Reverse(self.graph.order_of(other.finished)));
            if tool.outcome == Some(Outcome::Capped) {
                for (rank, other) in running.iter().enumerate() {
                    if rank < cap || self.graph.order_of(other.finished) > asked_at {
                        self.graph.add_edge(ReplayEvent::Refusal(index), ReplayEvent::End(other.last_call), Cause);
                    }
                }
            } else if let Some(task) = task {
                // A busy client starts a subagent well after it was asked to.
                let started = trial.calls[task.first_call].sent.order.min(tool.ended.map_or(u32::MAX, |end| end.order));
                let mut ranks = 1..;
                running.retain(|other| {
                    let [end, finished] =
                        [ReplayEvent::End(other.last_call), other.finished].map(|event| self.graph.order_of(event));
                    let had_finished = ranks.next() >= Some(cap) || end < asked_at || finished < Some(started);
                    if had_finished {
                        self.graph.add_edge(other.finished, asked, Cause);
                    }
                    !had_finished
                });
                running.push(*task);
            }
        }
    }

    /// Makes the notifications that `call` carried arrive before it, and after its agent's previous call `before`.
    fn order_notifications(&mut self, before: usize, call: usize) {
        let trial = self.trial;
        let new_blocks = unanswered(trial.new_blocks(call));
        let (mut notified, mut has_tool_results) = (Vec::new(), false);
        for fact in new_blocks.iter().flat_map(|block| &block.facts) {
            match fact {
                Fact::Notified { id, .. } if let Some(&task) = self.tasks.get(id.as_str()) => notified.push(task),
                Fact::Returned { id, outcome } => {
                    has_tool_results = true;
                    if *outcome != Outcome::Launched
                        && let Some(task) = self.tasks.get(id.as_str())
                    {
                        self.graph.add_edge(task.finished, ReplayEvent::Request(call), Cause);
                    }
                }
                _ => {}
            }
        }
        let (agent, sent) = (trial.calls[call].agent, trial.calls[call].sent.order);
        // A notification is sent along with tool results only if it is queued before the response that calls the tools
        // ends.
        let mut deadlines = vec![if has_tool_results { ReplayEvent::End(before) } else { ReplayEvent::Request(call) }];
        let woke_together = !has_tool_results && notified.len() > 1 && trial.agents[agent].role == Role::Lead;
        if woke_together && let Some(dequeues) = self.add_pause(before, call) {
            let resume = ReplayEvent::Resume(agent, call);
            self.graph.add_edge(ReplayEvent::Pause(agent, call), ReplayEvent::End(notified[0].last_call), Cause);
            for task in &notified {
                self.graph.add_edge(task.finished, resume, Acknowledgement);
            }
            // The lead makes no call while another notification is queued, so each must be queued before the lead
            // dequeues the one before it.
            deadlines = [vec![resume; 2], dequeues].concat();
        }
        for [first, then] in notified.array_windows() {
            self.graph.add_edge(first.finished, ReplayEvent::End(then.last_call), Cause);
        }
        for (rank, task) in notified.into_iter().enumerate() {
            // The lead gets a notification whose parent has ended, so the parent's last request must miss it too.
            let parent = trial.agents[task.agent].parent.filter(|&parent| parent != agent);
            let parents_last = parent.and_then(|parent| self.calls_before(parent, sent).last().copied());
            for missed in parents_last.into_iter().chain([before]) {
                self.graph.add_edge(ReplayEvent::Request(missed), ReplayEvent::End(task.last_call), Cause);
            }
            self.graph.add_edge(task.finished, deadlines[rank.min(deadlines.len() - 1)], Cause);
        }
    }

    /// Adds the events that pause a lead which several notifications wake together, since it would otherwise wake at
    /// the first. Returns its `Dequeue` events, or `None` if the recording has no result for the turn before.
    fn add_pause(&mut self, before: usize, call: usize) -> Option<Vec<ReplayEvent>> {
        let (trial, agent) = (self.trial, self.trial.calls[call].agent);
        let (from, to) = (trial.calls[before].sent.order, trial.calls[call].sent.order);
        let results = trial.results.iter().flatten().enumerate();
        let mut results = results.filter(|(_, result)| result.agent == agent && (from..to).contains(&result.at.order));
        let (index, turn_end) = results.next().filter(|(_, result)| result.turns > 0)?;
        let mut chain = [ReplayEvent::Pause(agent, call), ReplayEvent::Resume(agent, call)]
            .map(|event| (event, turn_end.at.order))
            .to_vec();
        for (index, empty) in results.filter(|(_, result)| result.turns == 0) {
            chain
                .extend([ReplayEvent::Dequeue(index), ReplayEvent::Result(index)].map(|event| (event, empty.at.order)));
        }
        let mut last = ReplayEvent::Result(index);
        for &(event, order) in &chain {
            self.graph.add(event, agent, order);
            self.graph.add_edge(last, event, Cause);
            last = event;
        }
        self.graph.add_edge(last, ReplayEvent::Request(call), Cause);
        Some(
            chain
                .into_iter()
                .map(|(event, _)| event)
                .filter(|event| matches!(event, ReplayEvent::Dequeue(_)))
                .collect(),
        )
    }
}

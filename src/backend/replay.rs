//! A recorded trial behind the real client, released in the recorded order and without the waiting.

use std::collections::VecDeque;

use axum::http::StatusCode;
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

use super::follow::{self, came_back, mismatch, summary};
use super::outlet::Playback;
use super::remeter::Remeter;
use super::{Arrival, Backend, Event, Exchange, Outlet, Recorder, Step, answer_offline};
use crate::clock::{Mark, recorded_order};
use crate::trial::{Call, Count, Ending, Role, Trial};
use crate::wire::{Charges, Parsed, usage_json};

/// A call of the replay, by its index there, while its response is released.
struct Playing {
    call: usize,
    playback: Playback,
    bill: (Charges, Count),
}

/// Calls, tools and agents are known by their index in the recording, unless it says otherwise.
pub struct Replay<'a> {
    recording: &'a Trial,
    /// What is still to happen, for each lead.
    orders: Vec<VecDeque<Mark>>,
    /// Each recorded agent's calls that have not arrived.
    to_come: Vec<VecDeque<usize>>,
    /// The recorded agent that each agent of the replay stands for.
    cast: FxHashMap<usize, usize>,
    arrived: FxHashMap<usize, (usize, Arrival)>,
    playing: FxHashMap<usize, Playing>,
    held: FxHashMap<usize, oneshot::Sender<()>>,
    abandoned: Vec<Outlet>,
    remeter: Remeter,
    now_ms: u64,
}

impl<'a> Replay<'a> {
    pub fn new(recording: &'a Trial) -> Self {
        let mut to_come = vec![VecDeque::new(); recording.agents.len()];
        recording.calls.iter().enumerate().for_each(|(index, call)| to_come[call.agent].push_back(index));
        let orders = recorded_order(recording).into_iter().map(VecDeque::from).collect();
        let (cast, arrived, playing, held, abandoned, remeter) = Default::default();
        Self { recording, orders, to_come, cast, arrived, playing, held, abandoned, remeter, now_ms: 0 }
    }

    /// The recorded call that a request of the replay's `agent` stands for.
    fn place(&mut self, trial: &Trial, agent: usize, request: &Parsed) -> Result<usize, String> {
        let view = &request.view;
        let miss = |whose: String| mismatch(&whose, "nothing more", &summary(trial, view.blocks.iter()));
        let taken = |recorded| self.cast.values().any(|&other| other == recorded);
        let recorded =
            self.cast.get(&agent).copied().or_else(|| follow::counterpart(self.recording, trial, agent, view, taken));
        let recorded = recorded.ok_or_else(|| miss(format!("{} is not in the recording", trial.agents[agent].name)))?;
        self.cast.insert(agent, recorded);
        let calls = &mut self.to_come[recorded];
        // Side calls have nothing to do with each other, so they can come in any order.
        let is_same = |&call: &usize| crate::wire::opening(self.recording.blocks(call)) == view.opening();
        let next = if trial.agents[agent].role == Role::Side { calls.iter().position(is_same).unwrap_or(0) } else { 0 };
        let call = calls
            .remove(next)
            .ok_or_else(|| miss(format!("{} makes more calls than it did", trial.agents[agent].name)))?;
        follow::check(self.recording, call, view).map(|()| call)
    }

    /// Whether everything that led to the last result has been released.
    fn awaits_last_result(&self) -> bool {
        let last = self.recording.results.as_ref().and_then(|results| results.len().checked_sub(1)).map(Mark::Result);
        self.orders.iter().all(|order| order.iter().skip(1).all(|mark| Some(*mark) != last))
    }

    /// Releases `mark`, or sees that it has happened. Returns false if it must be waited for.
    fn pass(&mut self, recorder: &mut Recorder, mark: Mark) -> Result<bool, Ending> {
        let recording = self.recording;
        let observed = recorder.trial.results.is_some();
        let replayed_tool = |tool: usize| recorder.tool(&recording.tools[tool].id);
        match mark {
            Mark::Request(original) => {
                let Some((agent, arrival)) = self.arrived.remove(&original) else { return Ok(false) };
                self.begin(recorder, original, agent, arrival)?;
            }
            Mark::Block(original, index) => {
                if let Some(Playing { call, playback, .. }) = self.playing.get_mut(&original) {
                    let said = &playback.response.content[index];
                    recorder.said(*call, said.block.clone(), said.unfinished, said.at.ms);
                    playback.block(index, &recorder.locals);
                }
            }
            Mark::Usage(original) => {
                self.playing.get_mut(&original).into_iter().for_each(|playing| playing.playback.usage())
            }
            Mark::End(original) => {
                if let Some(Playing { call, playback, bill }) = self.playing.remove(&original) {
                    self.now_ms = self.now_ms.max(recording.calls[original].ended.map_or(0, |end| end.ms));
                    recorder.close(
                        call,
                        playback.response.clone(),
                        bill,
                        recording.calls[original].ended.map_or(0, |end| end.ms),
                    )?;
                    self.abandoned.extend(playback.end(&recorder.locals));
                }
            }
            Mark::Fixture(original) => {
                let Some(tool) = replayed_tool(original) else { return Ok(true) };
                if self.held.remove(&original).is_none() {
                    // A real server can have taken the fixture's place.
                    return Ok(recorder.trial.tools[tool].ended.is_some());
                }
                recorder.fixture_answered(tool, self.now_ms);
            }
            Mark::Refusal(tool) => {
                return Ok(
                    !observed || replayed_tool(tool).is_none_or(|tool| recorder.trial.tools[tool].ended.is_some())
                );
            }
            Mark::Result(index) => {
                let result = recording.results.iter().flatten().nth(index);
                let earlier = recording
                    .results
                    .iter()
                    .flatten()
                    .take(index)
                    .filter(|other| Some(other.agent) == result.map(|result| result.agent));
                let printed = recorder
                    .trial
                    .results
                    .iter()
                    .flatten()
                    .filter(|other| self.cast.get(&other.agent) == result.map(|result| &result.agent));
                // Another version of the CLI need not print the same empty results, so only the others are counted.
                let is_empty = result.is_some_and(|result| result.turns == 0);
                return Ok(!observed
                    || is_empty
                    || printed.filter(|other| other.turns > 0).count()
                        > earlier.filter(|other| other.turns > 0).count());
            }
            Mark::Notice(index) => {
                return Ok(!observed
                    || recorder.trial.notices.iter().any(|notice| notice.tool == recording.notices[index].tool));
            }
        }
        Ok(true)
    }

    fn begin(&mut self, recorder: &mut Recorder, original: usize, agent: usize, arrival: Arrival) -> Step {
        let recorded = &self.recording.calls[original];
        let call = recorder.open(agent, &arrival.request, recorded.sent.ms)?;
        recorder.trial.calls[call].begun_ms = recorded.begun_ms;
        let bill = self.remeter.bill(self.recording, original, &recorder.trial, call);
        let mut response = recorded.response.clone().unwrap_or_default();
        // The client keeps its own total from the usage, so it is told the new one.
        if let (Count::Remetered { .. }, [charge], Some(message)) =
            (&bill.1, bill.0.as_slice(), response.message.as_object_mut())
        {
            message.insert("usage".to_owned(), usage_json(charge.tokens));
            message.insert("model".to_owned(), charge.model.as_str().into());
        }
        if recorder.trial.results.is_some() {
            response.headers.entry("retry-after".to_owned()).and_modify(|seconds| "0".clone_into(seconds));
        }
        self.playing.insert(
            original,
            Playing { call, playback: Playback::new(arrival.exchange.outlet, response, arrival.request.stream), bill },
        );
        Ok(())
    }

    /// What the recording has next, where the client has not done it.
    fn awaited(&self, mark: Mark) -> String {
        let recording = self.recording;
        let name = |agent: usize| &recording.agents[agent].name;
        let caller = |tool: usize| name(recording.calls[recording.tools[tool].call].agent);
        match mark {
            Mark::Request(call) | Mark::Block(call, _) | Mark::Usage(call) | Mark::End(call) => {
                format!(
                    "a request of {}: {}",
                    name(recording.calls[call].agent),
                    summary(recording, recording.blocks(call).into_iter())
                )
            }
            Mark::Fixture(tool) => format!("a call of {} to {}", caller(tool), recording.tools[tool].name),
            Mark::Refusal(tool) => format!("the refusal of a spawn by {}", caller(tool)),
            Mark::Result(index) => format!("result message {}", index + 1),
            Mark::Notice(index) => format!("the end of {}", name(recording.notices[index].agent)),
        }
    }

    /// Gives the replay the recording's times, for what the client did in between the responses too.
    fn take_times(&self, trial: &mut Trial) {
        let recording = self.recording;
        (trial.started, trial.warm, trial.idle_ms) = (recording.started, recording.warm, recording.idle_ms);
        trial.token_counts.clone_from(&recording.token_counts);
        trial.duration_ms = recording.duration_ms.filter(|_| trial.is_complete());
        for (&agent, &recorded) in &self.cast {
            let (agent, recorded) = (&mut trial.agents[agent], &recording.agents[recorded]);
            (agent.started_ms, agent.ended_ms) = (recorded.started_ms, recorded.ended_ms);
        }
        let tools: FxHashMap<_, _> =
            recording.tools.iter().filter_map(|tool| Some((&tool.id, tool.ended?.ms))).collect();
        let notices: FxHashMap<_, _> = recording.notices.iter().map(|notice| (&notice.tool, notice.at.ms)).collect();
        let ends = trial.tools.iter_mut().filter_map(|tool| tool.ended.as_mut().zip(tools.get(&tool.id)));
        let notices = trial.notices.iter_mut().filter_map(|notice| Some((&mut notice.at, notices.get(&notice.tool)?)));
        let results = trial
            .results
            .iter_mut()
            .flatten()
            .zip(recording.results.iter().flatten())
            .map(|(now, then)| (&mut now.at, &then.at.ms));
        ends.chain(notices).chain(results).for_each(|(moment, ms)| moment.ms = *ms);
    }
}

impl Backend for Replay<'_> {
    fn now_ms(&self) -> u64 {
        self.now_ms
    }

    fn request(&mut self, recorder: &mut Recorder, agent: usize, arrival: Arrival) -> Step {
        let original = match self.place(&recorder.trial, agent, &arrival.request) {
            Ok(original) => original,
            // A subagent can get one more request out while the client is stopping at its cap.
            Err(_) if self.recording.ending == Ending::MaxBudget && self.awaits_last_result() => {
                self.abandoned.push(arrival.exchange.outlet);
                return Ok(());
            }
            Err(miss) => {
                // What arrived is kept, so that `check` can say how it differs.
                let call = recorder.open(agent, &arrival.request, self.now_ms)?;
                recorder.trial.calls[call] =
                    Call { count: Count::Modelled, ..std::mem::take(&mut recorder.trial.calls[call]) };
                arrival
                    .exchange
                    .outlet
                    .refuse(StatusCode::BAD_REQUEST, &format!("the replay left its recording: {miss}"));
                return Err(Ending::Miss(miss));
            }
        };
        self.arrived.insert(original, (agent, arrival));
        Ok(())
    }

    fn fixture(&mut self, recorder: &mut Recorder, tool: usize, release: oneshot::Sender<()>) {
        let id = &recorder.trial.tools[tool].id;
        if let Some(original) = self.recording.tools.iter().position(|tool| tool.fixture && tool.id == *id) {
            self.held.insert(original, release);
        }
    }

    /// A tool that comes back otherwise is a miss at once, since the request that would show it may never come.
    fn event(&mut self, recorder: &mut Recorder, event: Event) -> Step {
        use crate::wire::Outcome::{Done, Launched};
        let (tool, outcome) = match event {
            Event::ToolBack(tool) => (tool, recorder.trial.tools[tool].outcome),
            Event::Started { tool, background, .. } => {
                (tool, background.map(|background| if background { Launched } else { Done }))
            }
            Event::Ended { .. } | Event::Result(_) => return Ok(()),
        };
        let (caller, tool) = (&recorder.trial.agents[recorder.agent_of(tool)].name, &recorder.trial.tools[tool]);
        let recorded =
            self.recording.tools.iter().find(|recorded| recorded.id == tool.id).and_then(|recorded| recorded.outcome);
        // A foreground subagent that starts may yet fail, as it did before.
        let may_yet_fail = |then| matches!(event, Event::Started { .. }) && then == crate::wire::Outcome::Failed;
        match recorded.zip(outcome) {
            Some((then, now)) if then != now && !may_yet_fail(then) => {
                let now = if now == Done && matches!(event, Event::Started { .. }) {
                    "a start in the foreground"
                } else {
                    came_back(now)
                };
                Err(Ending::Miss(mismatch(
                    &format!("{caller}'s call to {} came back otherwise", tool.name),
                    came_back(then),
                    now,
                )))
            }
            _ => Ok(()),
        }
    }

    fn other(&mut self, _recorder: &mut Recorder, exchange: Exchange, counted: Option<Parsed>) {
        answer_offline(exchange, counted.as_ref(), &self.recording.token_counts);
    }

    fn advance(&mut self, recorder: &mut Recorder) -> Step {
        for root in 0..self.orders.len() {
            while let Some(&mark) = self.orders[root].front()
                && self.pass(recorder, mark)?
            {
                self.orders[root].pop_front();
            }
        }
        // Side calls are answered as they come, ahead of any that the recording had before them.
        let is_side = |call: &usize| self.recording.agents[self.recording.calls[*call].agent].role == Role::Side;
        for call in self.arrived.keys().copied().filter(is_side).collect::<Vec<_>>() {
            let is_own = |mark: &Mark| matches!(*mark, Mark::Request(own) | Mark::Block(own, _) | Mark::Usage(own) | Mark::End(own) if own == call);
            let marks: Vec<_> = self.orders.iter().flatten().copied().filter(is_own).collect();
            self.orders.iter_mut().for_each(|order| order.retain(|mark| !is_own(mark)));
            marks.into_iter().try_for_each(|mark| self.pass(recorder, mark).map(drop))?;
        }
        Ok(())
    }

    fn stalled(&self, recorder: &Recorder) -> Option<Ending> {
        let is_own = |name: &str| !self.recording.tools.iter().any(|tool| tool.fixture && tool.name == name);
        let holds_nothing = self.arrived.is_empty() && self.playing.is_empty() && self.held.is_empty();
        let mark = self
            .orders
            .iter()
            .find_map(VecDeque::front)
            .filter(|_| !holds_nothing && !recorder.runs_own_tool(is_own))?;
        Some(Ending::Miss(mismatch("the client stalled", &self.awaited(*mark), "nothing")))
    }

    fn finish(&mut self, recorder: &mut Recorder) {
        let trial = &mut recorder.trial;
        let is_needed = |call: &&usize| self.recording.agents[self.recording.calls[**call].agent].role != Role::Side;
        let unasked = self.to_come.iter().flatten().chain(self.arrived.keys()).filter(is_needed).min();
        if let Some(&call) = unasked.filter(|_| trial.is_complete() || matches!(trial.ending, Ending::Error(_))) {
            let whose = format!("the client {} too soon", trial.ending);
            trial.ending = Ending::Miss(mismatch(&whose, &self.awaited(Mark::Request(call)), "nothing"));
        }
        self.take_times(trial);
    }
}

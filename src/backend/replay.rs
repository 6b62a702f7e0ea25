//! A recorded trial behind the real client, released in the recorded order and without the waiting.

use std::collections::VecDeque;

use axum::http::StatusCode;
use compact_str::CompactString;
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

use super::cast::Cast;
use super::follow::{self, awaited, mismatch};
use super::outlet::Playback;
use super::prompt::{Prompt, Turnstile};
use super::remeter::Remeter;
use super::{Arrival, Backend, Event, Exchange, Outlet, Recorder, Step, Written, answer_offline};
use crate::clock::{Mark, recorded_order};
use crate::trial::{Call, Count, Ending, ResultMessage, Role, Trial};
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
    cast: Cast<'a>,
    /// By the client's session id.
    turnstiles: FxHashMap<CompactString, Turnstile>,
    /// The turn counts of each lead's results that no mark has claimed yet.
    printed: FxHashMap<usize, VecDeque<u32>>,
    arrived: FxHashMap<usize, (usize, Arrival)>,
    playing: FxHashMap<usize, Playing>,
    held: FxHashMap<usize, oneshot::Sender<()>>,
    abandoned: Vec<Outlet>,
    remeter: Remeter,
    now_ms: u64,
    writing: Option<Written>,
}

impl<'a> Replay<'a> {
    pub fn new(recording: &'a Trial) -> Self {
        let orders = recorded_order(recording).into_iter().map(VecDeque::from).collect();
        let (turnstiles, printed, arrived, playing, held, abandoned, remeter) = Default::default();
        let cast = Cast::new(recording);
        Self {
            recording,
            orders,
            cast,
            turnstiles,
            printed,
            arrived,
            playing,
            held,
            abandoned,
            remeter,
            now_ms: 0,
            writing: None,
        }
    }

    fn turnstile(&mut self, recorder: &Recorder, lead: usize) -> Option<&mut Turnstile> {
        let is_its = |session: &str| recorder.lead_of(session).and_then(|agent| self.cast.part_of(agent)) == Some(lead);
        self.turnstiles.iter_mut().find(|(session, _)| is_its(session)).map(|(_, turnstile)| turnstile)
    }

    /// Whether `lead` has got past the point where it would print a result, or be held before one.
    fn has_moved_on(&self, lead: usize) -> bool {
        self.printed.get(&lead).is_some_and(|turns| !turns.is_empty())
            || self.arrived.keys().any(|&call| self.recording.calls[call].agent == lead)
    }

    fn recorded_result(&self, index: usize) -> &'a ResultMessage {
        &self.recording.results.as_deref().unwrap_or_default()[index]
    }

    /// Whether the client has printed the result `index`. Another version need not print the same empty ones.
    fn claim_result(&mut self, index: usize) -> bool {
        let result = self.recorded_result(index);
        let (moved_on, printed) = (self.has_moved_on(result.agent), self.printed.entry(result.agent).or_default());
        if result.turns == 0 {
            printed.pop_front_if(|turns| *turns == 0);
            return moved_on;
        }
        std::iter::from_fn(|| printed.pop_front()).any(|turns| turns > 0)
    }

    /// Lets a lead take up the prompt that it waits with, unless the recording has something happen first.
    fn let_through(&mut self, recorder: &Recorder) {
        for (session, turnstile) in self.turnstiles.iter_mut().filter(|(_, turnstile)| turnstile.held.is_some()) {
            let lead = recorder.lead_of(session).and_then(|agent| self.cast.part_of(agent));
            let next = self.orders.iter().flatten().find_map(|mark| match *mark {
                Mark::Request(call) => (Some(self.recording.calls[call].agent) == lead).then_some(false),
                Mark::Resume(agent, _) => (Some(agent) == lead).then_some(true),
                Mark::TakeUp(index) => (Some(self.recording.results.as_ref()?[index].agent) == lead).then_some(true),
                _ => None,
            });
            turnstile.held.take_if(|_| next != Some(true));
        }
    }

    /// Whether everything that led to the last result has been released.
    fn awaits_last_result(&self) -> bool {
        let last = self.recording.results.as_ref().and_then(|results| results.len().checked_sub(1)).map(Mark::Result);
        self.orders.iter().all(|order| {
            let mut from_next_release =
                order.iter().skip_while(|mark| matches!(mark, Mark::Notice(_) | Mark::Refusal(_) | Mark::Result(_)));
            from_next_release.all(|mark| Some(*mark) != last)
        })
    }

    /// Whether the usage of the call `original`, if it went out now, might be counted at another point than it was.
    fn could_be_overtaken(&self, recorder: &Recorder, original: usize) -> bool {
        let is_leads = |call: usize| self.recording.agents[self.recording.calls[call].agent].role == Role::Lead;
        // Only of a modelled trial, which has no date, is it known that the client looked at its budget first.
        let checks_first = recorder.has_budget() && self.recording.started.is_none();
        self.playing.iter().any(|(&other, playing)| {
            // A client with blocks of its lead still to read would read on to the end, and print its total, first.
            let matters = if other == original { checks_first } else { is_leads(other) && !is_leads(original) };
            matters && recorder.owes_line(playing.call, &playing.playback)
        })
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
                if self.could_be_overtaken(recorder, original) {
                    return Ok(false);
                }
                self.writing = self.playing.get_mut(&original).and_then(|playing| playing.playback.usage());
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
            Mark::Result(index) => return Ok(!observed || self.claim_result(index)),
            Mark::Pause(lead, _) => return Ok(self.turnstile(recorder, lead).is_none_or(Turnstile::pause)),
            Mark::Resume(lead, _) => self.turnstile(recorder, lead).into_iter().for_each(Turnstile::resume),
            Mark::TakeUp(index) => {
                let lead = self.recorded_result(index).agent;
                return Ok(self.has_moved_on(lead)
                    || self.turnstile(recorder, lead).is_none_or(|turnstile| turnstile.held.take().is_some()));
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
        let mut response = recorded.response.as_deref().cloned().unwrap_or_default();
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
}

impl Backend for Replay<'_> {
    fn now_ms(&self) -> u64 {
        self.now_ms
    }

    fn request(&mut self, recorder: &mut Recorder, agent: usize, arrival: Arrival) -> Step {
        let original = match self.cast.place(&recorder.trial, agent, &arrival.request) {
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

    fn event(&mut self, recorder: &mut Recorder, event: Event) -> Step {
        if let Event::Result(index) = event
            && let Some(result) = recorder.trial.results.iter().flatten().nth(index)
            && let Some(lead) = self.cast.part_of(result.agent)
        {
            self.printed.entry(lead).or_default().push_back(result.turns);
        }
        follow::check_event(self.recording, recorder, event).map_err(Ending::Miss)
    }

    fn prompt(&mut self, prompt: Prompt) {
        let turnstile = self.turnstiles.entry(prompt.session.clone()).or_insert_with(|| Turnstile::new(&prompt));
        turnstile.held = Some(prompt);
    }

    fn other(&mut self, _recorder: &mut Recorder, exchange: Exchange, counted: Option<Parsed>) {
        answer_offline(exchange, counted.as_ref(), &self.recording.token_counts);
    }

    fn advance(&mut self, recorder: &mut Recorder) -> Result<Option<Written>, Ending> {
        for root in 0..self.orders.len() {
            while let Some(&mark) = self.orders[root].front()
                && self.pass(recorder, mark)?
            {
                self.orders[root].pop_front();
                if self.writing.is_some() {
                    return Ok(self.writing.take());
                }
            }
        }
        self.orders.retain(|order| !order.is_empty());
        self.let_through(recorder);
        Ok(None)
    }

    fn stalled(&self, recorder: &Recorder) -> Option<Ending> {
        let is_own = |name: &str| !self.recording.tools.iter().any(|tool| tool.fixture && tool.name == name);
        let is_paused = self.turnstiles.values().any(|turnstile| turnstile.held.is_some());
        let holds = is_paused || !self.arrived.is_empty() || !self.playing.is_empty() || !self.held.is_empty();
        let mark = self.orders.iter().find_map(VecDeque::front).filter(|_| holds && !recorder.runs_own_tool(is_own))?;
        Some(Ending::Miss(mismatch("the client stalled", &awaited(self.recording, *mark), "nothing")))
    }

    fn finish(&mut self, recorder: &mut Recorder) {
        // A client that stops at its cap can leave out its last steps. The calls behind them still end as they did.
        if recorder.trial.ending == Ending::MaxBudget && self.recording.ending == Ending::MaxBudget {
            let mut left = std::mem::take(&mut self.orders).into_iter().flatten();
            if let Err(ending) = left.try_for_each(|mark| self.pass(recorder, mark).map(drop)) {
                recorder.trial.ending = ending;
            }
        }
        let trial = &mut recorder.trial;
        let is_needed = |call: &&usize| self.recording.agents[self.recording.calls[**call].agent].role != Role::Side;
        let unasked = self.cast.to_come().chain(self.arrived.keys()).filter(is_needed).min();
        if let Some(&call) = unasked.filter(|_| trial.is_complete() || matches!(trial.ending, Ending::Error(_))) {
            let whose = format!("the client {} too soon", trial.ending);
            trial.ending = Ending::Miss(mismatch(&whose, &awaited(self.recording, Mark::Request(call)), "nothing"));
        }
        self.cast.take_times(trial);
    }
}

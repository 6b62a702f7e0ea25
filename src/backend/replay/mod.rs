//! A recorded trial behind the real client, released in the recorded order and without the waiting.

mod marks;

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
use super::{Arrival, Backend, Event, Exchange, Outlet, Recorder, RequestClass, Step, Written, answer_offline};
use crate::clock::{Mark, recorded_order};
use crate::trial::{Call, Count, Ending, Role, Trial};
use crate::wire::{Charges, Parsed};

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
    /// A request whose prompts have changed gets no recorded tool call.
    guards_prompts: bool,
}

impl<'a> Replay<'a> {
    pub fn new(recording: &'a Trial, guards_prompts: bool) -> Self {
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
            guards_prompts,
        }
    }
}

impl Backend for Replay<'_> {
    fn now_ms(&self) -> u64 {
        self.now_ms
    }

    fn request(&mut self, recorder: &mut Recorder, agent: usize, arrival: Arrival) -> Step {
        let mut matched = self.cast.place(&recorder.trial, agent, &arrival.request);
        if let Ok(call) = matched
            && self.guards_prompts
        {
            matched = follow::check_prompts(self.recording, call, &arrival.request).map(|()| call);
        }
        let original = match matched {
            Ok(original) => original,
            // A subagent can get one more request out while the client is stopping at its cap.
            Err(_) if self.recording.ending == Ending::MaxBudget && self.awaits_last_result() => {
                self.abandoned.push(arrival.exchange.outlet);
                return Ok(());
            }
            Err(miss) => {
                // What arrived is kept, so that `check` can say how it differs.
                let call = recorder.open(agent, &arrival, self.now_ms)?;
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

    fn class_of(&self, class: RequestClass) -> RequestClass {
        // A recording of agentfare 0.1.0 has these among its side calls.
        let was_side =
            self.recording.route.is_none() && matches!(class, RequestClass::Workflow | RequestClass::Compaction);
        if was_side { RequestClass::Side } else { class }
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
        if trial.settings["effort"] != self.recording.settings["effort"] && !trial.settings["effort"].is_null() {
            trial
                .flags
                .push("its effort is not the recorded one, and a replay cannot show what that changes".to_owned());
        }
        self.cast.take_times(trial);
    }
}

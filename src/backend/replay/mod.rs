//! A recorded trial behind the real client, released in the recorded order and without the waiting.

mod matcher;
mod mismatch;
mod order;
mod prompt_gate;
mod release;
mod remeter;
pub mod serve;

use std::collections::VecDeque;

use axum::http::StatusCode;
use compact_str::CompactString;
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

use crate::api::{Charges, ParsedRequest};
use crate::claude::HeldPrompt;
use crate::gateway::{
    HttpExchange, MessageRequest, Playback, Recorder, RequestClass, Responder, ResponseSender, TrialEvent, Written,
    answer_offline,
};
use crate::trial::{Call, Count, Ending, Role, Trial};
use matcher::AgentMatcher;
use mismatch::{awaited, mismatch};
use order::ReplayEvent;
use order::recorded_order;
use prompt_gate::PromptGate;
use remeter::Remeter;

/// A call of the replay, by its index there, while its response is released.
struct ReplayedCall {
    call: usize,
    playback: Playback,
    bill: (Charges, Count),
}

/// Calls, tools and agents are known by their index in the recording, unless it says otherwise.
pub struct Replay<'a> {
    recording: &'a Trial,
    /// What is still to happen, for each lead.
    orders: Vec<VecDeque<ReplayEvent>>,
    cast: AgentMatcher<'a>,
    /// By the client's session id.
    turnstiles: FxHashMap<CompactString, PromptGate>,
    /// The turn counts of each lead's results that no mark has claimed yet.
    printed: FxHashMap<usize, VecDeque<u32>>,
    arrived: FxHashMap<usize, (usize, MessageRequest)>,
    playing: FxHashMap<usize, ReplayedCall>,
    held: FxHashMap<usize, oneshot::Sender<()>>,
    abandoned: Vec<ResponseSender>,
    remeter: Remeter,
    now_ms: u64,
    pending_write: Option<Written>,
    /// A request whose prompts have changed gets no recorded tool call.
    guards_prompts: bool,
}

impl<'a> Replay<'a> {
    pub fn new(recording: &'a Trial, guards_prompts: bool) -> Self {
        let orders = recorded_order(recording).into_iter().map(VecDeque::from).collect();
        let (turnstiles, printed, arrived, playing, held, abandoned, remeter) = Default::default();
        let cast = AgentMatcher::new(recording);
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
            pending_write: None,
            guards_prompts,
        }
    }
}

impl Responder for Replay<'_> {
    fn now_ms(&self) -> u64 {
        self.now_ms
    }

    fn request(&mut self, recorder: &mut Recorder, agent: usize, incoming: MessageRequest) -> Result<(), Ending> {
        let mut matched = self.cast.place(&recorder.trial, agent, &incoming.request);
        if let Ok(call) = matched
            && self.guards_prompts
        {
            matched = mismatch::check_prompts(self.recording, call, &incoming.request).map(|()| call);
        }
        let original = match matched {
            Ok(original) => original,
            // A subagent can get one more request out while the client is stopping at its cap.
            Err(_) if self.recording.ending == Ending::MaxBudget && self.awaits_last_result() => {
                self.abandoned.push(incoming.exchange.response_sender);
                return Ok(());
            }
            Err(miss) => {
                // What arrived is kept, so that `check` can say how it differs.
                let call = recorder.open(agent, &incoming, self.now_ms)?;
                recorder.trial.calls[call] =
                    Call { count: Count::Modelled, ..std::mem::take(&mut recorder.trial.calls[call]) };
                incoming
                    .exchange
                    .response_sender
                    .refuse(StatusCode::BAD_REQUEST, &format!("the replay left its recording: {miss}"));
                return Err(Ending::Miss(miss));
            }
        };
        self.arrived.insert(original, (agent, incoming));
        Ok(())
    }

    fn fixture(&mut self, recorder: &mut Recorder, tool: usize, release: oneshot::Sender<()>) {
        let id = &recorder.trial.tools[tool].id;
        if let Some(original) = self.recording.tools.iter().position(|tool| tool.fixture && tool.id == *id) {
            self.held.insert(original, release);
        }
    }

    fn event(&mut self, recorder: &mut Recorder, event: TrialEvent) -> Result<(), Ending> {
        if let TrialEvent::Result(index) = event
            && let Some(result) = recorder.trial.results.iter().flatten().nth(index)
            && let Some(lead) = self.cast.part_of(result.agent)
        {
            self.printed.entry(lead).or_default().push_back(result.turns);
        }
        mismatch::check_event(self.recording, recorder, event).map_err(Ending::Miss)
    }

    fn class_of(&self, class: RequestClass) -> RequestClass {
        // A recording of agentfare 0.1.0 has these among its side calls.
        let was_side =
            self.recording.route.is_none() && matches!(class, RequestClass::Workflow | RequestClass::Compaction);
        if was_side { RequestClass::Side } else { class }
    }

    fn prompt(&mut self, prompt: HeldPrompt) {
        let turnstile = self.turnstiles.entry(prompt.session.clone()).or_insert_with(|| PromptGate::new(&prompt));
        turnstile.held = Some(prompt);
    }

    fn other(&mut self, _recorder: &mut Recorder, exchange: HttpExchange, counted: Option<ParsedRequest>) {
        answer_offline(exchange, counted.as_ref(), &self.recording.token_counts);
    }

    fn advance(&mut self, recorder: &mut Recorder) -> Result<Option<Written>, Ending> {
        for root in 0..self.orders.len() {
            while let Some(&mark) = self.orders[root].front()
                && self.pass(recorder, mark)?
            {
                self.orders[root].pop_front();
                if self.pending_write.is_some() {
                    return Ok(self.pending_write.take());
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
            trial.ending =
                Ending::Miss(mismatch(&whose, &awaited(self.recording, ReplayEvent::Request(call)), "nothing"));
        }
        if trial.settings.effort.is_some() && trial.settings.effort != self.recording.settings.effort {
            trial
                .flags
                .push("its effort is not the recorded one, and a replay cannot show what that changes".to_owned());
        }
        self.cast.take_times(trial);
    }
}

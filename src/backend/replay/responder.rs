//! What a replay does with each input from the client. The scheduler decides when a request is answered.

use std::collections::VecDeque;

use axum::http::StatusCode;
use tokio::sync::oneshot;

use super::mismatch::{self, awaited, mismatch};
use super::order::ReplayEvent;
use super::prompt_gate::PromptGate;
use super::scheduler::Replay;
use crate::api::ParsedRequest;
use crate::claude::HeldPrompt;
use crate::gateway::{
    HttpExchange, MessageRequest, Recorder, RequestClass, Responder, TrialEvent, Written, answer_offline,
};
use crate::trial::{Call, Count, Ending, Role};

impl Responder for Replay<'_> {
    fn now_ms(&self) -> u64 {
        self.now_ms
    }

    fn request(&mut self, recorder: &mut Recorder, agent: usize, incoming: MessageRequest) -> Result<(), Ending> {
        let mut matched = self.matcher.match_request(&recorder.trial, agent, &incoming.request);
        if let Ok(call) = matched
            && self.checks_prompts
        {
            matched = mismatch::check_prompts(self.recording, call, &incoming.request).map(|()| call);
        }
        let original = match matched {
            Ok(original) => original,
            // A subagent can send one more request while the client is stopping at `max_budget_usd`.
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
            self.held_fixtures.insert(original, release);
        }
    }

    fn event(&mut self, recorder: &mut Recorder, event: TrialEvent) -> Result<(), Ending> {
        if let TrialEvent::Result(index) = event
            && let Some(result) = recorder.trial.results.iter().flatten().nth(index)
            && let Some(lead) = self.matcher.recorded_agent(result.agent)
        {
            self.unclaimed_results.entry(lead).or_default().push_back(result.turns);
        }
        mismatch::check_event(self.recording, recorder, event).map_err(Ending::Miss)
    }

    fn class_of(&self, class: RequestClass) -> RequestClass {
        // agentfare 0.1.0, whose recordings have no route, recorded these as side calls.
        let was_side =
            self.recording.route.is_none() && matches!(class, RequestClass::Workflow | RequestClass::Compaction);
        if was_side { RequestClass::Side } else { class }
    }

    fn prompt(&mut self, prompt: HeldPrompt) {
        let gate = self.prompt_gates.entry(prompt.session.clone()).or_insert_with(|| PromptGate::new(&prompt));
        gate.held = Some(prompt);
    }

    fn other(&mut self, _recorder: &mut Recorder, exchange: HttpExchange, counted: Option<ParsedRequest>) {
        answer_offline(exchange, counted.as_ref(), &self.recording.token_counts);
    }

    fn advance(&mut self, recorder: &mut Recorder) -> Result<Option<Written>, Ending> {
        self.release_due(recorder)
    }

    fn stalled(&self, recorder: &Recorder) -> Option<Ending> {
        let is_own = |name: &str| !self.recording.tools.iter().any(|tool| tool.fixture && tool.name == name);
        let is_paused = self.prompt_gates.values().any(|gate| gate.held.is_some());
        let holds = is_paused || !self.arrived.is_empty() || !self.playing.is_empty() || !self.held_fixtures.is_empty();
        let next = self.queues.iter().find_map(VecDeque::front).filter(|_| holds && !recorder.runs_own_tool(is_own))?;
        Some(Ending::Miss(mismatch("the client stalled", &awaited(self.recording, *next), "nothing")))
    }

    fn finish(&mut self, recorder: &mut Recorder) {
        // A client that stops at `max_budget_usd` can skip its last events. The calls queued behind them must still end
        // as recorded.
        if recorder.trial.ending == Ending::MaxBudget && self.recording.ending == Ending::MaxBudget {
            for event in std::mem::take(&mut self.queues).into_iter().flatten() {
                if let Err(ending) = self.try_event(recorder, event) {
                    recorder.trial.ending = ending;
                    break;
                }
            }
        }
        let trial = &mut recorder.trial;
        let is_needed = |call: &&usize| self.recording.agents[self.recording.calls[**call].agent].role != Role::Side;
        let unasked = self.matcher.pending_calls().chain(self.arrived.keys()).filter(is_needed).min();
        if let Some(&call) = unasked.filter(|_| trial.is_complete() || matches!(trial.ending, Ending::Error(_))) {
            let headline = format!("the client {} too soon", trial.ending);
            trial.ending =
                Ending::Miss(mismatch(&headline, &awaited(self.recording, ReplayEvent::Request(call)), "nothing"));
        }
        if trial.settings.effort.is_some() && trial.settings.effort != self.recording.settings.effort {
            trial
                .flags
                .push("its effort is not the recorded one, and a replay cannot show what that changes".to_owned());
        }
        self.matcher.copy_times(trial);
    }
}

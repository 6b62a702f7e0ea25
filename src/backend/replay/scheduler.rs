//! Decides what a replay releases next. Start at [`Replay::release_due`].

use std::collections::VecDeque;

use compact_str::CompactString;
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

use super::matcher::AgentMatcher;
use super::order::{ReplayEvent, recorded_order};
use super::prompt_gate::PromptGate;
use super::remeter::Remeter;
use crate::api::{Charges, usage_json};
use crate::gateway::{MessageRequest, Playback, Recorder, ResponseSender, Written};
use crate::trial::{Count, Ending, ResultMessage, Role, Trial};

/// A call whose response is being released.
pub(super) struct ReplayedCall {
    /// Its index in the replay's own trial.
    call: usize,
    playback: Playback,
    bill: (Charges, Count),
}

/// The state of one replay. Indices of calls, tools and agents are the recording's, unless stated otherwise.
pub struct Replay<'a> {
    pub(super) recording: &'a Trial,
    /// The events still to happen: one queue for each lead, and one for each side call.
    pub(super) queues: Vec<VecDeque<ReplayEvent>>,
    pub(super) matcher: AgentMatcher<'a>,
    /// By the client's session id.
    pub(super) prompt_gates: FxHashMap<CompactString, PromptGate>,
    /// For each lead, the turn counts of the results that it has printed and that its queue has not reached.
    pub(super) unclaimed_results: FxHashMap<usize, VecDeque<u32>>,
    /// The requests that their queue has not reached, each with its agent's index in the replay's own trial.
    pub(super) arrived: FxHashMap<usize, (usize, MessageRequest)>,
    pub(super) playing: FxHashMap<usize, ReplayedCall>,
    /// Dropping a sender lets its fixture tool return.
    pub(super) held_fixtures: FxHashMap<usize, oneshot::Sender<()>>,
    /// Connections that are kept open until the client hangs up, as it did in the recording.
    pub(super) abandoned: Vec<ResponseSender>,
    pub(super) now_ms: u64,
    /// A request whose prompts have changed gets no recorded tool call.
    pub(super) checks_prompts: bool,
    remeter: Remeter,
    pending_write: Option<Written>,
}

impl<'a> Replay<'a> {
    pub fn new(recording: &'a Trial, checks_prompts: bool) -> Self {
        Self {
            recording,
            queues: recorded_order(recording).into_iter().map(VecDeque::from).collect(),
            matcher: AgentMatcher::new(recording),
            prompt_gates: FxHashMap::default(),
            unclaimed_results: FxHashMap::default(),
            arrived: FxHashMap::default(),
            playing: FxHashMap::default(),
            held_fixtures: FxHashMap::default(),
            abandoned: Vec::new(),
            now_ms: 0,
            checks_prompts,
            remeter: Remeter::default(),
            pending_write: None,
        }
    }

    /// Works through each queue until its front is an event that the client has yet to produce. It runs after every
    /// input from the client. It returns early with a write that must finish first, and is then called again.
    pub(super) fn release_due(&mut self, recorder: &mut Recorder) -> Result<Option<Written>, Ending> {
        for queue in 0..self.queues.len() {
            while let Some(&event) = self.queues[queue].front()
                && self.try_event(recorder, event)?
            {
                self.queues[queue].pop_front();
                if self.pending_write.is_some() {
                    return Ok(self.pending_write.take());
                }
            }
        }
        self.queues.retain(|queue| !queue.is_empty());
        self.release_prompts(recorder);
        Ok(None)
    }

    /// Releases `event`, or checks that the client has produced it. Returns false if it must be waited for.
    pub(super) fn try_event(&mut self, recorder: &mut Recorder, event: ReplayEvent) -> Result<bool, Ending> {
        let recording = self.recording;
        let observed = recorder.trial.results.is_some();
        let replayed_tool = |tool: usize| recorder.tool(&recording.tools[tool].id);
        match event {
            ReplayEvent::Request(original) => {
                let Some((agent, incoming)) = self.arrived.remove(&original) else { return Ok(false) };
                self.begin(recorder, original, agent, incoming)?;
            }
            ReplayEvent::Block(original, index) => {
                if let Some(ReplayedCall { call, playback, .. }) = self.playing.get_mut(&original) {
                    let stored = &playback.response.content[index];
                    recorder.add_block(*call, stored.block.clone(), stored.unfinished, stored.at.ms);
                    playback.block(index, &recorder.placeholders);
                }
            }
            ReplayEvent::Usage(original) => {
                if self.could_be_overtaken(recorder, original) {
                    return Ok(false);
                }
                self.pending_write = self.playing.get_mut(&original).and_then(|playing| playing.playback.usage());
            }
            ReplayEvent::End(original) => {
                if let Some(ReplayedCall { call, playback, bill }) = self.playing.remove(&original) {
                    let ended_ms = recording.calls[original].ended.map_or(0, |end| end.ms);
                    self.now_ms = self.now_ms.max(ended_ms);
                    recorder.close(call, playback.response.clone(), bill, ended_ms)?;
                    if let Some(connection) = playback.end(&recorder.placeholders) {
                        self.abandoned.push(connection);
                    }
                }
            }
            ReplayEvent::Fixture(original) => {
                let Some(tool) = replayed_tool(original) else { return Ok(true) };
                if self.held_fixtures.remove(&original).is_none() {
                    // A real MCP server may have replaced the fixture.
                    return Ok(recorder.trial.tools[tool].ended.is_some());
                }
                recorder.fixture_answered(tool, self.now_ms);
            }
            ReplayEvent::Refusal(tool) => {
                return Ok(
                    !observed || replayed_tool(tool).is_none_or(|tool| recorder.trial.tools[tool].ended.is_some())
                );
            }
            ReplayEvent::Result(index) => return Ok(!observed || self.claim_result(index)),
            ReplayEvent::Pause(lead, _) => return Ok(self.gate(recorder, lead).is_none_or(PromptGate::pause)),
            ReplayEvent::Resume(lead, _) => {
                if let Some(gate) = self.gate(recorder, lead) {
                    gate.resume();
                }
            }
            ReplayEvent::Dequeue(index) => {
                let lead = self.recorded_result(index).agent;
                return Ok(self.has_progressed(lead)
                    || self.gate(recorder, lead).is_none_or(|gate| gate.held.take().is_some()));
            }
            ReplayEvent::SubagentEnd(index) => {
                return Ok(!observed
                    || recorder.trial.notices.iter().any(|notice| notice.tool == recording.notices[index].tool));
            }
        }
        Ok(true)
    }

    fn gate(&mut self, recorder: &Recorder, lead: usize) -> Option<&mut PromptGate> {
        let is_its = |session: &str| {
            recorder.lead_of(session).and_then(|agent| self.matcher.recorded_agent(agent)) == Some(lead)
        };
        self.prompt_gates.iter_mut().find(|(session, _)| is_its(session)).map(|(_, gate)| gate)
    }

    /// Whether `lead` has printed a result or sent a request that its queue has not reached.
    fn has_progressed(&self, lead: usize) -> bool {
        self.unclaimed_results.get(&lead).is_some_and(|turns| !turns.is_empty())
            || self.arrived.keys().any(|&call| self.recording.calls[call].agent == lead)
    }

    fn recorded_result(&self, index: usize) -> &'a ResultMessage {
        &self.recording.results.as_deref().unwrap_or_default()[index]
    }

    /// Whether the client has printed the result `index`. Another version need not print the same empty ones.
    fn claim_result(&mut self, index: usize) -> bool {
        let result = self.recorded_result(index);
        let (progressed, unclaimed_results) =
            (self.has_progressed(result.agent), self.unclaimed_results.entry(result.agent).or_default());
        if result.turns == 0 {
            unclaimed_results.pop_front_if(|turns| *turns == 0);
            return progressed;
        }
        std::iter::from_fn(|| unclaimed_results.pop_front()).any(|turns| turns > 0)
    }

    /// Lets each lead go on with its held prompt, unless its next event is one that releases the prompt explicitly.
    fn release_prompts(&mut self, recorder: &Recorder) {
        for (session, gate) in self.prompt_gates.iter_mut().filter(|(_, gate)| gate.held.is_some()) {
            let lead = recorder.lead_of(session).and_then(|agent| self.matcher.recorded_agent(agent));
            let must_wait = self.queues.iter().flatten().find_map(|event| match *event {
                ReplayEvent::Request(call) => (Some(self.recording.calls[call].agent) == lead).then_some(false),
                ReplayEvent::Resume(agent, _) => (Some(agent) == lead).then_some(true),
                ReplayEvent::Dequeue(index) => {
                    (Some(self.recording.results.as_ref()?[index].agent) == lead).then_some(true)
                }
                _ => None,
            });
            if must_wait != Some(true) {
                gate.held = None;
            }
        }
    }

    /// Whether everything that led to the last result has been released.
    pub(super) fn awaits_last_result(&self) -> bool {
        let last =
            self.recording.results.as_ref().and_then(|results| results.len().checked_sub(1)).map(ReplayEvent::Result);
        self.queues.iter().all(|queue| {
            let mut from_next_release = queue.iter().skip_while(|event| {
                matches!(event, ReplayEvent::SubagentEnd(_) | ReplayEvent::Refusal(_) | ReplayEvent::Result(_))
            });
            from_next_release.all(|event| Some(*event) != last)
        })
    }

    /// Whether the client, if it were sent the usage of `original` now, might count it at a different point than it did
    /// in the recording.
    fn could_be_overtaken(&self, recorder: &Recorder, original: usize) -> bool {
        let is_leads = |call: usize| self.recording.agents[self.recording.calls[call].agent].role == Role::Lead;
        // Only in a modelled recording, which has no start date, is the client known to have checked its budget before
        // this usage.
        let checks_first = recorder.has_budget() && self.recording.started.is_none();
        self.playing.iter().any(|(&other, playing)| {
            // A client that has unread blocks of the lead would finish that response and print its total before it
            // counts this usage.
            let matters = if other == original { checks_first } else { is_leads(other) && !is_leads(original) };
            matters && recorder.has_unprinted_block(playing.call, &playing.playback)
        })
    }

    /// Records the request for the recorded call `original`, and prepares its response.
    fn begin(
        &mut self,
        recorder: &mut Recorder,
        original: usize,
        agent: usize,
        incoming: MessageRequest,
    ) -> Result<(), Ending> {
        let recorded = &self.recording.calls[original];
        let call = recorder.open(agent, &incoming, recorded.sent.ms)?;
        recorder.trial.calls[call].begun_ms = recorded.begun_ms;
        let bill = self.remeter.bill(self.recording, original, &recorder.trial, call);
        let mut response = recorded.response.as_deref().cloned().unwrap_or_default();
        // The client computes its own total from the usage, so it is sent the remetered one.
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
            ReplayedCall {
                call,
                playback: Playback::new(incoming.exchange.response_sender, response, incoming.request.stream),
                bill,
            },
        );
        Ok(())
    }
}

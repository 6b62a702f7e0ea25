//! One mark of the recorded order: releasing it, or seeing that the client has got there.

use super::order::ReplayEvent;
use super::prompt_gate::PromptGate;
use super::{Replay, ReplayedCall};
use crate::api::usage_json;
use crate::gateway::{MessageRequest, Playback, Recorder};
use crate::trial::{Count, Ending, ResultMessage, Role};

impl<'a> Replay<'a> {
    fn turnstile(&mut self, recorder: &Recorder, lead: usize) -> Option<&mut PromptGate> {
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
    pub(super) fn let_through(&mut self, recorder: &Recorder) {
        for (session, turnstile) in self.turnstiles.iter_mut().filter(|(_, turnstile)| turnstile.held.is_some()) {
            let lead = recorder.lead_of(session).and_then(|agent| self.cast.part_of(agent));
            let next = self.orders.iter().flatten().find_map(|mark| match *mark {
                ReplayEvent::Request(call) => (Some(self.recording.calls[call].agent) == lead).then_some(false),
                ReplayEvent::Resume(agent, _) => (Some(agent) == lead).then_some(true),
                ReplayEvent::TakeUp(index) => {
                    (Some(self.recording.results.as_ref()?[index].agent) == lead).then_some(true)
                }
                _ => None,
            });
            turnstile.held.take_if(|_| next != Some(true));
        }
    }

    /// Whether everything that led to the last result has been released.
    pub(super) fn awaits_last_result(&self) -> bool {
        let last =
            self.recording.results.as_ref().and_then(|results| results.len().checked_sub(1)).map(ReplayEvent::Result);
        self.orders.iter().all(|order| {
            let mut from_next_release = order.iter().skip_while(|mark| {
                matches!(mark, ReplayEvent::SubagentEnd(_) | ReplayEvent::Refusal(_) | ReplayEvent::Result(_))
            });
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
            matters && recorder.has_unprinted_block(playing.call, &playing.playback)
        })
    }

    /// Releases `mark`, or sees that it has happened. Returns false if it must be waited for.
    pub(super) fn pass(&mut self, recorder: &mut Recorder, mark: ReplayEvent) -> Result<bool, Ending> {
        let recording = self.recording;
        let observed = recorder.trial.results.is_some();
        let replayed_tool = |tool: usize| recorder.tool(&recording.tools[tool].id);
        match mark {
            ReplayEvent::Request(original) => {
                let Some((agent, incoming)) = self.arrived.remove(&original) else { return Ok(false) };
                self.begin(recorder, original, agent, incoming)?;
            }
            ReplayEvent::Block(original, index) => {
                if let Some(ReplayedCall { call, playback, .. }) = self.playing.get_mut(&original) {
                    let said = &playback.response.content[index];
                    recorder.add_block(*call, said.block.clone(), said.unfinished, said.at.ms);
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
                    self.now_ms = self.now_ms.max(recording.calls[original].ended.map_or(0, |end| end.ms));
                    recorder.close(
                        call,
                        playback.response.clone(),
                        bill,
                        recording.calls[original].ended.map_or(0, |end| end.ms),
                    )?;
                    self.abandoned.extend(playback.end(&recorder.placeholders));
                }
            }
            ReplayEvent::Fixture(original) => {
                let Some(tool) = replayed_tool(original) else { return Ok(true) };
                if self.held.remove(&original).is_none() {
                    // A real server can have taken the fixture's place.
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
            ReplayEvent::Pause(lead, _) => return Ok(self.turnstile(recorder, lead).is_none_or(PromptGate::pause)),
            ReplayEvent::Resume(lead, _) => self.turnstile(recorder, lead).into_iter().for_each(PromptGate::resume),
            ReplayEvent::TakeUp(index) => {
                let lead = self.recorded_result(index).agent;
                return Ok(self.has_moved_on(lead)
                    || self.turnstile(recorder, lead).is_none_or(|turnstile| turnstile.held.take().is_some()));
            }
            ReplayEvent::SubagentEnd(index) => {
                return Ok(!observed
                    || recorder.trial.notices.iter().any(|notice| notice.tool == recording.notices[index].tool));
            }
        }
        Ok(true)
    }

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
            ReplayedCall {
                call,
                playback: Playback::new(incoming.exchange.response_sender, response, incoming.request.stream),
                bill,
            },
        );
        Ok(())
    }
}

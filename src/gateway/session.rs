//! Handles one trial's inputs one at a time, which gives them an order that can be recorded.

use std::time::{Duration, Instant};

use super::input::{Input, Received};
use super::recorder::Recorder;
use super::request::MessageRequest;
use super::responder::Responder;
use crate::claude::ClientEvent;
use crate::trial::Ending;

/// How long the client may take over something that should be immediate.
const STALL: Duration = Duration::from_secs(20);

pub struct Session<'a> {
    pub recorder: Recorder,
    backend: Box<dyn Responder + 'a>,
    /// Requests whose agent the client has yet to announce.
    unidentified: Vec<MessageRequest>,
}

impl<'a> Session<'a> {
    pub fn new(recorder: Recorder, backend: Box<dyn Responder + 'a>) -> Self {
        Self { recorder, backend, unidentified: Vec::new() }
    }

    /// Takes inputs until the client is over, the backend ends the trial or `limit` has passed.
    pub async fn run(&mut self, inputs: &mut Received, limit: Option<Duration>) {
        let began = Instant::now();
        let ending = loop {
            let left = limit.map_or(STALL, |limit| limit.saturating_sub(began.elapsed()));
            let step = match tokio::time::timeout(left.min(STALL), inputs.recv()).await {
                _ if left.is_zero() => Err(self.timed_out(limit.unwrap_or_default())),
                Ok(Some((instant, input))) => {
                    self.backend.arrived_at(instant);
                    self.take(input).await
                }
                Ok(None) => Err(Ending::Interrupted),
                Err(_) if left < STALL => Ok(()),
                Err(_) => self.backend.stalled(&self.recorder).map_or(Ok(()), Err),
            };
            if let Err(ending) = step {
                break ending;
            }
        };
        self.recorder.trial.ending = ending;
        self.recorder.trial.duration_ms = Some(self.backend.now_ms());
        self.recorder.conclude();
        self.backend.finish(&mut self.recorder);
    }

    fn timed_out(&self, limit: Duration) -> Ending {
        let awaited =
            self.backend.stalled(&self.recorder).map(|stall| format!("; by then it had {stall}")).unwrap_or_default();
        Ending::Failed(format!("it timed out after {} s (`timeout_s` allows more){awaited}", limit.as_secs()))
    }

    async fn take(&mut self, input: Input) -> Result<(), Ending> {
        let (recorder, backend) = (&mut self.recorder, &mut self.backend);
        match input {
            Input::Message(mut incoming) => {
                incoming.sender.class = incoming.sender.class.map(|class| backend.class_of(class));
                self.unidentified.push(*incoming);
            }
            Input::Other(other) => backend.other(recorder, other.0, other.1),
            Input::Client(ClientEvent::Observed) => drop(recorder.trial.results.get_or_insert_default()),
            Input::Client(ClientEvent::Line(line)) => {
                for event in recorder.line(line, backend.now_ms()) {
                    backend.event(recorder, event)?;
                }
            }
            Input::Client(ClientEvent::Prompt(prompt)) => {
                recorder.has_hooks = true;
                backend.prompt(prompt);
            }
            Input::Client(ClientEvent::Fixture { id, release }) => {
                // A call that no model asked for is not held: dropping `release` lets it go.
                if let Some(tool) = recorder.tool(&id) {
                    backend.fixture(recorder, tool, release);
                }
            }
            Input::Client(ClientEvent::Paused(ms)) => {
                recorder.trial.idle_ms += ms;
                backend.pause(ms);
            }
            Input::Upstream(call, event) => backend.upstream(recorder, call, event)?,
            Input::Counted(request, tokens) => recorder.trial.token_counts.push((request, tokens)),
            Input::Tick => {}
            Input::Over(ending) => return Err(ending.or(recorder.ending.take()).unwrap_or(Ending::Completed)),
        }
        for incoming in std::mem::take(&mut self.unidentified) {
            match recorder.identify(&incoming.sender, &incoming.request, backend.now_ms()) {
                Some(agent) => backend.request(recorder, agent, incoming)?,
                None => self.unidentified.push(incoming),
            }
        }
        while let Some(written) = backend.advance(recorder)? {
            let _ = tokio::time::timeout(STALL, written).await;
        }
        Ok(())
    }
}

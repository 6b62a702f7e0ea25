//! One trial's stream of inputs, taken one at a time, so that their order is a fact that can be recorded.

use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::http::request::Parts;
use bytes::Bytes;
use compact_str::CompactString;
use tokio::sync::{mpsc, oneshot};

use super::{Event, Flow, Outlet, Prompt, Recorder, RequestClass, Sender, Written};
use crate::meter::{Meter, Prefix};
use crate::pricing::Prices;
use crate::trial::Ending;
use crate::wire::Parsed;
use crate::wire::line::Line;

/// How long the client may leave undone something that it does at once.
const STALL: Duration = Duration::from_secs(20);

/// An `Err` ends the trial.
pub type Step = Result<(), Ending>;
/// The way into a session. It stamps each input as it arrives, so that a busy session cannot lengthen a live time.
#[derive(Clone, Debug)]
pub struct Inputs(mpsc::UnboundedSender<(Instant, Input)>);

pub type Received = mpsc::UnboundedReceiver<(Instant, Input)>;

impl Inputs {
    pub fn channel() -> (Self, Received) {
        let (inputs, received) = mpsc::unbounded_channel();
        (Self(inputs), received)
    }

    /// An input for a session that has ended is dropped.
    pub fn send(&self, input: Input) {
        let _ = self.0.send((Instant::now(), input));
    }
}

/// An HTTP request, and the way back.
#[derive(Debug)]
pub struct Exchange {
    pub parts: Parts,
    pub body: Bytes,
    pub outlet: Outlet,
}

/// A call to the Messages API.
#[derive(Debug)]
pub struct Arrival {
    pub sender: Sender,
    pub request: Parsed,
    pub exchange: Exchange,
}

#[derive(Debug)]
pub enum Input {
    Message(Box<Arrival>),
    /// A request to another endpoint, and for `count_tokens` what it asks about.
    Other(Box<(Exchange, Option<Parsed>)>),
    /// The client's lines will follow.
    Observed,
    Line(Line),
    Prompt(Prompt),
    /// A fixture tool has been called, and answers once it is released.
    Fixture {
        id: CompactString,
        release: oneshot::Sender<()>,
    },
    /// The user has waited this long before the next prompt.
    Paused(u64),
    /// What the upstream has sent for a call.
    Upstream(usize, Flow),
    /// What the upstream has counted for the request with this fingerprint.
    Counted(u64, u64),
    /// Real time has passed.
    Tick,
    /// The client has ended, and how if not well.
    Over(Option<Ending>),
}

/// What answers as the model.
pub trait Backend: Send {
    fn now_ms(&self) -> u64;

    /// The input that is about to be handled arrived at `instant`.
    fn arrived_at(&mut self, _instant: Instant) {}

    fn request(&mut self, recorder: &mut Recorder, agent: usize, arrival: Arrival) -> Step;

    fn fixture(&mut self, recorder: &mut Recorder, tool: usize, release: oneshot::Sender<()>);

    fn event(&mut self, _recorder: &mut Recorder, _event: Event) -> Step {
        Ok(())
    }

    /// The class under which a request is recorded.
    fn class_of(&self, class: RequestClass) -> RequestClass {
        class
    }

    fn prompt(&mut self, _prompt: Prompt) {}

    fn upstream(&mut self, _recorder: &mut Recorder, _call: usize, _flow: Flow) -> Step {
        Ok(())
    }

    fn other(&mut self, _recorder: &mut Recorder, exchange: Exchange, counted: Option<Parsed>) {
        answer_offline(exchange, counted.as_ref(), &[]);
    }

    fn pause(&mut self, _ms: u64) {}

    /// Releases whatever has become due. If it returns a piece that is being written, it has more to do after that.
    fn advance(&mut self, recorder: &mut Recorder) -> Result<Option<Written>, Ending>;

    /// The ending for a client that does not do what the backend is waiting for, if it should do so at once.
    fn stalled(&self, _recorder: &Recorder) -> Option<Ending> {
        None
    }

    /// Completes the trial, whose ending has been set.
    fn finish(&mut self, recorder: &mut Recorder);
}

/// Answers a request that is not a message, without an upstream: a token count as `recorded`, or else as estimated.
pub fn answer_offline(exchange: Exchange, counted: Option<&Parsed>, recorded: &[(u64, u64)]) {
    let Some(view) = counted.map(|request| &request.view) else {
        return exchange
            .outlet
            .refuse(StatusCode::NOT_FOUND, &format!("{} needs a live upstream", exchange.parts.uri.path()));
    };
    let estimate = || Prefix::of(Meter::new(&view.model, Prices::built_in()), 0, &view.blocks).tokens();
    let tokens = recorded
        .iter()
        .find(|(request, _)| *request == view.fingerprint())
        .map_or_else(estimate, |(_, tokens)| *tokens);
    exchange.outlet.json(StatusCode::OK, &serde_json::json!({"input_tokens": tokens}));
}

pub struct Session<'a> {
    pub recorder: Recorder,
    backend: Box<dyn Backend + 'a>,
    /// Requests whose agent the client has yet to announce.
    unplaced: Vec<Arrival>,
}

impl<'a> Session<'a> {
    pub fn new(recorder: Recorder, backend: Box<dyn Backend + 'a>) -> Self {
        Self { recorder, backend, unplaced: Vec::new() }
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

    async fn take(&mut self, input: Input) -> Step {
        let (recorder, backend) = (&mut self.recorder, &mut self.backend);
        match input {
            Input::Message(mut arrival) => {
                arrival.sender.class = arrival.sender.class.map(|class| backend.class_of(class));
                self.unplaced.push(*arrival);
            }
            Input::Other(other) => backend.other(recorder, other.0, other.1),
            Input::Observed => drop(recorder.trial.results.get_or_insert_default()),
            Input::Line(line) => {
                recorder
                    .line(line, backend.now_ms())
                    .into_iter()
                    .try_for_each(|event| backend.event(recorder, event))?;
            }
            Input::Prompt(prompt) => {
                recorder.has_hooks = true;
                backend.prompt(prompt);
            }
            // A call that no model asked for is not held: dropping `release` lets it go.
            Input::Fixture { id, release } => recorder
                .tool(&id)
                .into_iter()
                .zip([release])
                .for_each(|(tool, release)| backend.fixture(recorder, tool, release)),
            Input::Paused(ms) => {
                recorder.trial.idle_ms += ms;
                backend.pause(ms);
            }
            Input::Upstream(call, flow) => backend.upstream(recorder, call, flow)?,
            Input::Counted(request, tokens) => recorder.trial.token_counts.push((request, tokens)),
            Input::Tick => {}
            Input::Over(ending) => return Err(ending.or(recorder.ending.take()).unwrap_or(Ending::Completed)),
        }
        for arrival in std::mem::take(&mut self.unplaced) {
            match recorder.identify(&arrival.sender, &arrival.request, backend.now_ms()) {
                Some(agent) => backend.request(recorder, agent, arrival)?,
                None => self.unplaced.push(arrival),
            }
        }
        while let Some(written) = backend.advance(recorder)? {
            let _ = tokio::time::timeout(STALL, written).await;
        }
        Ok(())
    }
}

//! Queues a live trial's requests, and sends each one when the budget has room for it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::budget::{Admission, Budget, unpriced};
use super::estimate::Estimate;
use super::forward::forward;
use super::idle;
use super::in_flight::InFlight;
use super::upstream::Upstream;
use crate::api::ParsedRequest;
use crate::gateway::{
    Endpoint, HttpExchange, Input, Inputs, MessageRequest, Recorder, Responder, UpstreamEvent, Written,
};
use crate::trial::{Disconnect, Ending, Response, Role};

/// How often the budget is checked while nothing arrives. Other trials spend it too, and so does thinking that is not
/// streamed.
const BUDGET_CHECK: Duration = Duration::from_millis(100);
const HELD_BACK: &str = "the budget held calls back, so the time is not known: a higher --budget lets them overlap";

/// A request that has not been sent yet.
struct Queued {
    agent: usize,
    incoming: MessageRequest,
    estimate: Estimate,
}

pub struct Live {
    upstream: Arc<Upstream>,
    budget: Arc<Budget>,
    inputs: Inputs,
    began: Instant,
    /// When the input that is being handled arrived.
    now_ms: u64,
    queue: VecDeque<Queued>,
    /// A request has had to wait for the budget.
    held_back: bool,
    in_flight: BTreeMap<usize, InFlight>,
    /// The forwarding tasks and the budget's timer. Dropping them closes the connections to the upstream.
    tasks: JoinSet<()>,
    /// Why no more calls go out. The trial ends once those in flight have.
    stopped: Option<Ending>,
    /// A person may be driving the client, so gaps before prompts are theirs.
    has_user: bool,
}

impl Live {
    pub fn new(upstream: Arc<Upstream>, budget: Arc<Budget>, inputs: Inputs, has_user: bool) -> Self {
        let (mut tasks, ticks) = (JoinSet::new(), inputs.clone());
        tasks.spawn(async move {
            loop {
                tokio::time::sleep(BUDGET_CHECK).await;
                ticks.send(Input::Tick);
            }
        });
        Self {
            upstream,
            budget,
            inputs,
            began: Instant::now(),
            now_ms: 0,
            queue: VecDeque::new(),
            held_back: false,
            in_flight: BTreeMap::new(),
            tasks,
            stopped: None,
            has_user,
        }
    }

    /// Sends the queued requests in order, as far as the budget has room.
    fn send_queued(&mut self, recorder: &mut Recorder) -> Result<(), Ending> {
        self.queue.retain(|queued| !queued.incoming.exchange.response_sender.is_abandoned());
        while self.stopped.is_none()
            && let Some(next) = self.queue.front()
        {
            let reservation = match self.budget.reserve(&next.estimate) {
                Admission::Granted(reservation) => *reservation,
                Admission::Wait => {
                    self.held_back = true;
                    break;
                }
                Admission::Refused => {
                    self.stopped = Some(self.out_of_money(recorder));
                    break;
                }
            };
            let Some(Queued { agent, incoming, .. }) = self.queue.pop_front() else { break };
            let call = recorder.open(agent, &incoming, self.now_ms)?;
            self.in_flight.insert(call, InFlight::new(call, reservation, self.now_ms));
            let inputs = self.inputs.clone();
            while self.tasks.try_join_next().is_some() {}
            self.tasks.spawn(forward(self.upstream.clone(), incoming.exchange, move |event| {
                inputs.send(Input::Upstream(call, event));
            }));
        }
        Ok(())
    }

    fn out_of_money(&self, recorder: &Recorder) -> Ending {
        let mut models = recorder.trial.charges().map(|(_, charge)| &charge.model);
        let without_price = models.find(|model| !self.budget.has_price(model));
        without_price.map_or(Ending::OverBudget, |model| Ending::Failed(unpriced(model)))
    }
}

impl Responder for Live {
    fn now_ms(&self) -> u64 {
        self.now_ms
    }

    fn arrived_at(&mut self, instant: Instant) {
        self.now_ms = self.now_ms.max(instant.saturating_duration_since(self.began).as_millis() as u64);
    }

    fn request(&mut self, recorder: &mut Recorder, agent: usize, incoming: MessageRequest) -> Result<(), Ending> {
        let model = &incoming.request.view.model;
        if !self.budget.has_price(model) {
            self.stopped.get_or_insert_with(|| Ending::Failed(unpriced(model)));
        }
        if self.has_user && self.queue.is_empty() {
            recorder.trial.idle_ms += idle::wait_before(&incoming, agent, &recorder.trial, self.now_ms);
        }
        let estimate = Estimate::of(&incoming.request, &recorder.trial, agent);
        self.queue.push_back(Queued { agent, incoming, estimate });
        Ok(())
    }

    fn fixture(&mut self, recorder: &mut Recorder, tool: usize, _release: oneshot::Sender<()>) {
        recorder.fixture_answered(tool, self.now_ms);
    }

    fn upstream(&mut self, recorder: &mut Recorder, call: usize, event: UpstreamEvent) -> Result<(), Ending> {
        let Some(mut in_flight) = self.in_flight.remove(&call) else { return Ok(()) };
        match event {
            UpstreamEvent::Chunk(bytes) => {
                if in_flight.record_chunk(recorder, bytes, self.now_ms) {
                    return in_flight.end_stream(recorder, None, self.now_ms);
                }
                self.in_flight.insert(call, in_flight);
                Ok(())
            }
            UpstreamEvent::End(broken) => in_flight.end_stream(recorder, broken, self.now_ms),
            UpstreamEvent::Whole { status, headers, body } => in_flight.end_with_body(
                recorder,
                Response { status, headers, ..Response::default() },
                &body,
                self.now_ms,
            ),
            UpstreamEvent::Redirect => {
                let response = Response { status: 400, ..Response::default() };
                in_flight.end_with_body(recorder, response, b"redirected", self.now_ms)?;
                let why = "the upstream redirects, and the credential never follows: give --upstream the final address";
                Err(Ending::Failed(why.to_owned()))
            }
        }
    }

    fn other(&mut self, recorder: &mut Recorder, exchange: HttpExchange, counted: Option<ParsedRequest>) {
        let (method, path) = (&exchange.parts.method, exchange.parts.uri.path());
        if Endpoint::of(method, path) == Endpoint::Unknown {
            let why = format!("{method} {path} was refused, since it could cost money that the budget cannot count");
            exchange.response_sender.refuse(StatusCode::BAD_REQUEST, &why);
            return recorder.trial.flag(recorder.placeholders.conceal(&why));
        }
        let (inputs, request) = (self.inputs.clone(), counted.map(|request| request.view.fingerprint()));
        self.tasks.spawn(forward(self.upstream.clone(), exchange, move |event| {
            if let (Some(request), UpstreamEvent::Whole { body, .. }) = (request, event)
                && let Some(tokens) =
                    serde_json::from_slice(&body).ok().and_then(|body: Value| body["input_tokens"].as_u64())
            {
                inputs.send(Input::Counted(request, tokens));
            }
        }));
    }

    fn advance(&mut self, recorder: &mut Recorder) -> Result<Option<Written>, Ending> {
        for stream in self.in_flight.values_mut().filter(|stream| stream.is_thinking()) {
            stream.count_output(self.now_ms);
        }
        if !self.in_flight.is_empty() && self.budget.is_spent() {
            return Err(self.stopped.take().unwrap_or_else(|| self.out_of_money(recorder)));
        }
        self.send_queued(recorder)?;
        self.stopped.take_if(|_| self.in_flight.is_empty()).map_or(Ok(None), Err)
    }

    fn finish(&mut self, recorder: &mut Recorder) {
        self.tasks.abort_all();
        for queued in self.queue.drain(..) {
            let why = format!("the trial {}", recorder.trial.ending);
            queued.incoming.exchange.response_sender.refuse(StatusCode::BAD_REQUEST, &why);
        }
        while let Some((_, in_flight)) = self.in_flight.pop_first() {
            // The trial is saved whole in a moment, so a journal that cannot be written loses nothing.
            let _ = in_flight.end_stream(recorder, Some(Disconnect::Abandoned), self.now_ms);
        }
        let trial = &mut recorder.trial;
        let first =
            trial.calls.iter().find(|call| trial.agents[call.agent].role == Role::Lead && !call.charges.is_empty());
        trial.warm = first.map(|call| call.tokens().cache_read > 0);
        // The client's shutdown is not part of the task.
        let last_result = trial.results.iter().flatten().map(|result| result.at.ms);
        let last = trial.calls.iter().filter_map(|call| call.ended).map(|end| end.ms).chain(last_result).max();
        trial.duration_ms = last.filter(|_| trial.is_complete()).or(trial.duration_ms);
        if self.held_back {
            trial.duration_ms = None;
            trial.flag(HELD_BACK.to_owned());
        }
    }
}

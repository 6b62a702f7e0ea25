//! The real API behind the real client, under a budget, with every call recorded.

mod budget;
mod estimate;
mod forward;
mod idle;
mod upstream;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::api::{Assembler, Charges, ParsedRequest, Progress, Usage};
use crate::gateway::{
    Endpoint, HttpExchange, Input, Inputs, MessageRequest, Recorder, Responder, UpstreamEvent, Written,
};
use crate::trial::{Call, Count, Disconnect, Ending, Response, Role};
use budget::{Admission, Reservation};
pub use budget::{Budget, DEFAULT_BUDGET, unpriced};
use estimate::Estimate;
use forward::forward;
pub use upstream::{ANTHROPIC, Probe, Upstream};

/// How much of a body that is not JSON is stored, in characters.
const PAGE_EXCERPT: usize = 500;
/// How often the budget is looked at while nothing arrives. Other trials spend it too, and so does silent thinking.
const BUDGET_CHECK: Duration = Duration::from_millis(100);
const HELD_BACK: &str = "the budget held calls back, so the time is not known: a higher --budget lets them overlap";

/// A request that has not been sent yet.
struct Queued {
    agent: usize,
    incoming: MessageRequest,
    estimate: Estimate,
}

struct InFlight {
    assembler: Assembler,
    reservation: Reservation,
    /// The time that the response has spent in thinking blocks, as of `counted_ms`.
    thought: Duration,
    counted_ms: u64,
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
    /// Dropping them hangs up on the upstream.
    tasks: JoinSet<()>,
    /// Why no more calls go out. The trial ends once those in flight have.
    stopped: Option<Ending>,
    /// A person may be driving the client, so gaps before prompts are theirs.
    has_user: bool,
}

impl InFlight {
    fn count_output(&mut self, now_ms: u64) {
        if self.assembler.is_thinking() {
            self.thought += Duration::from_millis(now_ms - self.counted_ms);
        }
        self.counted_ms = now_ms;
        let (size, bytes) = self.assembler.streamed();
        self.reservation.output_so_far(self.reservation.estimate().output(size, bytes, self.thought));
    }
}

/// What `message` says that it is billed for, and how far that can be trusted.
fn bill(message: &Value, call: &Call, is_final: bool) -> (Charges, Count) {
    let model = message["model"].as_str().unwrap_or(&call.model);
    let content = call.response.iter().flat_map(|response| &response.content).map(|said| &said.block);
    match Usage::deserialize(&message["usage"]).ok().filter(Usage::has_input) {
        Some(usage) if is_final && usage.is_complete() => (usage.billed(model, message, content), Count::Measured),
        Some(usage) => (usage.charges(model), Count::AtLeast),
        None => (Charges::new(), Count::Unknown),
    }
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
                Admission::Granted(reservation) => reservation,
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
            let assembler = Assembler::default();
            self.in_flight
                .insert(call, InFlight { assembler, reservation, thought: Duration::ZERO, counted_ms: self.now_ms });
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

    fn close(
        &self,
        recorder: &mut Recorder,
        call: usize,
        reservation: Reservation,
        response: Response,
        is_final: bool,
    ) -> Result<(), Ending> {
        let (charges, count) = match response.status {
            300.. => (Charges::new(), Count::Measured),
            _ => bill(&response.message, &recorder.trial.calls[call], is_final),
        };
        reservation.settle(&charges, count == Count::Measured);
        recorder.close(call, response, (charges, count), self.now_ms)
    }

    fn note(&self, recorder: &mut Recorder, call: usize, progress: Vec<Progress>) {
        for step in progress {
            match step {
                Progress::Begun => recorder.trial.calls[call].begun_ms = Some(self.now_ms),
                Progress::Block(block) => drop(recorder.add_block(call, block, false, self.now_ms)),
                Progress::Ended => {}
            }
        }
    }

    fn take_chunk(&mut self, recorder: &mut Recorder, call: usize, bytes: bytes::Bytes) -> Result<(), Ending> {
        let Some(stream) = self.in_flight.get_mut(&call) else { return Ok(()) };
        stream.count_output(self.now_ms);
        let progress = stream.assembler.push(bytes);
        if progress.contains(&Progress::Begun)
            && let Some(charge) = bill(&stream.assembler.message(), &recorder.trial.calls[call], false).0.first()
        {
            stream.reservation.input_counted(charge);
        }
        stream.count_output(self.now_ms);
        let has_ended = progress.contains(&Progress::Ended);
        self.note(recorder, call, progress);
        if has_ended { self.end_stream(recorder, call, None) } else { Ok(()) }
    }

    fn end_stream(&mut self, recorder: &mut Recorder, call: usize, broken: Option<Disconnect>) -> Result<(), Ending> {
        let Some(InFlight { assembler, reservation, .. }) = self.in_flight.remove(&call) else { return Ok(()) };
        let (progress, assembled) = assembler.finish();
        self.note(recorder, call, progress);
        for block in assembled.unfinished {
            recorder.add_block(call, block, true, self.now_ms);
        }
        let (message, error, cut) = (assembled.message, assembled.error, !assembled.stopped);
        let response =
            Response { status: 200, message, error, cut, broken: broken.filter(|_| cut), ..Response::default() };
        self.close(recorder, call, reservation, response, assembled.counted)
    }

    fn take_whole(
        &mut self,
        recorder: &mut Recorder,
        call: usize,
        mut response: Response,
        body: &[u8],
    ) -> Result<(), Ending> {
        let Some(InFlight { mut reservation, .. }) = self.in_flight.remove(&call) else { return Ok(()) };
        recorder.trial.calls[call].begun_ms = Some(self.now_ms);
        let excerpt = |_| String::from_utf8_lossy(body).chars().take(PAGE_EXCERPT).collect::<String>().into();
        response.message = serde_json::from_slice(body).unwrap_or_else(excerpt);
        let content = response.message.as_object_mut().and_then(|message| message.shift_remove("content"));
        for block in content.iter().filter_map(Value::as_array).flatten() {
            recorder.add_block(call, block.clone(), false, self.now_ms);
        }
        if let Some(charge) = bill(&response.message, &recorder.trial.calls[call], true).0.first() {
            reservation.input_counted(charge);
        }
        let text = content.map(|content| content.to_string()).unwrap_or_default();
        let output = reservation.estimate().output(crate::api::Size::of(&text), text.len() as u64, Duration::ZERO);
        reservation.output_so_far(output);
        self.close(recorder, call, reservation, response, true)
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
        match event {
            UpstreamEvent::Chunk(bytes) => self.take_chunk(recorder, call, bytes),
            UpstreamEvent::End(broken) => self.end_stream(recorder, call, broken),
            UpstreamEvent::Whole { status, headers, body } => {
                self.take_whole(recorder, call, Response { status, headers, ..Response::default() }, &body)
            }
            UpstreamEvent::Redirect => {
                self.take_whole(recorder, call, Response { status: 400, ..Response::default() }, b"redirected")?;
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
        for stream in self.in_flight.values_mut().filter(|stream| stream.assembler.is_thinking()) {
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
        while let Some(&call) = self.in_flight.keys().next() {
            // The trial is saved whole in a moment, so a journal that cannot be written loses nothing.
            let _ = self.end_stream(recorder, call, Some(Disconnect::Abandoned));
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

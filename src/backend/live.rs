//! The real API behind the real client, under a budget, with every call recorded.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use axum::http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::budget::unpriced;
use super::forward::{Flow, forward};
use super::{Arrival, Backend, Budget, Exchange, Input, Inputs, Outlet, Recorder, Step, Upstream, Written};
use crate::trial::{Break, Count, Ending, Response, Role};
use crate::wire::{Assembler, Charges, Parsed, Progress, Usage};

/// Endpoints that cost money but whose usage the gateway cannot read.
const UNMETERED: [&str; 4] = ["/batches", "/complete", "/completions", "/responses"];
/// How much of a body that is not JSON is stored, in characters.
const PAGE_EXCERPT: usize = 500;

pub struct Live {
    upstream: Arc<Upstream>,
    budget: Arc<Budget>,
    inputs: Inputs,
    began: Instant,
    /// The calls in flight. Dropping the tasks hangs up on the upstream.
    streams: BTreeMap<usize, Assembler>,
    tasks: JoinSet<()>,
    /// Why no more calls go out, with the requests that wait. The trial ends once those in flight are in.
    stopped: Option<(Ending, Vec<Outlet>)>,
}

impl Live {
    pub fn new(upstream: Arc<Upstream>, budget: Arc<Budget>, inputs: Inputs) -> Self {
        Self {
            upstream,
            budget,
            inputs,
            began: Instant::now(),
            streams: BTreeMap::new(),
            tasks: JoinSet::new(),
            stopped: None,
        }
    }

    fn close(&self, recorder: &mut Recorder, call: usize, response: Response, is_final: bool) -> Step {
        let usage = Usage::deserialize(&response.message["usage"]).ok().filter(Usage::has_input);
        let model = response.message["model"].as_str().unwrap_or(&recorder.trial.calls[call].model);
        let bill = match usage {
            _ if response.status >= 300 => (Charges::new(), Count::Measured),
            Some(usage) if is_final && usage.is_complete() => (usage.charges(model), Count::Measured),
            Some(usage) => (usage.charges(model), Count::AtLeast),
            None => (Charges::new(), Count::Unknown),
        };
        let closed = recorder.close(call, response, bill, self.now_ms());
        self.budget.count_call(&recorder.trial, call);
        closed
    }

    fn note(&self, recorder: &mut Recorder, call: usize, progress: Vec<Progress>) {
        for step in progress {
            match step {
                Progress::Begun => recorder.trial.calls[call].begun_ms = Some(self.now_ms()),
                Progress::Block(block) => drop(recorder.said(call, block, false, self.now_ms())),
                Progress::Ended => {}
            }
        }
    }

    fn end_stream(&mut self, recorder: &mut Recorder, call: usize, broken: Option<Break>) -> Step {
        let Some(stream) = self.streams.remove(&call) else { return Ok(()) };
        let (progress, assembled) = stream.finish();
        self.note(recorder, call, progress);
        for block in assembled.unfinished {
            recorder.said(call, block, true, self.now_ms());
        }
        let (message, error, cut) = (assembled.message, assembled.error, !assembled.stopped);
        let response =
            Response { status: 200, message, error, cut, broken: broken.filter(|_| cut), ..Response::default() };
        self.close(recorder, call, response, assembled.counted)
    }

    fn whole(&mut self, recorder: &mut Recorder, call: usize, mut response: Response, body: &[u8]) -> Step {
        self.streams.remove(&call);
        recorder.trial.calls[call].begun_ms = Some(self.now_ms());
        let excerpt = |_| String::from_utf8_lossy(body).chars().take(PAGE_EXCERPT).collect::<String>().into();
        response.message = serde_json::from_slice(body).unwrap_or_else(excerpt);
        let content = response.message.as_object_mut().and_then(|message| message.shift_remove("content"));
        for block in content.iter().filter_map(Value::as_array).flatten() {
            recorder.said(call, block.clone(), false, self.now_ms());
        }
        self.close(recorder, call, response, true)
    }
}

impl Backend for Live {
    fn now_ms(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }

    fn request(&mut self, recorder: &mut Recorder, agent: usize, arrival: Arrival) -> Step {
        let model = &arrival.request.view.model;
        let billed = || recorder.trial.calls.iter().flat_map(|call| &call.charges).map(|charge| &charge.model);
        if self.stopped.is_some() || self.budget.is_reached() || !self.budget.has_price(model) {
            let without_price = billed().chain([model]).find(|model| !self.budget.has_price(model));
            let ending = without_price.map_or(Ending::OverBudget, |model| Ending::Failed(unpriced(model)));
            self.stopped.get_or_insert((ending, Vec::new())).1.push(arrival.exchange.outlet);
            return Ok(());
        }
        let call = recorder.open(agent, &arrival.request, self.now_ms())?;
        self.streams.insert(call, Assembler::default());
        let inputs = self.inputs.clone();
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(forward(self.upstream.clone(), arrival.exchange, move |flow| {
            drop(inputs.send(Input::Upstream(call, flow)))
        }));
        Ok(())
    }

    fn fixture(&mut self, recorder: &mut Recorder, tool: usize, _release: oneshot::Sender<()>) {
        recorder.fixture_answered(tool, self.now_ms());
    }

    fn upstream(&mut self, recorder: &mut Recorder, call: usize, flow: Flow) -> Step {
        match flow {
            Flow::Chunk(bytes) => {
                let progress = self.streams.get_mut(&call).map(|stream| stream.push(bytes)).unwrap_or_default();
                let ended = progress.contains(&Progress::Ended);
                self.note(recorder, call, progress);
                if ended { self.end_stream(recorder, call, None) } else { Ok(()) }
            }
            Flow::End(broken) => self.end_stream(recorder, call, broken),
            Flow::Whole { status, headers, body } => {
                self.whole(recorder, call, Response { status, headers, ..Response::default() }, &body)
            }
            Flow::Redirect => {
                self.whole(recorder, call, Response { status: 400, ..Response::default() }, b"redirected")?;
                Err(Ending::Failed(
                    "the upstream redirects, and the credential never follows: give --upstream the final address"
                        .to_owned(),
                ))
            }
        }
    }

    fn other(&mut self, _recorder: &mut Recorder, exchange: Exchange, counted: Option<Parsed>) {
        let path = exchange.parts.uri.path().trim_end_matches('/');
        if exchange.parts.method == Method::POST && UNMETERED.iter().any(|end| path.ends_with(end)) {
            let why = format!("{path} costs money that the budget cannot count");
            return exchange.outlet.refuse(StatusCode::BAD_REQUEST, &why);
        }
        let (inputs, request) = (self.inputs.clone(), counted.map(|request| request.view.fingerprint()));
        self.tasks.spawn(forward(self.upstream.clone(), exchange, move |flow| {
            if let (Some(request), Flow::Whole { body, .. }) = (request, flow)
                && let Some(tokens) =
                    serde_json::from_slice(&body).ok().and_then(|body: Value| body["input_tokens"].as_u64())
            {
                let _ = inputs.send(Input::Counted(request, tokens));
            }
        }));
    }

    fn advance(&mut self, _recorder: &mut Recorder) -> Result<Option<Written>, Ending> {
        let Some((ending, waiting)) = self.stopped.take_if(|_| self.streams.is_empty()) else { return Ok(None) };
        waiting.into_iter().for_each(|outlet| outlet.refuse(StatusCode::BAD_REQUEST, &format!("the trial {ending}")));
        Err(ending)
    }

    fn finish(&mut self, recorder: &mut Recorder) {
        self.tasks.abort_all();
        for call in self.streams.keys().copied().collect::<Vec<_>>() {
            // The trial is saved whole in a moment, so a journal that cannot be written loses nothing.
            let _ = self.end_stream(recorder, call, Some(Break::Abandoned));
        }
        let trial = &mut recorder.trial;
        let first =
            trial.calls.iter().find(|call| trial.agents[call.agent].role == Role::Lead && !call.charges.is_empty());
        trial.warm = first.map(|call| call.tokens().cache_read > 0);
        // The client's shutdown is not part of the task.
        let last_result = trial.results.iter().flatten().map(|result| result.at.ms);
        let last = trial.calls.iter().filter_map(|call| call.ended).map(|end| end.ms).chain(last_result).max();
        trial.duration_ms = last.filter(|_| trial.is_complete()).or(trial.duration_ms);
    }
}

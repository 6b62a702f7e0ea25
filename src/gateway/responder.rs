//! What a backend must do to answer as the model.

use std::time::Instant;

use axum::http::StatusCode;
use tokio::sync::oneshot;

use super::input::UpstreamEvent;
use super::recorder::Recorder;
use super::recorder::TrialEvent;
use super::request::{HttpExchange, MessageRequest, RequestClass};
use super::response::Written;
use crate::api::ParsedRequest;
use crate::claude::HeldPrompt;
use crate::pricing::Prices;
use crate::tokens::{Meter, Prefix};
use crate::trial::Ending;

/// What answers as the model.
pub trait Responder: Send {
    fn now_ms(&self) -> u64;

    /// The input that is about to be handled arrived at `instant`.
    fn arrived_at(&mut self, _instant: Instant) {}

    fn request(&mut self, recorder: &mut Recorder, agent: usize, incoming: MessageRequest) -> Result<(), Ending>;

    fn fixture(&mut self, recorder: &mut Recorder, tool: usize, release: oneshot::Sender<()>);

    fn event(&mut self, _recorder: &mut Recorder, _event: TrialEvent) -> Result<(), Ending> {
        Ok(())
    }

    /// The class under which a request is recorded.
    fn class_of(&self, class: RequestClass) -> RequestClass {
        class
    }

    fn prompt(&mut self, _prompt: HeldPrompt) {}

    fn upstream(&mut self, _recorder: &mut Recorder, _call: usize, _flow: UpstreamEvent) -> Result<(), Ending> {
        Ok(())
    }

    fn other(&mut self, _recorder: &mut Recorder, exchange: HttpExchange, counted: Option<ParsedRequest>) {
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
pub fn answer_offline(exchange: HttpExchange, counted: Option<&ParsedRequest>, recorded: &[(u64, u64)]) {
    let Some(view) = counted.map(|request| &request.view) else {
        return exchange
            .response_sender
            .refuse(StatusCode::NOT_FOUND, &format!("{} needs a live upstream", exchange.parts.uri.path()));
    };
    let estimate = || Prefix::of(Meter::new(&view.model, Prices::built_in()), 0, &view.blocks).tokens();
    let tokens = recorded
        .iter()
        .find(|(request, _)| *request == view.fingerprint())
        .map_or_else(estimate, |(_, tokens)| *tokens);
    exchange.response_sender.json(StatusCode::OK, &serde_json::json!({"input_tokens": tokens}));
}

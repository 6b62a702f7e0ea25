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

/// A backend: it answers the client's requests as the model. The session calls [`Self::advance`] after each input.
pub trait Responder: Send {
    fn now_ms(&self) -> u64;

    /// The input that is about to be handled arrived at `instant`.
    fn arrived_at(&mut self, _instant: Instant) {}

    /// `agent` has sent a Messages request.
    fn request(&mut self, recorder: &mut Recorder, agent: usize, incoming: MessageRequest) -> Result<(), Ending>;

    /// The client has called a fixture tool, which returns when `release` is dropped.
    fn fixture(&mut self, recorder: &mut Recorder, tool: usize, release: oneshot::Sender<()>);

    fn event(&mut self, _recorder: &mut Recorder, _event: TrialEvent) -> Result<(), Ending> {
        Ok(())
    }

    /// The class under which a request is recorded.
    fn class_of(&self, class: RequestClass) -> RequestClass {
        class
    }

    /// A lead is about to process a prompt or a notification, and waits until that is dropped.
    fn prompt(&mut self, _prompt: HeldPrompt) {}

    fn upstream(&mut self, _recorder: &mut Recorder, _call: usize, _flow: UpstreamEvent) -> Result<(), Ending> {
        Ok(())
    }

    /// A request to another endpoint. For `count_tokens`, `counted` is the request to count.
    fn other(&mut self, _recorder: &mut Recorder, exchange: HttpExchange, counted: Option<ParsedRequest>) {
        answer_offline(exchange, counted.as_ref(), &[]);
    }

    /// The user waits this long before the next prompt.
    fn pause(&mut self, _ms: u64) {}

    /// Releases whatever has become due. If it returns a pending write, the session awaits that and calls it again.
    fn advance(&mut self, recorder: &mut Recorder) -> Result<Option<Written>, Ending>;

    /// Called when the client has been silent for a while. Returns an ending if the backend is waiting for something
    /// that should have been immediate.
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

//! Everything that can happen to a trial, as one stream for its session.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::mpsc;

use super::request::{HttpExchange, MessageRequest};
use crate::api::ParsedRequest;
use crate::claude::{ClientEvent, ClientEvents};
use crate::trial::{Disconnect, Ending};

/// The sending end of a session's inputs. It timestamps each one on arrival, so that a busy session cannot lengthen a
/// measured time.
#[derive(Clone, Debug)]
pub struct Inputs(mpsc::UnboundedSender<(Instant, Input)>);

pub type Received = mpsc::UnboundedReceiver<(Instant, Input)>;

impl Inputs {
    pub fn channel() -> (Self, Received) {
        let (inputs, received) = mpsc::unbounded_channel();
        (Self(inputs), received)
    }

    /// Where the code that drives a client reports what it does.
    pub fn of_client(&self) -> ClientEvents {
        let inputs = self.clone();
        Arc::new(move |event| inputs.send(Input::Client(event)))
    }

    /// An input for a session that has ended is dropped.
    pub fn send(&self, input: Input) {
        let _ = self.0.send((Instant::now(), input));
    }
}

#[derive(Debug)]
pub enum Input {
    Message(Box<MessageRequest>),
    /// A request to another endpoint, and for `count_tokens` what it asks about.
    Other(Box<(HttpExchange, Option<ParsedRequest>)>),
    Client(ClientEvent),
    /// What the upstream has sent for a call.
    Upstream(usize, UpstreamEvent),
    /// What the upstream has counted for the request with this fingerprint.
    Counted(u64, u64),
    /// Real time has passed.
    Tick,
    /// The client has exited. It holds the ending if that was a failure.
    Over(Option<Ending>),
}

/// What the upstream has sent. The session gets it before the client does, so that it is recorded before the client's
/// reaction.
#[derive(Debug)]
pub enum UpstreamEvent {
    Chunk(Bytes),
    /// The stream is over.
    End(Option<Disconnect>),
    /// A response that is not a stream.
    Whole {
        status: u16,
        headers: BTreeMap<String, String>,
        body: Bytes,
    },
    /// The upstream points elsewhere. The client is not told, since it would follow around the gateway.
    Redirect,
}

//! Sending a response to a waiting client, and playing back a stored one.

use std::io;

use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use bytes::Bytes;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::api::{Placeholders, emit, rewrite_strings};
use crate::trial::{Disconnect, Response};

/// Resolves when a chunk of a response has been written. Each connection has its own task, so a later chunk on another
/// connection could otherwise overtake it.
pub type Written = oneshot::Receiver<()>;

/// The beginning of a response. An error in the body breaks the connection.
#[derive(Debug)]
pub struct ResponseHead {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: mpsc::UnboundedReceiver<io::Result<Bytes>>,
}

/// Dropping it ends the response. A client that has gone is no error: it is not sent anything more.
#[derive(Debug)]
pub struct ResponseSender {
    head: Option<(oneshot::Sender<ResponseHead>, mpsc::UnboundedReceiver<io::Result<Bytes>>)>,
    body: mpsc::UnboundedSender<io::Result<Bytes>>,
}

impl ResponseSender {
    pub fn new() -> (Self, oneshot::Receiver<ResponseHead>) {
        let (head, awaited) = oneshot::channel();
        let (body, chunks) = mpsc::unbounded_channel();
        (Self { head: Some((head, chunks)), body }, awaited)
    }

    pub fn begin(&mut self, status: StatusCode, headers: HeaderMap) {
        if let Some((head, body)) = self.head.take() {
            let _ = head.send(ResponseHead { status, headers, body });
        }
    }

    pub fn send(&self, bytes: impl Into<Bytes>) {
        let _ = self.body.send(Ok(bytes.into()));
    }

    /// Sends `text`. The result resolves once it has been written to the socket.
    fn send_with_receipt(&self, text: String) -> Written {
        // The server drops a piece once it has written it.
        struct Piece(String, #[expect(dead_code, reason = "it is there to be dropped")] oneshot::Sender<()>);
        impl AsRef<[u8]> for Piece {
            fn as_ref(&self) -> &[u8] {
                self.0.as_bytes()
            }
        }
        let (receipt, written) = oneshot::channel();
        self.send(Bytes::from_owner(Piece(text, receipt)));
        written
    }

    pub fn reset(self) {
        let _ = self.body.send(Err(io::ErrorKind::ConnectionReset.into()));
    }

    pub fn is_abandoned(&self) -> bool {
        self.head.as_ref().map_or_else(|| self.body.is_closed(), |(head, _)| head.is_closed())
    }

    /// Waits until the client hangs up.
    pub async fn abandoned(&mut self) {
        match &mut self.head {
            Some((head, _)) => head.closed().await,
            None => self.body.closed().await,
        }
    }

    pub fn json(mut self, status: StatusCode, body: &Value) {
        self.begin(status, content_type("application/json"));
        self.send(body.to_string());
    }

    /// Answers with an error of agentfare's own, which clients do not retry.
    pub fn refuse(self, status: StatusCode, message: &str) {
        let kind = match status {
            StatusCode::UNAUTHORIZED => "authentication_error",
            StatusCode::NOT_FOUND => "not_found_error",
            StatusCode::PAYLOAD_TOO_LARGE => "request_too_large",
            _ => "invalid_request_error",
        };
        self.json(status, &emit::error_body(kind, &format!("agentfare: {message}")));
    }
}

fn content_type(kind: &'static str) -> HeaderMap {
    HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static(kind))])
}

/// Sends a response piece by piece, or in one body at its end if the client did not ask for a stream.
#[derive(Debug)]
pub struct Playback {
    response_sender: ResponseSender,
    pub response: Response,
    pub streams: bool,
    begun: bool,
}

impl Playback {
    pub fn new(response_sender: ResponseSender, response: Response, stream: bool) -> Self {
        Self { response_sender, streams: stream && response.status == 200, response, begun: false }
    }

    fn begin(&mut self, kind: &'static str) {
        let mut headers = content_type(kind);
        let stored = |(name, value): (&String, &String)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
        };
        headers.extend(self.response.headers.iter().filter_map(stored));
        self.response_sender
            .begin(StatusCode::from_u16(self.response.status).unwrap_or(StatusCode::BAD_GATEWAY), headers);
    }

    fn event(&mut self, event: String) -> Written {
        if !std::mem::replace(&mut self.begun, true) {
            self.begin("text/event-stream");
            if self.response.message.is_object() {
                self.response_sender.send(emit::start(&self.response.message));
            }
        }
        self.response_sender.send_with_receipt(event)
    }

    fn revealed(&self, index: usize, placeholders: &Placeholders) -> Value {
        let mut block = self.response.content[index].block.clone();
        rewrite_strings(&mut block, &|text| placeholders.reveal(text));
        block
    }

    pub fn block(&mut self, index: usize, placeholders: &Placeholders) {
        if self.streams {
            self.event(emit::block(
                index,
                &self.revealed(index, placeholders),
                !self.response.content[index].unfinished,
            ));
        }
    }

    /// Sends the final usage. The client does not acknowledge it, so the caller must await the write before it sends
    /// anything else.
    pub fn usage(&mut self) -> Option<Written> {
        let is_sent = self.streams && (!self.response.cut || self.response.message["stop_reason"].is_string());
        is_sent.then(|| self.event(emit::delta(&self.response.message)))
    }

    /// Ends the response. If the recorded client hung up, the connection is returned, to be kept open until this one
    /// does.
    pub fn end(mut self, placeholders: &Placeholders) -> Option<ResponseSender> {
        if self.response.broken == Some(Disconnect::Abandoned) {
            return Some(self.response_sender);
        }
        if self.streams {
            let error = self.response.error.as_ref().map(emit::error_event);
            self.event(error.unwrap_or_else(|| if self.response.cut { String::new() } else { emit::stop() }));
        } else {
            self.begin("application/json");
            let content = (0..self.response.content.len()).map(|index| self.revealed(index, placeholders));
            self.response_sender.send(match &self.response.message {
                Value::String(page) => page.clone(),
                message if self.response.status == 200 => emit::whole(message, content),
                error => error.to_string(),
            });
        }
        if self.response.broken == Some(Disconnect::Reset) {
            self.response_sender.reset();
        }
        None
    }

    /// Sends everything at once.
    pub fn all(mut self, placeholders: &Placeholders) {
        for index in 0..self.response.content.len() {
            self.block(index, placeholders);
        }
        self.usage();
        self.end(placeholders);
    }
}

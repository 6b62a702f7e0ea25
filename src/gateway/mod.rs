//! The loopback server that a client takes for the API, and the session that records a trial from what it sees.

mod agents;
mod endpoint;
mod input;
mod recorder;
mod request;
mod responder;
mod response;
mod server;
mod session;

pub use endpoint::Endpoint;
pub use input::{Input, Inputs, Received, UpstreamEvent};
pub use recorder::{Recorder, TrialEvent};
pub use request::{HttpExchange, MessageRequest, RequestClass};
pub use responder::{Responder, answer_offline};
pub use response::{Playback, ResponseSender, Written};
pub use server::{Gateway, GatewayConfig, stand_in};
pub use session::Session;

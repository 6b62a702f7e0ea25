//! The real API behind the real client, under a budget, with every call recorded.
//!
//! A request waits in [`Live`]'s queue until the [`Budget`] has room for its [`estimate`]. It is then sent by
//! [`forward`], and [`in_flight`] records the response and counts its cost as it arrives.

mod budget;
mod estimate;
mod forward;
mod idle;
mod in_flight;
mod responder;
mod upstream;

pub use budget::{Budget, DEFAULT_BUDGET, unpriced};
pub use responder::Live;
pub use upstream::{ANTHROPIC, Probe, Upstream};

//! Replays a recorded trial to the real client, in the recorded order and without the recorded delays.
//!
//! **What is released next is decided in `scheduler.rs`**, by [`Replay::release_due`]. It takes events from the front
//! of a queue: one that the replay controls, such as a block of a response, is sent, and one that the client controls,
//! such as a request, is waited for. The queues are computed before the client starts, by [`order::recorded_order`],
//! whose module explains the rules.
//!
//! | file             | job                                                             |
//! | ---------------- | --------------------------------------------------------------- |
//! | `order/`         | turns a recording into queues of events                         |
//! | `scheduler.rs`   | releases or awaits the event at the front of each queue         |
//! | `responder.rs`   | takes the client's requests and lines from the gateway          |
//! | `matcher.rs`     | finds the recorded agent and call for a request                 |
//! | `mismatch.rs`    | detects and describes a departure from the recording            |
//! | `prompt_gate.rs` | holds a lead between turns                                      |
//! | `remeter.rs`     | estimates the tokens of a request that has changed              |
//! | `serve.rs`       | answers single requests in any order, for the `serve` command   |

mod matcher;
mod mismatch;
mod order;
mod prompt_gate;
mod remeter;
mod responder;
mod scheduler;
mod serve;

pub use scheduler::Replay;
pub use serve::RecordedResponses;

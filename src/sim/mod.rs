//! The CLI's agent loop in virtual time. The script, the meter, the cache and the latency are those of `mock`.

mod agents;
mod compose;
mod kit;
mod memo;
mod profile;
mod scope;
mod simulator;
mod tools;
mod toolset;
mod word;

pub use agents::Detail;
pub use profile::{Frame, Lifetimes, ModelProfile, Profile, Shape};
pub use scope::{PROFILED_TOOLS, Unmodelled, Unsupported};
pub use simulator::Simulator;

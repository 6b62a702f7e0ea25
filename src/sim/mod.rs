//! The CLI's agent loop in virtual time. The script, the meter, the cache and the latency are those of `mock`.

mod agents;
mod compose;
mod profile;
mod scope;
mod tools;

pub use agents::{Detail, simulate};
pub use profile::{Frame, Lifetimes, ModelProfile, Profile, Shape};
pub use scope::{PROFILED_TOOLS, Unmodelled, ensure_modelled};

//! The CLI's agent loop in virtual time. The script, the meter, the cache and the latency are those of `mock`.

mod agents;
mod compose;
mod memo;
mod probes;
mod profile;
mod report;
mod scope;
mod setup;
mod simulator;
mod tools;
mod toolset;

pub use agents::Detail;
pub use probes::measure_profile;
pub use profile::Profile;
pub use scope::{PROFILED_TOOLS, Unmodelled, Unsupported};
pub use simulator::Simulator;

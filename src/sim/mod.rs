//! Models the CLI's agent loop in virtual time. It shares the scripted model, with its token counts, cache and latency,
//! with `mock`.

#[allow(missing_docs)]
pub(crate) mod agents;
mod assumptions;
mod blocks;
mod compose;
mod memo;
#[allow(missing_docs)]
pub(crate) mod probes;
mod profile;
mod report;
mod scope;
mod setup;
#[allow(missing_docs)]
pub(crate) mod simulator;
mod tools;
mod toolset;

pub(crate) use agents::Detail;
pub(crate) use assumptions::test_assumptions;
pub(crate) use probes::measure_profile;
pub use profile::Profile;
pub(crate) use scope::Unmodelled;
pub(crate) use simulator::Simulator;

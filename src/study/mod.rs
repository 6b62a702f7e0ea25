//! What takes several runs: `check`, `compare`, `sweep` and client profiles.

mod profile;

pub use profile::measure_profile;

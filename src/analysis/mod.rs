//! What trials add up to. Everything here reads only [`crate::trial::Trial`], so it works on every source.

mod metrics;

pub use metrics::Metrics;

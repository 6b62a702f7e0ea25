//! What trials add up to. Everything here reads only [`crate::trial::Trial`], so it works on every source.

mod metrics;
mod row;
mod spending;

pub use metrics::Metrics;
pub use row::{Row, Scored};
pub use spending::{Part, Spending, Split};

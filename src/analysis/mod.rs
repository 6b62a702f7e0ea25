//! What trials add up to. Everything here reads only [`crate::trial::Trial`], so it works on every source.

#[allow(missing_docs)]
pub(crate) mod breakdown;
mod cache_misses;
#[allow(missing_docs)]
pub(crate) mod causes;
mod changes;
mod digest;
mod expect;
mod expect_agent;
mod groups;
mod layout;
mod metrics;
mod row;
mod spawn_tree;
mod spending;
mod stats;
#[allow(missing_docs)]
pub(crate) mod timing;
mod verdict;

pub(crate) use breakdown::{Breakdown, Parts};
pub(crate) use cache_misses::{CacheMisses, MissCause, Misses};
pub(crate) use causes::{Cause, causes};
pub(crate) use changes::{Change, Difference, changes};
pub(crate) use digest::Digest;
pub(crate) use expect::{evaluate, evaluate_ratios, reevaluate};
pub(crate) use groups::Groups;
pub use metrics::Metrics;
pub(crate) use row::{MeasuredTrial, Row, RowSummary};
pub(crate) use spawn_tree::SpawnNode;
pub(crate) use spending::{Share, Spending};
pub(crate) use stats::{Interval, MAX_SUGGESTED_TRIALS, Sample};
pub(crate) use timing::{CriticalPath, answer_ms, answering_result, first_result_ms, is_timed};
pub(crate) use verdict::{Measure, Standing, Unranked, Verdict};

//! What trials add up to. Everything here reads only [`crate::trial::Trial`], so it works on every source.

mod breakdown;
mod causes;
mod changes;
mod digest;
mod expect;
mod expect_agent;
mod layout;
mod metrics;
mod row;
mod spending;
mod stats;
mod timing;
mod verdict;

pub use breakdown::{Breakdown, Parts};
pub use causes::{ByCause, Cause, causes};
pub use changes::{Change, Difference, changes};
pub use digest::{AgentDigest, Digest};
pub use expect::{judge, judge_again, judge_ratios};
pub use metrics::Metrics;
pub use row::{MeasuredTrial, Row};
pub use spending::{Share, Spending, Split};
pub use stats::{Interval, MOST_TRIALS, Sample};
pub use timing::{CriticalPath, answer_ms, answering_result, first_result_ms, is_timed};
pub use verdict::{Measure, Standing, Unranked, Verdict};

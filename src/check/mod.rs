//! Finding what has changed between two runs, or since a scenario's baseline.

mod baseline;
mod compare;
mod run;

pub use compare::{Comparison, compare};
pub use run::{CheckedScenario, CheckedVariant, Problem, check, find_scenarios};

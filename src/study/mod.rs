//! What takes several runs: `check`, `compare`, `sweep` and client profiles.

mod axis;
mod baseline;
mod boundary;
mod check;
mod compare;
mod point;
mod profile;
mod sightings;
mod sweep;

pub use axis::Axis;
pub use boundary::{Shift, Stretch, Sweep, break_even, stretches};
pub use check::{Checked, CheckedVariant, Problem, check, find_scenarios};
pub use compare::{Comparison, compare};
pub use point::{Cell, Point};
pub use profile::measure_profile;
pub use sweep::Grid;

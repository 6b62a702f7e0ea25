//! Running a scenario at every point of a grid, and finding where the winner changes.

mod axis;
mod boundary;
mod grid;
mod point;

pub use axis::Axis;
pub use boundary::{Stretch, Sweep, break_even, stretches};
pub use grid::Grid;
pub use point::{Cell, Point};

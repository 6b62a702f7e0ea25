//! Running a scenario at every point of a grid, and finding where the winner changes.

mod axis;
mod boundary;
mod grid;
mod point;

pub use axis::Axis;
pub use boundary::{Sweep, WinnerRange, break_even, winner_ranges};
pub use grid::Grid;
pub use point::Point;

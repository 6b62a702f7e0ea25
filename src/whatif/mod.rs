//! What real conversations would have cost under another strategy.
//!
//! `extract` reduces a trial to segments of sizes and times, `cases` changes them, and `rerun` runs them on `sim`.
//! A change of the cache's lifetime needs no rerun: `lifetime` prices the real calls again.

mod advice;
mod calls;
mod cases;
mod change;
mod conversation;
mod difference;
mod extract;
mod figures;
mod lifetime;
mod outcome;
mod overheads;
mod ranges;
mod reading;
mod rereads;
mod rerun;
mod scenario_file;
mod segment;
mod settings;
mod sizes;

pub use advice::{Advice, Scope};
pub use change::{Basis, Change};
pub use difference::{CostVerdict, Estimate};
pub use outcome::{VariantRow, WhatIf};
pub use scenario_file::scenario_file;

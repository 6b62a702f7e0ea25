//! The dated price table and exact money.

mod cost;
mod model;
mod table;

pub use cost::{Bound, Cost, dollars};
pub use model::{canonical_model, is_regional, model_version};
pub use table::{Prices, Rates, billing_day};

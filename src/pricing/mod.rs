//! The dated price table and exact money.

mod cost;
mod model;
mod table;

pub(crate) use cost::dollars;
pub use cost::{Bound, Cost};
pub(crate) use model::{canonical_model, is_regional, model_version};
pub use table::Prices;
pub(crate) use table::{Rates, billing_day};

pub use rust_decimal::Decimal;

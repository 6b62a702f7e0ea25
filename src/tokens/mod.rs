//! The token estimate and the prompt-cache model.

mod cache;
mod estimate;

pub use cache::{Cache, LONG_LIFE_MS, Prefix, SHORT_LIFE_MS};
pub use estimate::{Meter, context_window, framed};

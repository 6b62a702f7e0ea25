//! The token estimate and the prompt-cache model.

mod cache;
mod estimate;

pub use cache::{Cache, Prefix};
pub use estimate::{Meter, context_window, framed};

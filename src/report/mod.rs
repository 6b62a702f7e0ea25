//! Runs as text, tables, charts and pages. Nothing here prints.

pub(crate) mod calibration;
mod calls;
pub mod chart;
pub mod check;
pub mod compare;
mod conversation_timeline;
mod csv;
mod expectations;
pub mod formats;
mod html;
pub mod import;
pub mod json;
mod markdown;
mod money;
mod notes;
mod overview;
mod records;
mod results;
mod spread;
pub mod sweep;
mod table;
pub mod text;
mod time;
mod update;
mod variants;
mod verdict;
pub mod whatif;

pub use formats::render;
pub use notes::provenance;
pub use overview::Report;
pub use table::{Format, Table};
pub use update::update;

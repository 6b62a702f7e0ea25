//! Runs as text, tables, charts and pages. Nothing here prints.

pub(crate) mod calibration;
mod calls;
pub mod chart;
pub mod check;
pub mod compare;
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

pub use notes::provenance;
pub use overview::Report;
pub use table::{Column, Table};
pub use update::update;

use crate::pricing::Prices;
use crate::trial::Run;

/// The formats of every command that prints a table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Markdown,
    Csv,
    Json,
}

/// The main table of a run, with its notes and the verdict.
pub fn render(run: &Run, prices: &Prices, format: Format) -> String {
    Report::new(run, prices).render(format)
}

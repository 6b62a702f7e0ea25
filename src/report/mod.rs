//! Runs as text, tables, charts and pages. Nothing here prints.

pub mod chart;
mod csv;
pub mod import;
pub mod json;
mod notes;
mod table;
pub mod text;
mod variants;

use rust_decimal::prelude::ToPrimitive;

pub use notes::provenance;
pub use table::{Column, Table};

use crate::analysis::Row;
use crate::pricing::Prices;
use crate::trial::{Run, Source};

/// The formats of every command that prints a table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Markdown,
    Csv,
    Json,
}

/// A run with its rows worked out, which every format starts from.
pub struct Report<'a> {
    pub run: &'a Run,
    pub prices: &'a Prices,
    pub rows: Vec<Row<'a>>,
}

impl<'a> Report<'a> {
    pub fn new(run: &'a Run, prices: &'a Prices) -> Self {
        Self { run, prices, rows: Row::all(run, prices) }
    }

    /// The row that the others are compared with. Imported conversations do different work, so they have none.
    pub fn baseline(&self) -> Option<&Row<'a>> {
        self.rows.first().filter(|_| self.rows.len() > 1 && self.run.provenance.origin() != Source::Import)
    }

    fn ratio(&self, row: &Row, figure: impl Fn(&Row) -> Option<f64>) -> Option<f64> {
        Some(figure(row)? / figure(self.baseline()?)?).filter(|ratio| ratio.is_finite())
    }

    fn time_ratio(&self, row: &Row) -> Option<f64> {
        self.ratio(row, |row| row.time_s())
    }

    fn cost_ratio(&self, row: &Row) -> Option<f64> {
        self.ratio(row, |row| row.cost().if_exact()?.to_f64())
    }
}

/// The main table of a run, with its notes.
pub fn render(run: &Run, prices: &Prices, format: Format) -> String {
    let report = Report::new(run, prices);
    match format {
        Format::Table | Format::Markdown => variants::table(&report).render(format),
        Format::Csv => csv::variants(&report).csv(),
        Format::Json => json::pretty(&json::value(&report)),
    }
}

//! The formats and the tables that `report` offers by name.

use anyhow::Result;

use super::{
    Format, Report, Table, chart, csv, expectations, html, json, markdown, money, notes, records, results, spread,
    time, variants,
};
use crate::analysis::Breakdown;
use crate::pricing::Prices;
use crate::trial::Run;

/// What a format makes of a run.
pub enum FormatOutput {
    Text(String),
    /// Names and contents, for a folder.
    Files(Vec<(String, String)>),
}

type Choice<T> = (&'static str, fn(&Report) -> T);

/// The values of `--format`. The first is the default.
pub const FORMATS: &[Choice<FormatOutput>] = &[
    ("table", |report| FormatOutput::Text(report.render(Format::Table))),
    ("markdown", |report| FormatOutput::Text(markdown::page(report))),
    ("csv", |report| FormatOutput::Text(report.render(Format::Csv))),
    ("json", |report| FormatOutput::Text(report.render(Format::Json))),
    ("html", |report| FormatOutput::Text(html::page(report))),
    ("svg", |report| FormatOutput::Files(chart::files(report))),
];

/// The values of `--by`, and of a document's markers.
pub const TABLES: &[Choice<Table>] = &[
    ("variant", variants::table),
    ("verdict", variants::verdict),
    ("spread", spread::table),
    ("cause", |report| money::table(report, Breakdown::Cause)),
    ("agent", |report| money::table(report, Breakdown::Agent)),
    ("model", |report| money::table(report, Breakdown::Model)),
    ("bucket", |report| money::table(report, Breakdown::Bucket)),
    ("time", time::table),
    ("result", results::table),
    ("expectation", expectations::table),
    ("trial", records::trials),
    ("call", records::calls),
];

/// The same tables for CSV, without units and marks in their cells.
pub(super) const CSV_TABLES: &[Choice<Table>] = &[
    ("variant", csv::variants),
    ("verdict", records::verdicts),
    ("spread", records::spread),
    ("cause", |report| records::parts(report, Breakdown::Cause)),
    ("agent", |report| records::parts(report, Breakdown::Agent)),
    ("model", |report| records::parts(report, Breakdown::Model)),
    ("bucket", |report| records::parts(report, Breakdown::Bucket)),
    ("time", records::times),
    ("result", records::results),
    ("expectation", expectations::records),
    ("trial", records::trials),
    ("call", records::calls),
];

pub fn names<T>(choices: &[Choice<T>]) -> Vec<&'static str> {
    choices.iter().map(|(name, _)| *name).collect()
}

/// Makes the format or table of that name.
pub fn make<T>(choices: &[Choice<T>], name: &str, report: &Report) -> Result<T> {
    match choices.iter().find(|(known, _)| *known == name) {
        Some((_, make)) => Ok(make(report)),
        None => anyhow::bail!("{name:?} is not one of {}", names(choices).join(", ")),
    }
}

/// The main table of a run, with its notes and the verdict.
pub fn render(run: &Run, prices: &Prices, format: Format) -> String {
    Report::new(run, prices).render(format)
}

impl Report<'_> {
    /// The main table, with its notes and the verdict.
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Table | Format::Markdown => {
                let parts = [variants::table(self), variants::verdict(self)].map(|table| table.render(format));
                parts.join(if parts[1].is_empty() { "" } else { "\n" })
            }
            Format::Csv => csv::variants(self).csv(),
            Format::Json => json::pretty(&json::value(self)),
        }
    }

    /// One of [`TABLES`] by itself.
    pub fn render_table(&self, name: &str, format: Format) -> Result<String> {
        Ok(match format {
            Format::Csv => make(CSV_TABLES, name, self)?.csv(),
            _ => self.table(name)?.render(format),
        })
    }

    /// One of [`TABLES`], saying where its figures come from.
    pub(super) fn table(&self, name: &str) -> Result<Table> {
        let mut table = make(TABLES, name, self)?;
        let source = notes::provenance(self.run, self.prices);
        if !table.notes.contains(&source) {
            table.note(source);
        }
        Ok(table)
    }
}

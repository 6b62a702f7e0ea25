//! The formats and the tables that `report` offers by name.

use super::{
    Format, Report, Table, chart, csv, expectations, html, markdown, money, records, results, spread, time, variants,
};
use crate::analysis::Breakdown;

/// What a format makes of a run.
pub enum Output {
    Text(String),
    /// Names and contents, for a folder.
    Files(Vec<(String, String)>),
}

type Named<T> = (&'static str, fn(&Report) -> T);

/// The values of `--format`. The first is the default.
pub const FORMATS: &[Named<Output>] = &[
    ("table", |report| Output::Text(report.render(Format::Table))),
    ("markdown", |report| Output::Text(markdown::page(report))),
    ("csv", |report| Output::Text(report.render(Format::Csv))),
    ("json", |report| Output::Text(report.render(Format::Json))),
    ("html", |report| Output::Text(html::page(report))),
    ("svg", |report| Output::Files(chart::files(report))),
];

/// The values of `--by`, and of a document's markers.
pub const TABLES: &[Named<Table>] = &[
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
pub(super) const CSV_TABLES: &[Named<Table>] = &[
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

pub fn names<T>(choices: &[Named<T>]) -> Vec<&'static str> {
    choices.iter().map(|(name, _)| *name).collect()
}

/// Makes the format or table of that name.
pub fn make<T>(choices: &[Named<T>], name: &str, report: &Report) -> anyhow::Result<T> {
    match choices.iter().find(|(known, _)| *known == name) {
        Some((_, make)) => Ok(make(report)),
        None => anyhow::bail!("{name:?} is not one of {}", names(choices).join(", ")),
    }
}

//! `--format csv`: figures that are unrounded and without units, with each bound in a column of its own.

use serde_json::Value;

use super::{Report, Table, json};
use crate::api::unquoted;
use crate::trial::Provenance;

pub fn variants(report: &Report) -> Table {
    flatten(report, report.rows.iter().map(|row| json::row(row, report)))
}

/// A table with a column for each field of `records`. A file has no room for notes, so each line has its source.
pub(super) fn flatten(report: &Report, records: impl Iterator<Item = Value>) -> Table {
    let provenance = &report.run.provenance;
    of_records(records.map(|record| (record, provenance)))
}

/// The same for records that can each come from another run.
pub(super) fn of_records<'a>(records: impl Iterator<Item = (Value, &'a Provenance)>) -> Table {
    let mut table = Table::default();
    for (record, provenance) in records {
        let mut fields = Vec::new();
        flatten_into(String::new(), record, &mut fields);
        fields.extend(SOURCE.map(str::to_owned).into_iter().zip(source(provenance)));
        if table.columns.is_empty() {
            table = table.left(fields.iter().map(|(name, _)| name));
        }
        table.row(fields.into_iter().map(|(_, text)| text));
    }
    table
}

/// A table of lines that are JSON arrays, which has its header even if there are none.
pub(super) fn of_lines(report: &Report, columns: &[&str], lines: impl IntoIterator<Item = Value>) -> Table {
    let mut table = Table::default().left(columns.iter().copied()).left(SOURCE);
    for mut line in lines {
        let cells = line.as_array_mut().map(std::mem::take).unwrap_or_default();
        table.row(cells.into_iter().map(cell).chain(source(&report.run.provenance)));
    }
    table
}

const SOURCE: [&str; 3] = ["source", "modelled", "client"];

fn source(provenance: &Provenance) -> [String; 3] {
    [provenance.source.to_string(), provenance.is_modelled().to_string(), provenance.client.clone().unwrap_or_default()]
}

fn flatten_into(name: String, value: Value, fields: &mut Vec<(String, String)>) {
    match value {
        Value::Object(inner) => {
            for (key, value) in inner {
                flatten_into(if name.is_empty() { key } else { format!("{name}_{key}") }, value, fields);
            }
        }
        Value::Array(notes) => {
            let texts = notes.iter().filter_map(|note| note.as_str().or(note["text"].as_str()));
            fields.push((name, Vec::from_iter(texts).join(" ")));
        }
        value => fields.push((name, cell(value))),
    }
}

/// Unknown is an empty cell.
pub(super) fn cell(value: Value) -> String {
    match value.as_f64() {
        // JSON would give these an exponent.
        Some(tiny) if tiny != 0.0 && tiny.abs() < 1e-4 => tiny.to_string(),
        _ if value.is_null() => String::new(),
        _ => unquoted(value),
    }
}

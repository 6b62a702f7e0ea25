//! `--format csv`: the figures of the JSON, unrounded and without units.

use serde_json::Value;

use super::{Report, Table, json};
use crate::wire::unquoted;

pub fn variants(report: &Report) -> Table {
    flatten(report, report.rows.iter().map(|row| json::row(row, report)))
}

/// A table with a column for each field of `records`. A file has no room for notes, so each line has its source.
pub(super) fn flatten(report: &Report, records: impl Iterator<Item = Value>) -> Table {
    let provenance = &report.run.provenance;
    let mut table = Table::default();
    for record in records {
        let mut fields = Vec::new();
        spread(String::new(), record, &mut fields);
        fields.push(("source".to_owned(), provenance.source.to_string()));
        fields.push(("modelled".to_owned(), provenance.is_modelled().to_string()));
        fields.push(("client".to_owned(), provenance.client.clone().unwrap_or_default()));
        if table.columns.is_empty() {
            table = table.left(fields.iter().map(|(name, _)| name));
        }
        table.row(fields.into_iter().map(|(_, text)| text));
    }
    table
}

fn spread(name: String, value: Value, fields: &mut Vec<(String, String)>) {
    match value {
        Value::Object(inner) => {
            for (key, value) in inner {
                spread(if name.is_empty() { key } else { format!("{name}_{key}") }, value, fields);
            }
        }
        Value::Array(notes) => fields.push((name, Vec::from_iter(notes.iter().filter_map(Value::as_str)).join(" "))),
        value => fields.push((name, cell(value))),
    }
}

/// Unknown is an empty cell.
pub(super) fn cell(value: Value) -> String {
    if value.is_null() { String::new() } else { unquoted(value) }
}

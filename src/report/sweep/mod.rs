//! The outcome of `sweep`.

mod data;
mod words;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Format, Table};
use crate::pricing::Prices;
use crate::sweep::Sweep;
use crate::trial::FORMAT;
use data::{PointRecord, csv, records};
pub(super) use words::BEST;
use words::Descriptions;

pub fn render(sweep: &Sweep, prices: &Prices, format: Format) -> String {
    #[derive(Serialize)]
    struct SweepJson<'a> {
        #[serde(flatten)]
        head: Value,
        rows: Vec<PointRecord<'a>>,
    }
    let words = Descriptions { sweep };
    let sensitivity = (!sweep.sensitivity.is_empty()).then(|| words.sensitivity());
    match format {
        Format::Csv => csv(&words, prices),
        Format::Json => {
            let shifts = sensitivity
                .iter()
                .flat_map(|table| &table.rows)
                .map(|row| json!({"assumption": row[0], "cheaper_from": row[1], "faster_from": row[2]}));
            let head = json!({
                "format": FORMAT,
                "source": sweep.provenance.source,
                "modelled": sweep.provenance.is_modelled(),
                "provenance": words.source(prices),
                "break_even": {"cost": words.sentence(0), "time": words.sentence(1)},
                "sensitivity": shifts.collect::<Value>(),
                "notes": words.notes(prices),
            });
            serde_json::to_string_pretty(&SweepJson { head, rows: records(sweep).collect() }).unwrap_or_default() + "\n"
        }
        _ => {
            let main = Table { notes: words.notes(prices), ..words.table() };
            std::iter::once(main).chain(sensitivity).map(|table| table.render(format)).collect::<Vec<_>>().join("\n")
        }
    }
}

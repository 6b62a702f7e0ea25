//! The outcome of `sweep`.

mod data;
mod descriptions;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Format, Table};
use crate::pricing::Prices;
use crate::sweep::Sweep;
use crate::trial::FORMAT;
use data::{PointRecord, csv, records};
pub(super) use descriptions::BEST;
use descriptions::Descriptions;

pub fn render(sweep: &Sweep, prices: &Prices, format: Format) -> String {
    #[derive(Serialize)]
    struct SweepJson<'a> {
        #[serde(flatten)]
        head: Value,
        rows: Vec<PointRecord<'a>>,
    }
    let descriptions = Descriptions { sweep };
    let sensitivity = (!sweep.sensitivity.is_empty()).then(|| descriptions.sensitivity());
    match format {
        Format::Csv => csv(&descriptions, prices),
        Format::Json => {
            let shifts = sensitivity
                .iter()
                .flat_map(|table| &table.rows)
                .map(|row| json!({"assumption": row[0], "cheaper_from": row[1], "faster_from": row[2]}));
            let head = json!({
                "format": FORMAT,
                "source": sweep.provenance.source,
                "modelled": sweep.provenance.is_modelled(),
                "provenance": descriptions.source(prices),
                "break_even": {"cost": descriptions.sentence(0), "time": descriptions.sentence(1)},
                "sensitivity": shifts.collect::<Value>(),
                "notes": descriptions.notes(prices),
            });
            serde_json::to_string_pretty(&SweepJson { head, rows: records(sweep).collect() }).unwrap_or_default() + "\n"
        }
        _ => {
            let main = Table { notes: descriptions.notes(prices), ..descriptions.table() };
            std::iter::once(main).chain(sensitivity).map(|table| table.render(format)).collect::<Vec<_>>().join("\n")
        }
    }
}

//! Every figure of a sweep, for CSV and JSON.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use super::descriptions::Descriptions;
use crate::analysis::RowSummary;
use crate::pricing::{Cost, Prices};
use crate::report::json::RowJson;
use crate::report::{self, Table};
use crate::sweep::Sweep;

/// One variant at one point, with the fields that every command's rows have.
#[derive(Serialize)]
pub(super) struct PointRecord<'a> {
    point: IndexMap<&'a str, Value>,
    #[serde(flatten)]
    row: RowJson<'a>,
    cheapest: bool,
    fastest: bool,
}

pub(super) fn records(sweep: &Sweep) -> impl Iterator<Item = PointRecord<'_>> {
    let cells = sweep.own().flat_map(|(point, _)| (0..sweep.variants.len()).map(move |variant| (point, variant)));
    cells.map(|(index, variant)| {
        let point = &sweep.points[index];
        let absent = RowSummary { cost: Cost::UNKNOWN, client_cost: Cost::UNKNOWN, ..RowSummary::default() };
        let cell = point.cells.get(variant).unwrap_or(&absent);
        let value = |label: &str| label.parse().map_or_else(|_| label.into(), Value::Number);
        PointRecord {
            point: sweep.grid.place(index).map(|(axis, at)| (axis.key.as_str(), value(axis.label(at)))).collect(),
            row: RowJson::of(&sweep.variants[variant], cell),
            cheapest: point.best[0] == Some(variant),
            fastest: point.best[1] == Some(variant),
        }
    })
}

pub(super) fn csv(descriptions: &Descriptions, prices: &Prices) -> String {
    let keys = descriptions.sweep.grid.axes.iter().map(|axis| axis.key.as_str());
    let figures = ["time_s", "cost_usd", "results", "api_calls", "subagents", "cheapest", "fastest"];
    let mut table = Table::new("").left(keys).left(["variant"]).right(figures).left(["cost_bound", "source"]);
    let source = descriptions.source(prices);
    for PointRecord { point, row, cheapest, fastest } in records(descriptions.sweep) {
        let figures = [
            row.time_s.into(),
            row.cost_usd,
            row.results,
            row.api_calls,
            row.subagents,
            cheapest.into(),
            fastest.into(),
        ];
        table.row(
            point
                .into_values()
                .chain([row.variant.into()])
                .chain(figures)
                .chain([row.cost_bound.into(), source.as_str().into()])
                .map(report::csv::cell),
        );
    }
    table.csv()
}

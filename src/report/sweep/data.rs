//! Every figure of a sweep, for CSV and JSON.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use super::words::Descriptions;
use crate::api::Tokens;
use crate::pricing::{Cost, Prices};
use crate::report::{self, Table, json};
use crate::sweep::{Cell, Sweep};

/// One variant at one point, with the fields that every command's rows have.
#[derive(Serialize)]
pub(super) struct PointRecord<'a> {
    point: IndexMap<&'a str, Value>,
    variant: &'a str,
    trials: usize,
    failed: usize,
    time_s: Option<f64>,
    cost_usd: Value,
    cost_bound: &'static str,
    client_cost_usd: Value,
    results: Value,
    api_calls: Value,
    subagents: Value,
    tokens: IndexMap<&'static str, Value>,
    cheapest: bool,
    fastest: bool,
}

pub(super) fn records(sweep: &Sweep) -> impl Iterator<Item = PointRecord<'_>> {
    let cells = sweep.own().flat_map(|(point, _)| (0..sweep.variants.len()).map(move |variant| (point, variant)));
    cells.map(|(index, variant)| {
        let (point, absent) =
            (&sweep.points[index], Cell { cost: Cost::UNKNOWN, client_cost: Cost::UNKNOWN, ..Cell::default() });
        let cell = point.cells.get(variant).unwrap_or(&absent);
        let value = |label: &str| label.parse().map_or_else(|_| label.into(), Value::Number);
        PointRecord {
            point: sweep.grid.place(index).map(|(axis, at)| (axis.key.as_str(), value(axis.label(at)))).collect(),
            variant: &sweep.variants[variant],
            trials: cell.trials,
            failed: cell.failed,
            time_s: cell.time_s.map(json::rounded),
            cost_usd: json::usd(cell.cost.figure()),
            cost_bound: json::bound(cell.cost.bound),
            client_cost_usd: json::usd(cell.client_cost.figure()),
            results: json::number(cell.results),
            api_calls: json::number(cell.api_calls),
            subagents: json::number(cell.subagents),
            tokens: Tokens::BUCKETS.into_iter().zip(cell.tokens.map(json::number)).collect(),
            cheapest: point.best[0] == Some(variant),
            fastest: point.best[1] == Some(variant),
        }
    })
}

pub(super) fn csv(words: &Descriptions, prices: &Prices) -> String {
    let keys = words.sweep.grid.axes.iter().map(|axis| axis.key.as_str());
    let figures = ["time_s", "cost_usd", "results", "api_calls", "subagents", "cheapest", "fastest"];
    let mut table = Table::new("").left(keys).left(["variant"]).right(figures).left(["cost_bound", "source"]);
    let source = words.source(prices);
    for row in records(words.sweep) {
        let figures = [
            row.time_s.into(),
            row.cost_usd,
            row.results,
            row.api_calls,
            row.subagents,
            row.cheapest.into(),
            row.fastest.into(),
        ];
        table.row(
            row.point
                .into_values()
                .chain([row.variant.into()])
                .chain(figures)
                .chain([row.cost_bound.into(), source.as_str().into()])
                .map(report::csv::cell),
        );
    }
    table.csv()
}

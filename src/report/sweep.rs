//! A sweep as a table: the best variant at each point, the break-even in words, and how far to trust it.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::{Value, json};

use super::text::{UNKNOWN, list, or_unknown, plural, seconds};
use super::{Format, Table, json, provenance};
use crate::pricing::{Cost, Prices};
use crate::study::{Cell, Point, Stretch, Sweep, break_even, stretches};
use crate::trial::{FORMAT, Run};
use crate::wire::Tokens;

/// By cost and by time.
pub(super) const BEST: [&str; 2] = ["cheapest", "fastest"];
const BETTER: [&str; 2] = ["cheaper", "faster"];
/// A sentence names this many stretches at most.
const MOST_STRETCHES: usize = 4;

struct Words<'a> {
    sweep: &'a Sweep,
}

impl Words<'_> {
    fn name(&self, variant: Option<usize>) -> &str {
        variant.map_or(UNKNOWN, |variant| &self.sweep.variants[variant])
    }

    fn span(&self, stretch: &Stretch) -> String {
        let axis = &self.sweep.grid.axes[0];
        if stretch.first == stretch.last {
            axis.label(stretch.first).to_owned()
        } else {
            format!("{}–{}", axis.label(stretch.first), axis.label(stretch.last))
        }
    }

    fn winners(&self, line: &[Point], measure: usize) -> Vec<String> {
        stretches(line, measure)
            .iter()
            .map(|stretch| format!("{} at {}", self.name(stretch.best), self.span(stretch)))
            .collect()
    }

    fn point(&self, point: usize) -> String {
        list(self.sweep.grid.place(point).map(|(axis, index)| format!("{} = {}", axis.key, axis.label(index))))
    }

    /// Which line of a map is meant.
    fn on_line(&self, line: usize) -> String {
        self.sweep
            .grid
            .axes
            .get(1)
            .map(|axis| format!("With {} = {}, ", axis.key, axis.label(line)))
            .unwrap_or_default()
    }

    fn break_even_at(&self, line: &[Point], measure: usize) -> String {
        let never = if line.iter().all(|point| point.best[measure].is_some()) { "never" } else { UNKNOWN };
        break_even(line, measure).map_or(never, |at| self.sweep.grid.axes[0].label(at)).to_owned()
    }

    fn sentence(&self, measure: usize) -> String {
        let (sweep, best) = (self.sweep, BEST[measure]);
        let ranked = || sweep.points.iter().filter_map(|point| point.best[measure]);
        let Some(first) = ranked().next() else { return format!("No variant can be called the {best} at any point.") };
        if ranked().all(|other| other == first) {
            let scope =
                if ranked().count() == sweep.points.len() { "every point" } else { "every point that has figures" };
            return format!(
                "{} is {best} at {scope}, so there is no break-even in this range.",
                self.name(Some(first))
            );
        }
        let changes =
            |line: &&[Point]| line.iter().filter_map(|point| point.best[measure]).collect::<IndexSet<_>>().len() > 1;
        let lines: Vec<_> = sweep.lines().collect();
        let index =
            Some(sweep.telling_line()).filter(|&line| changes(&lines[line])).or_else(|| lines.iter().position(changes));
        let Some(index) = index else {
            return format!(
                "The {best} variant depends only on {}: see the table.",
                sweep.grid.axes[sweep.grid.axes.len() - 1].key
            );
        };
        let (line, key) = (lines[index], &sweep.grid.axes[0].key);
        let turn = break_even(line, measure).filter(|&at| at > 0).map(|at| {
            format!(
                "{} first becomes {} than {} at {key} = {}; ",
                self.name(line[at].best[measure]),
                BETTER[measure],
                sweep.variants[0],
                sweep.grid.axes[0].label(at)
            )
        });
        let winners = self.winners(line, measure);
        let rest = if winners.len() > MOST_STRETCHES {
            format!("the {best} changes {} times", winners.len() - 1)
        } else {
            format!("the {best} is {}", list(winners))
        };
        format!("{}{}{rest}.", self.on_line(index), turn.unwrap_or_default())
    }

    fn notes(&self, prices: &Prices) -> Vec<String> {
        let sweep = self.sweep;
        let mut notes = vec![format!("Cost: {}", self.sentence(0)), format!("Time: {}", self.sentence(1))];
        let mut troubles = IndexMap::<&str, Vec<usize>>::new();
        for (index, point) in
            sweep.points.iter().enumerate().filter(|(_, point)| point.trouble.is_some() || point.cells.is_empty())
        {
            troubles.entry(point.trouble.as_deref().unwrap_or("the sweep stopped first")).or_default().push(index);
        }
        notes.extend(
            troubles
                .iter()
                .take(MOST_STRETCHES)
                .map(|(why, at)| format!("At {}, from {}: {why}.", plural(at.len(), "point"), self.point(at[0]))),
        );
        let unsure = sweep.points.iter().filter(|point| point.unsure).count();
        notes.extend((unsure > 0).then(|| {
            format!("At {} the trials cannot tell the best from the next: raise --trials.", plural(unsure, "point"))
        }));
        notes.extend(sweep.verified.iter().map(|(point, real)| {
            let agrees = if real.best == sweep.points[*point].best { "agrees" } else { "DISAGREES" };
            format!(
                "mock {agrees} at {}: {} is cheapest and {} fastest.",
                self.point(*point),
                self.name(real.best[0]),
                self.name(real.best[1])
            )
        }));
        notes.push(self.source(prices));
        notes
    }

    fn source(&self, prices: &Prices) -> String {
        provenance(&Run { provenance: self.sweep.provenance.clone(), trials: Vec::new() }, prices)
    }

    /// Every variant's figures along one axis, or for a map each line's winners.
    fn table(&self) -> Table {
        let (sweep, axes) = (self.sweep, &self.sweep.grid.axes);
        if let Some(second) = axes.get(1) {
            let mut table =
                Table::new("").left([second.key.clone(), "best".to_owned(), format!("along {}", axes[0].key)]).wide();
            for (index, line) in sweep.lines().enumerate() {
                (0..2).for_each(|measure| {
                    table.row([
                        second.label(index).to_owned(),
                        BEST[measure].to_owned(),
                        self.winners(line, measure).join(", "),
                    ])
                });
            }
            return table;
        }
        let mut table = Table::new("").left([axes[0].key.as_str()]).left(BEST).right(&sweep.variants);
        for (index, point) in sweep.points.iter().enumerate() {
            let figures = point.cells.iter().map(|cell| format!("{}, {}", cell.cost, or_unknown(cell.time_s, seconds)));
            table.row(
                [axes[0].label(index), self.name(point.best[0]), self.name(point.best[1])]
                    .map(str::to_owned)
                    .into_iter()
                    .chain(figures),
            );
        }
        table
    }

    fn sensitivity(&self) -> Table {
        let (sweep, line) = (self.sweep, self.sweep.telling_line());
        let headers = BETTER.map(|better| format!("{better} from"));
        let mut table = Table::new("How much rests on the defaults").left(["assumption"]).right(headers);
        let own = sweep.lines().nth(line).map(|line| ("as assumed", line));
        for (assumption, line) in own
            .into_iter()
            .chain(sweep.sensitivity.iter().map(|shift| (shift.assumption.as_str(), shift.line.as_slice())))
        {
            table.row([assumption.to_owned(), self.break_even_at(line, 0), self.break_even_at(line, 1)]);
        }
        let lead_in =
            Some(self.on_line(line)).filter(|words| !words.is_empty()).map_or("The".to_owned(), |words| words + "the");
        table.note(format!(
            "{lead_in} first {} at which another variant beats {}.",
            sweep.grid.axes[0].key, sweep.variants[0]
        ));
        table
    }
}

/// One variant at one point, with the fields that every command's rows have.
#[derive(Serialize)]
struct Record<'a> {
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

fn records(sweep: &Sweep) -> impl Iterator<Item = Record<'_>> {
    let cells =
        (0..sweep.points.len()).flat_map(|point| (0..sweep.variants.len()).map(move |variant| (point, variant)));
    cells.map(|(index, variant)| {
        let (point, absent) =
            (&sweep.points[index], Cell { cost: Cost::UNKNOWN, client_cost: Cost::UNKNOWN, ..Cell::default() });
        let cell = point.cells.get(variant).unwrap_or(&absent);
        let value = |label: &str| label.parse().map_or_else(|_| label.into(), Value::Number);
        Record {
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

fn csv(words: &Words, prices: &Prices) -> String {
    let keys = words.sweep.grid.axes.iter().map(|axis| axis.key.as_str());
    let figures = ["time_s", "cost_usd", "results", "api_calls", "subagents", "cheapest", "fastest"];
    let mut table = Table::new("").left(keys).left(["variant"]).right(figures).left(["cost_bound", "source"]);
    let text = |value: Value| {
        value.as_str().map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, str::to_owned)
    };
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
                .map(text),
        );
    }
    table.csv()
}

pub fn render(sweep: &Sweep, prices: &Prices, format: Format) -> String {
    #[derive(Serialize)]
    struct Document<'a> {
        #[serde(flatten)]
        head: Value,
        rows: Vec<Record<'a>>,
    }
    let words = Words { sweep };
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
            serde_json::to_string_pretty(&Document { head, rows: records(sweep).collect() }).unwrap_or_default() + "\n"
        }
        _ => {
            let main = Table { notes: words.notes(prices), ..words.table() };
            std::iter::once(main).chain(sensitivity).map(|table| table.render(format)).collect::<Vec<_>>().join("\n")
        }
    }
}

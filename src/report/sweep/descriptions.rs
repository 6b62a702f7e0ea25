//! A sweep for a reader: the best variant at each point, the break-even in words, and how far to trust it.

use indexmap::{IndexMap, IndexSet};

use crate::pricing::Prices;
use crate::report::text::{UNKNOWN, list, or_unknown, plural, seconds};
use crate::report::{Table, provenance};
use crate::sweep::{Point, Sweep, WinnerRange, break_even, winner_ranges};
use crate::trial::Run;

/// By cost and by time.
pub const BEST: [&str; 2] = ["cheapest", "fastest"];
const BETTER: [&str; 2] = ["cheaper", "faster"];
/// A sentence names this many ranges at most.
const MAX_RANGES: usize = 4;

pub(super) struct Descriptions<'a> {
    pub sweep: &'a Sweep,
}

impl Descriptions<'_> {
    fn name(&self, variant: Option<usize>) -> &str {
        variant.map_or(UNKNOWN, |variant| &self.sweep.variants[variant])
    }

    fn span(&self, range: &WinnerRange) -> String {
        let axis = &self.sweep.grid.axes[0];
        match [range.first, range.last].map(|at| axis.label(at)) {
            [first, last] if range.first < range.last && first.parse::<f64>().is_ok() => format!("{first}–{last}"),
            _ => Vec::from_iter((range.first..=range.last).map(|at| axis.label(at))).join(" / "),
        }
    }

    fn winners(&self, line: &[Point], measure: usize) -> Vec<String> {
        winner_ranges(line, measure)
            .iter()
            .map(|range| format!("{} at {}", self.name(range.best), self.span(range)))
            .collect()
    }

    fn point(&self, point: usize) -> String {
        list(self.sweep.grid.place(point).map(|(axis, index)| format!("{} = {}", axis.key, axis.label(index))))
    }

    /// The start of a sentence that names a line of a two-key sweep by its second key.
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

    pub fn sentence(&self, measure: usize) -> String {
        let (sweep, best) = (self.sweep, BEST[measure]);
        if let Some(shard) = sweep.provenance.shard {
            return format!("shard {shard} has only a part of the points, so it shows no break-even.");
        }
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
        let index = Some(sweep.representative_line())
            .filter(|&line| changes(&lines[line]))
            .or_else(|| lines.iter().position(changes));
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
        let rest = if winners.len() > MAX_RANGES {
            format!("the {best} changes {} times", winners.len() - 1)
        } else {
            format!("the {best} is {}", list(winners))
        };
        format!("{}{}{rest}.", self.on_line(index), turn.unwrap_or_default())
    }

    pub fn notes(&self, prices: &Prices) -> Vec<String> {
        let sweep = self.sweep;
        let mut notes = vec![format!("Cost: {}", self.sentence(0)), format!("Time: {}", self.sentence(1))];
        let mut failures = IndexMap::<&str, Vec<usize>>::new();
        for (index, point) in sweep.own().filter(|(_, point)| point.failure.is_some() || point.cells.is_empty()) {
            failures.entry(point.failure.as_deref().unwrap_or("the sweep stopped first")).or_default().push(index);
        }
        notes.extend(
            failures
                .iter()
                .take(MAX_RANGES)
                .map(|(why, at)| format!("At {}, from {}: {why}.", plural(at.len(), "point"), self.point(at[0]))),
        );
        let unsure = sweep.points.iter().filter(|point| point.unsure).count();
        if unsure > 0 {
            let points = plural(unsure, "point");
            notes.push(format!("At {points} the trials cannot tell the best from the next: raise --trials."));
        }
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

    pub fn source(&self, prices: &Prices) -> String {
        provenance(&Run { provenance: self.sweep.provenance.clone(), trials: Vec::new() }, prices)
    }

    /// Every variant's figures along one axis, or for a map each line's winners.
    pub fn table(&self) -> Table {
        let (sweep, axes) = (self.sweep, &self.sweep.grid.axes);
        if let Some(second) = axes.get(1) {
            let mut table =
                Table::new("").left([second.key.clone(), "best".to_owned(), format!("along {}", axes[0].key)]).wide();
            for (index, line) in sweep.lines().enumerate() {
                for (measure, best) in BEST.into_iter().enumerate() {
                    table.row([second.label(index), best, &self.winners(line, measure).join(", ")]);
                }
            }
            return table;
        }
        let mut table = Table::new("").left([axes[0].key.as_str()]).left(BEST).right(&sweep.variants);
        for (index, point) in sweep.own() {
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

    pub fn sensitivity(&self) -> Table {
        let (sweep, line) = (self.sweep, self.sweep.representative_line());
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
            Some(self.on_line(line)).filter(|text| !text.is_empty()).map_or("The".to_owned(), |text| text + "the");
        table.note(format!(
            "{lead_in} first {} at which another variant beats {}.",
            sweep.grid.axes[0].key, sweep.variants[0]
        ));
        table
    }
}

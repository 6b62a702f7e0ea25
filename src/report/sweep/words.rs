//! A sweep for a reader: the best variant at each point, the break-even in words, and how far to trust it.

use indexmap::{IndexMap, IndexSet};

use crate::pricing::Prices;
use crate::report::text::{UNKNOWN, list, or_unknown, plural, seconds};
use crate::report::{Table, provenance};
use crate::sweep::{Point, Stretch, Sweep, break_even, stretches};
use crate::trial::Run;

/// By cost and by time.
pub const BEST: [&str; 2] = ["cheapest", "fastest"];
const BETTER: [&str; 2] = ["cheaper", "faster"];
/// A sentence names this many stretches at most.
const MOST_STRETCHES: usize = 4;

pub(super) struct Descriptions<'a> {
    pub sweep: &'a Sweep,
}

impl Descriptions<'_> {
    fn name(&self, variant: Option<usize>) -> &str {
        variant.map_or(UNKNOWN, |variant| &self.sweep.variants[variant])
    }

    fn span(&self, stretch: &Stretch) -> String {
        let axis = &self.sweep.grid.axes[0];
        match [stretch.first, stretch.last].map(|at| axis.label(at)) {
            [first, last] if stretch.first < stretch.last && first.parse::<f64>().is_ok() => format!("{first}–{last}"),
            _ => Vec::from_iter((stretch.first..=stretch.last).map(|at| axis.label(at))).join(" / "),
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

    pub fn notes(&self, prices: &Prices) -> Vec<String> {
        let sweep = self.sweep;
        let mut notes = vec![format!("Cost: {}", self.sentence(0)), format!("Time: {}", self.sentence(1))];
        let mut troubles = IndexMap::<&str, Vec<usize>>::new();
        for (index, point) in sweep.own().filter(|(_, point)| point.trouble.is_some() || point.cells.is_empty()) {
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

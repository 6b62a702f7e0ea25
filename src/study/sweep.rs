//! A scenario at every point of a grid of one or two keys.

use std::path::Path;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::axis::{Axis, MAX_POINTS};
use crate::analysis::{Measure, Row, Standing, Verdict, judge};
use crate::pricing::{Cost, Prices};
use crate::runner::{self, Backend, Options};
use crate::scenario::{Document, Expect, Override, Scenario, Settings};
use crate::sim::{Detail, Profile, Simulator, Unmodelled};
use crate::trial::{Provenance, Trial};

/// What is swept.
#[derive(Clone, Debug)]
pub struct Grid {
    document: Document,
    fixed: Vec<Override>,
    selected: Vec<String>,
    /// One or two. Points go along the first, then down the second.
    pub axes: Vec<Axis>,
}

/// A variant's figures at one point: means over its complete trials.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub trials: usize,
    pub failed: usize,
    pub cost: Cost,
    pub client_cost: Cost,
    pub time_s: Option<f64>,
    pub results: Option<f64>,
    pub api_calls: Option<f64>,
    pub subagents: Option<f64>,
    pub tokens: [Option<f64>; 5],
}

#[derive(Clone, Debug, Default)]
pub struct Point {
    /// One for each variant. None at a point that was not run.
    pub cells: Vec<Cell>,
    /// The cheapest and the fastest variant. Of equals, the first.
    pub best: [Option<usize>; 2],
    /// Measured trials cannot tell the best from the next.
    pub unsure: bool,
    /// Why a variant has no figures here, or does not rank.
    pub trouble: Option<String>,
}

/// A change to every variant, after the point's own.
pub type Adjustment<'a> = dyn Fn(&mut Settings) + Sync + 'a;

impl Grid {
    /// A `--set` with several values is an axis, and one with a single value holds at every point.
    pub fn new(path: &Path, sets: &[Override], selected: &[String]) -> Result<Self> {
        let all: Vec<_> = sets.iter().map(Axis::parse).collect::<Result<_>>()?;
        let named: Vec<_> = all
            .iter()
            .filter(|axis| axis.key.ends_with("fixtures"))
            .flat_map(|axis| (0..axis.values.len()).map(|at| axis.at(at)))
            .collect();
        let (axes, fixed): (Vec<_>, Vec<_>) = all.into_iter().partition(|axis| axis.values.len() > 1);
        ensure!(
            matches!(axes.len(), 1 | 2),
            "a sweep needs one or two keys with several values, such as --set script.item_count=1..30"
        );
        ensure!(axes.len() == 1 || axes[0].key != axes[1].key, "the two keys of a sweep must differ");
        let grid = Self {
            document: Document::read(path, &named)?,
            fixed: fixed.iter().flat_map(|axis| axis.values.first().map(|_| axis.at(0))).collect(),
            selected: selected.to_vec(),
            axes,
        };
        ensure!(grid.points() <= MAX_POINTS, "{} points is past the limit of {MAX_POINTS}", grid.points());
        // A bad value is found before anything is spent.
        let (parsed, width) = (grid.document.parse()?, grid.width());
        let edges: Vec<_> =
            (0..width).chain((width..grid.points()).step_by(width)).chain([grid.points() - 1]).collect();
        edges
            .par_iter()
            .map(|&point| grid.resolve(&parsed, point, &|_| {}).map(drop))
            .find_first(Result::is_err)
            .unwrap_or(Ok(()))?;
        drop(parsed);
        Ok(grid)
    }

    pub fn width(&self) -> usize {
        self.axes[0].values.len()
    }

    pub fn points(&self) -> usize {
        self.axes.iter().map(|axis| axis.values.len()).product()
    }

    /// Each axis, with the index of its value at `point`.
    pub fn place(&self, point: usize) -> impl Iterator<Item = (&Axis, usize)> {
        self.axes.iter().zip([point % self.width(), point / self.width()])
    }

    pub fn scenario(&self, point: usize) -> Result<Scenario> {
        self.resolve(&self.document.parse()?, point, &|_| {})
    }

    fn resolve(&self, parsed: &crate::scenario::Parsed, point: usize, adjust: &Adjustment) -> Result<Scenario> {
        let overrides: Vec<_> =
            self.fixed.iter().cloned().chain(self.place(point).map(|(axis, index)| axis.at(index))).collect();
        let mut scenario = parsed.resolve(&overrides)?.select(&self.selected)?;
        for variant in &mut scenario.variants {
            // Expectations are written for the scenario's own size, and would fail at the others.
            variant.settings.expect = Expect { ending: variant.settings.expect.ending, ..Expect::default() };
            adjust(&mut variant.settings);
        }
        Ok(scenario)
    }

    /// Simulates `points` on every core. `done` is told of each, and stops the sweep by returning false.
    pub fn simulate(
        &self,
        points: &[usize],
        profile: &Profile,
        prices: &Prices,
        adjust: &Adjustment,
        done: &(dyn Fn() -> bool + Sync),
    ) -> Result<Vec<Point>> {
        let parsed = self.document.parse()?;
        let one = |simulator: &mut Simulator, &point: &usize| {
            if !done() {
                return Ok(Point::default());
            }
            let scenario = self.resolve(&parsed, point, adjust)?;
            let mut trials = Vec::with_capacity(scenario.variants.len());
            for variant in &scenario.variants {
                match simulator.run(variant) {
                    Ok(mut trial) => {
                        judge(&mut trial, &variant.settings, prices);
                        trials.push(trial);
                    }
                    // With one variant missing, no other can be called the best.
                    Err(error) => {
                        let trouble = Some(error.downcast::<Unmodelled>()?.to_string());
                        return Ok(Point { trouble, ..Point::default() });
                    }
                }
            }
            Ok(Point::of(&scenario, &trials, &Provenance::default(), prices))
        };
        points.par_iter().map_init(|| Simulator::new(profile, prices, Detail::Figures), one).collect()
    }

    /// Runs one point on a real client, and stores it in a folder of its own if `options` names one.
    pub async fn run(&self, point: usize, options: &Options) -> Result<(Point, Provenance)> {
        let scenario = self.scenario(point)?;
        let out = options.out.as_ref().map(|folder| folder.join(format!("point-{}", point + 1)));
        let finished = runner::run(&scenario, &Options { out, ..options.clone() }, &|_| {}).await?;
        let mut found = Point::of(&scenario, &finished.run.trials, &finished.run.provenance, &options.prices);
        if finished.stopped.is_some() {
            (found.trouble, found.best) = (finished.stopped, [None; 2]);
        }
        Ok((found, finished.run.provenance))
    }

    /// Every point, on any backend. Live points share the budget of `options`, and end with it.
    pub async fn sweep(&self, options: &Options, done: &(dyn Fn() + Sync)) -> Result<(Vec<Point>, Provenance)> {
        let all: Vec<_> = (0..self.points()).collect();
        if let Backend::Sim(profile) = &options.backend {
            let goes_on = || {
                done();
                !options.interrupt.is_raised()
            };
            return Ok((
                self.simulate(&all, profile, &options.prices, &|_| {}, &goes_on)?,
                options.backend.provenance(),
            ));
        }
        let (mut points, mut provenance) = (vec![Point::default(); all.len()], options.backend.provenance());
        for point in all {
            if options.interrupt.is_raised()
                || matches!(&options.backend, Backend::Live(_, budget) if budget.is_reached())
            {
                break;
            }
            (points[point], provenance) = self.run(point, options).await?;
            done();
        }
        Ok((points, provenance))
    }
}

impl Point {
    fn of(scenario: &Scenario, trials: &[Trial], provenance: &Provenance, prices: &Prices) -> Self {
        let of_variant = |name: &str| trials.iter().filter(|trial| trial.variant == name).collect::<Vec<_>>();
        let rows: Vec<_> = scenario
            .variants
            .iter()
            .map(|variant| Row::of(&variant.name, &of_variant(&variant.name), prices))
            .collect();
        let verdicts = [Measure::Cost, Measure::Time].map(|measure| Verdict::of(&rows, provenance, measure));
        let place = |verdict: &Verdict| {
            rows.iter().position(|row| verdict.ranked.first().is_some_and(|(best, _)| *best == row.variant))
        };
        let trouble =
            rows.iter().flat_map(|row| &row.trials).map(|scored| scored.trial).find(|trial| !trial.passed()).map(
                |trial| {
                    let unmet = trial.checks.iter().find(|check| !check.passed);
                    format!(
                        "{}: {}",
                        trial.variant,
                        unmet.map_or_else(
                            || trial.ending.to_string(),
                            |check| format!("expected that {}, but {}", check.expected, check.found)
                        )
                    )
                },
            );
        let unsure =
            verdicts.iter().any(|verdict| matches!(verdict.outcome, Standing::Unrepeated | Standing::Unsure { .. }));
        Self {
            cells: rows.iter().map(Cell::of).collect(),
            best: [place(&verdicts[0]), place(&verdicts[1])],
            unsure,
            trouble,
        }
    }
}

impl Cell {
    fn of(row: &Row) -> Self {
        Self {
            trials: row.trials.len(),
            failed: row.failed(),
            cost: row.cost(),
            client_cost: row.client_cost(),
            time_s: row.time_s(),
            results: row.mean(|metrics| Some(metrics.results? as f64)),
            api_calls: row.mean(|metrics| Some(metrics.calls as f64)),
            subagents: row.mean(|metrics| Some(metrics.subagents as f64)),
            tokens: row.tokens(),
        }
    }
}

//! A scenario at every point of a grid of one or two keys.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::axis::{Axis, MAX_POINTS};
use super::point::Point;
use crate::analysis::evaluate;
use crate::api::hash_of;
use crate::pricing::Prices;
use crate::runner::{self, Backend, OnProgress, Options};
use crate::scenario::{Document, Expect, Override, Scenario, Settings};
use crate::sim::{Detail, Profile, Simulator, Unmodelled};
use crate::trial::{Provenance, Run, Shard};

/// What is swept.
#[derive(Clone, Debug)]
pub struct Grid {
    document: Document,
    fixed: Vec<Override>,
    selected: Vec<String>,
    /// One or two. Points go along the first, then down the second.
    pub axes: Vec<Axis>,
}

/// A change to every variant, after the point's own.
pub type Adjustment<'a> = dyn Fn(&mut Settings) + Sync + 'a;

fn point_folder(point: usize) -> PathBuf {
    format!("point-{}", point + 1).into()
}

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
        grid.edges()
            .par_iter()
            .map(|&point| grid.resolve(&parsed, point, &|_| {}).map(drop))
            .find_first(Result::is_err)
            .unwrap_or(Ok(()))?;
        for (axis, step) in grid.axes.iter().zip([1, width]) {
            let settings = |point| {
                grid.resolve(&parsed, point, &|_| {})
                    .map(|at| at.variants.iter().map(|variant| hash_of(&variant.settings)).collect::<Vec<_>>())
            };
            ensure!(
                axis.values[0] == axis.values[1] || settings(0)? != settings(step)?,
                "every variant has a `{0}` of its own, so sweeping it changes nothing: sweep variants.NAME.{0}",
                axis.key
            );
        }
        drop(parsed);
        Ok(grid)
    }

    /// Points that between them have every value of each axis.
    fn edges(&self) -> Vec<usize> {
        let (width, points) = (self.width(), self.points());
        (0..width).chain((width..points).step_by(width)).chain([points - 1]).collect()
    }

    /// Refuses a misspelt model before the first point is run.
    fn ensure_known_models(&self, prices: &Prices) -> Result<()> {
        let parsed = self.document.parse()?;
        let check = |point| {
            let scenario = self.resolve(&parsed, point, &|_| {})?;
            for variant in &scenario.variants {
                variant.ensure_known_models(prices)?;
            }
            Ok(())
        };
        self.edges().into_par_iter().map(check).find_first(Result::is_err).unwrap_or(Ok(()))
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

    fn resolve(&self, parsed: &crate::scenario::ParsedScenario, point: usize, adjust: &Adjustment) -> Result<Scenario> {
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
                        evaluate(&mut trial, &variant.settings, prices);
                        trials.push(trial);
                    }
                    // With one variant missing, no other can be called the best.
                    Err(error) => {
                        let failure = Some(error.downcast::<Unmodelled>()?.to_string());
                        return Ok(Point { failure, ..Point::default() });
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
        let within = |folder: &Option<PathBuf>| folder.as_ref().map(|folder| folder.join(point_folder(point)));
        let other_outputs = options.out.iter().chain(&options.keep_logs).cloned().collect();
        let (out, keep_logs) = (within(&options.out), within(&options.keep_logs));
        let finished =
            runner::run(&scenario, &Options { out, keep_logs, other_outputs, shard: None, ..options.clone() }, &|_| {})
                .await?;
        let mut found = Point::of(&scenario, &finished.run.trials, &finished.run.provenance, &options.prices);
        if finished.stopped.is_some() {
            (found.failure, found.best) = (finished.stopped, [None; 2]);
        }
        Ok((found, finished.run.provenance))
    }

    /// The folder for a live sweep that names none: that of the same sweep if it is unfinished, or else a new one.
    pub async fn default_folder(&self, options: &Options, progress: OnProgress<'_>) -> Result<PathBuf> {
        let points =
            self.share(options.shard).into_iter().map(|point| Ok((point_folder(point), self.scenario(point)?)));
        let points: Vec<_> = points.collect::<Result<_>>()?;
        ensure!(!points.is_empty(), "this shard has no point: use fewer shards");
        runner::default_folder(&points, &Options { shard: None, ..options.clone() }, progress).await
    }

    /// The points that `shard` is to do, or all.
    pub fn share(&self, shard: Option<Shard>) -> Vec<usize> {
        (0..self.points()).filter(|&point| shard.is_none_or(|shard| shard.takes(point))).collect()
    }

    /// Every point, on any backend. Live points share the budget of `options`, and end with it.
    pub async fn sweep(&self, options: &Options, done: &(dyn Fn() + Sync)) -> Result<(Vec<Point>, Provenance)> {
        let (mut points, mut provenance) = (vec![Point::default(); self.points()], options.backend.provenance());
        let own = self.share(options.shard);
        if !matches!(options.backend, Backend::Live(..)) {
            self.ensure_known_models(&options.prices)?;
        }
        if let Backend::Sim(profile) = &options.backend {
            let goes_on = || {
                done();
                !options.interrupt.is_raised()
            };
            let simulated = self.simulate(&own, profile, &options.prices, &|_| {}, &goes_on)?;
            for (point, found) in own.into_iter().zip(simulated) {
                points[point] = found;
            }
        } else {
            // The budget must know of the later points' trials before anything more is spent on an earlier one.
            let stored =
                |point| Some(options.out.as_ref()?.join(point_folder(point))).filter(|folder| Run::is_at(folder));
            if let Backend::Live(_, budget) = &options.backend {
                for folder in own.iter().copied().filter_map(stored) {
                    budget.count_earlier(&folder, &Run::open(&folder)?);
                }
            }
            for point in own.into_iter().take_while(|_| !options.interrupt.is_raised()) {
                if options.is_out_of_money() && stored(point).is_none() {
                    continue;
                }
                (points[point], provenance) = self.run(point, options).await?;
                done();
            }
        }
        Ok((points, Provenance { shard: options.shard, ..provenance }))
    }
}

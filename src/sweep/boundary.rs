//! Where a sweep's winner changes, how much that rests on the defaults, and whether the real CLI agrees.

use anyhow::Result;

use super::grid::{Adjustment, Grid};
use super::point::Point;
use crate::pricing::Prices;
use crate::runner::Options;
use crate::scenario::Settings;
use crate::sim::Profile;
use crate::trial::Provenance;

/// The most points that are run again on the real CLI.
const MAX_VERIFIED: usize = 8;

/// What a modelled figure assumes, and how to multiply that.
type Assumption = (&'static str, fn(&mut Settings, f64));
const ASSUMPTIONS: [Assumption; 3] = [
    ("the wait for the first token", |settings, by| *settings.latency.first_token_scale.get_or_insert(1.0) *= by),
    ("the output speed", |settings, by| *settings.latency.output_speed_scale.get_or_insert(1.0) *= by),
    ("the size of responses", |settings, by| {
        if let Some(script) = &mut settings.script {
            script.size_scale *= by;
        }
    }),
];

/// A finished sweep.
#[derive(Debug)]
pub struct Sweep {
    pub grid: Grid,
    pub variants: Vec<String>,
    pub points: Vec<Point>,
    pub provenance: Provenance,
    pub sensitivity: Vec<Sensitivity>,
    pub verified: Vec<(usize, Point)>,
}

/// The representative line of the grid under one changed assumption.
#[derive(Debug)]
pub struct Sensitivity {
    pub assumption: String,
    pub line: Vec<Point>,
}

/// Neighbouring points with the same best variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WinnerRange {
    pub best: Option<usize>,
    pub first: usize,
    pub last: usize,
}

/// A line's ranges of one winner, by cost (0) or by time (1).
pub fn winner_ranges(line: &[Point], measure: usize) -> Vec<WinnerRange> {
    let mut first = 0;
    let range = |points: &[Point]| {
        first += points.len();
        WinnerRange { best: points[0].best[measure], first: first - points.len(), last: first - 1 }
    };
    line.chunk_by(|a, b| a.best[measure] == b.best[measure]).map(range).collect()
}

/// The first point of a line at which another variant beats the baseline.
pub fn break_even(line: &[Point], measure: usize) -> Option<usize> {
    line.iter().position(|point| point.best[measure].is_some_and(|best| best > 0))
}

impl Sweep {
    /// The points assigned to this sweep, with their indices: all, unless it is a shard.
    pub fn own(&self) -> impl Iterator<Item = (usize, &Point)> {
        self.grid.share(self.provenance.shard).into_iter().map(|at| (at, &self.points[at]))
    }

    /// The points along the first axis, for each value of the second.
    pub fn lines(&self) -> std::slice::Chunks<'_, Point> {
        self.points.chunks(self.grid.width())
    }

    /// The line to look at closely: the middle one of those that cross a break-even, by cost if any does.
    pub fn representative_line(&self) -> usize {
        let crossing = |measure| {
            self.lines()
                .enumerate()
                .filter(|(_, line)| break_even(line, measure).is_some_and(|at| at > 0))
                .map(|(index, _)| index)
                .collect::<Vec<_>>()
        };
        let lines = [crossing(0), crossing(1)].into_iter().find(|lines| !lines.is_empty());
        lines.map_or(self.lines().len() / 2, |lines| lines[lines.len() / 2])
    }

    fn representative_points(&self) -> Vec<usize> {
        (self.representative_line() * self.grid.width()..).take(self.grid.width()).collect()
    }

    /// Simulates the representative line again with each assumption halved and doubled.
    pub fn test_assumptions(&mut self, profile: &Profile, prices: &Prices) -> Result<()> {
        for (name, apply) in ASSUMPTIONS {
            for (word, by) in [("halved", 0.5), ("doubled", 2.0)] {
                let adjust: &Adjustment = &move |settings| apply(settings, by);
                let line = self.grid.simulate(&self.representative_points(), profile, prices, adjust, &|| true)?;
                self.sensitivity.push(Sensitivity { assumption: format!("{name} {word}"), line });
            }
        }
        Ok(())
    }

    /// Runs the points on both sides of the representative line's boundaries, or its two ends, with `options`.
    pub async fn verify(&mut self, options: &Options) -> Result<()> {
        let points = self.representative_points();
        let line = &self.points[points[0]..][..points.len()];
        let turns = (0..2).flat_map(|measure| winner_ranges(line, measure)).filter(|range| range.first > 0);
        let mut beside: indexmap::IndexSet<_> = turns.flat_map(|range| [range.first - 1, range.first]).collect();
        if beside.is_empty() {
            beside.extend([0, line.len() - 1]);
        }
        let chosen: Vec<_> = beside
            .into_iter()
            .filter(|&at| !line[at].cells.is_empty())
            .take(MAX_VERIFIED)
            .map(|at| points[at])
            .collect();
        for point in chosen {
            self.verified.push((point, self.grid.run(point, options).await?.0));
        }
        self.verified.sort_by_key(|(point, _)| *point);
        Ok(())
    }

    pub fn is_confirmed(&self) -> bool {
        self.verified.iter().all(|(point, real)| real.best == self.points[*point].best)
    }
}

//! A run with its computed rows, which is the input of every format.

use std::sync::OnceLock;

use rayon::prelude::*;
use rust_decimal::prelude::ToPrimitive;

use super::text::count;

use crate::analysis::{Breakdown, Measure, Parts, Row, Sample, Verdict};
use crate::pricing::Prices;
use crate::trial::{Run, Source};

/// How many rows fit side by side in a table, or in one chart.
const MAX_FEATURED: usize = 12;

pub struct Report<'a> {
    pub run: &'a Run,
    pub prices: &'a Prices,
    pub rows: Vec<Row<'a>>,
    causes: OnceLock<Vec<Parts>>,
}

impl<'a> Report<'a> {
    pub fn new(run: &'a Run, prices: &'a Prices) -> Self {
        Self { run, prices, rows: Row::all(run, prices), causes: OnceLock::new() }
    }

    /// The same run, for a format that writes the rows itself.
    pub(super) fn without_rows(&self) -> Self {
        Self { rows: Vec::new(), causes: OnceLock::new(), ..*self }
    }

    pub(super) fn title(&self) -> &str {
        self.run.provenance.scenario.as_deref().unwrap_or("What the agents cost")
    }

    /// The row that the others are compared with. Imported conversations do different work, so they have none.
    pub fn baseline(&self) -> Option<&Row<'a>> {
        self.rows.first().filter(|_| self.rows.len() > 1 && self.run.provenance.origin() != Source::Import)
    }

    pub fn verdict(&self, measure: Measure) -> Option<Verdict<'a>> {
        self.baseline().map(|_| Verdict::of(&self.rows, &self.run.provenance, measure))
    }

    pub(super) fn sample(&self, row: &Row, measure: Measure) -> Option<Sample> {
        measure.sample(row, &self.run.provenance)
    }

    /// Each row's mean cost by cause.
    pub(super) fn causes(&self) -> &[Parts] {
        self.causes.get_or_init(|| self.rows.par_iter().map(|row| Breakdown::Cause.of_row(row, self.prices)).collect())
    }

    pub(super) fn parts(&self, row: usize, breakdown: Breakdown) -> Parts {
        match breakdown {
            Breakdown::Cause => self.causes()[row].clone(),
            _ => breakdown.of_row(&self.rows[row], self.prices),
        }
    }

    /// The rows that charts and details show, and a note if that is not all: the baseline and the costliest.
    pub(super) fn featured(&self) -> (Vec<usize>, Option<String>) {
        let mut shown = Vec::from_iter(0..self.rows.len());
        if shown.len() <= MAX_FEATURED {
            return (shown, None);
        }
        shown[usize::from(self.baseline().is_some())..].sort_by_cached_key(|&at| -self.rows[at].cost().known);
        shown.truncate(MAX_FEATURED);
        let all = count(self.rows.len() as f64);
        (shown, Some(format!("Only the costliest of {all} rows are shown. --format json has them all.")))
    }

    fn ratio(&self, row: &Row, figure: impl Fn(&Row) -> Option<f64>) -> Option<f64> {
        Some(figure(row)? / figure(self.baseline()?)?).filter(|ratio| ratio.is_finite())
    }

    pub(super) fn time_ratio(&self, row: &Row) -> Option<f64> {
        self.ratio(row, |row| row.time_s())
    }

    pub(super) fn cost_ratio(&self, row: &Row) -> Option<f64> {
        self.ratio(row, |row| row.cost().if_exact()?.to_f64())
    }
}

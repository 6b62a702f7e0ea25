//! The trials of one variant, and their means.

use indexmap::IndexMap;
use rayon::prelude::*;
use rust_decimal::Decimal;
use rustc_hash::FxHashMap;

use super::Metrics;
use crate::pricing::{Cost, Prices};
use crate::trial::{Count, Run, Trial};

/// A variant, or for an import a conversation.
#[derive(Clone, Debug)]
pub struct Row<'a> {
    pub variant: &'a str,
    pub trials: Vec<MeasuredTrial<'a>>,
    /// Trials that were stopped from outside and run again on resuming. They say nothing about the variant.
    pub superseded: Vec<MeasuredTrial<'a>>,
}

#[derive(Clone, Debug)]
pub struct MeasuredTrial<'a> {
    pub trial: &'a Trial,
    pub metrics: Metrics,
}

impl<'a> Row<'a> {
    /// A row for each variant of the run, in order, even for one without a trial.
    pub fn all(run: &'a Run, prices: &Prices) -> Vec<Self> {
        let variants = run.provenance.variants.iter();
        let mut groups: IndexMap<&str, Vec<&Trial>> = variants.map(|name| (name.as_str(), Vec::new())).collect();
        for trial in &run.trials {
            groups.entry(&trial.variant).or_default().push(trial);
        }
        Vec::from_iter(groups).into_par_iter().map(|(variant, trials)| Self::of(variant, &trials, prices)).collect()
    }

    pub fn of(variant: &'a str, trials: &[&'a Trial], prices: &Prices) -> Self {
        let last_attempts: FxHashMap<u32, usize> = trials.iter().map(|trial| trial.number).zip(0..).collect();
        let mut row = Self { variant, trials: Vec::new(), superseded: Vec::new() };
        for (place, &trial) in trials.iter().enumerate() {
            let is_superseded = place < last_attempts[&trial.number] && trial.failed_from_outside();
            let list = if is_superseded { &mut row.superseded } else { &mut row.trials };
            list.push(MeasuredTrial { trial, metrics: Metrics::of(trial, prices) });
        }
        row
    }

    /// The trials whose figures count.
    pub fn complete(&self) -> impl Iterator<Item = &MeasuredTrial<'a>> + Clone {
        self.trials.iter().filter(|measured| measured.trial.is_complete())
    }

    pub fn failed(&self) -> usize {
        self.trials.len() - self.complete().count()
    }

    /// How many trials are complete and met every expectation.
    pub fn passed(&self) -> usize {
        self.trials.iter().filter(|measured| measured.trial.passed()).count()
    }

    /// The mean of a figure, unless a complete trial lacks it or none is complete.
    pub fn mean(&self, figure: impl Fn(&Metrics) -> Option<f64>) -> Option<f64> {
        let total: f64 = self.complete().map(|measured| figure(&measured.metrics)).sum::<Option<_>>()?;
        let count = self.complete().count();
        (count > 0).then(|| total / count as f64)
    }

    /// The mean of an amount over the complete trials.
    pub fn mean_cost(&self, amount: impl Fn(&MeasuredTrial) -> Cost) -> Cost {
        shared(self.complete().map(amount).sum(), self.complete().count())
    }

    /// The mean cost of the complete trials. Where all were cut short, what those spent is a lower bound on it.
    pub fn cost(&self) -> Cost {
        if self.complete().next().is_none() {
            let spent: Cost = self.trials.iter().map(|measured| measured.metrics.cost).sum();
            return shared(spent + Cost::UNCOUNTED, self.trials.len());
        }
        self.mean_cost(|measured| measured.metrics.cost)
    }

    pub fn time_s(&self) -> Option<f64> {
        self.mean(|metrics| Some(metrics.time_ms? as f64 / 1000.0))
    }

    /// The mean of each bucket, in the order of [`crate::api::Tokens::BUCKETS`].
    pub fn tokens(&self) -> [Option<f64>; 5] {
        std::array::from_fn(|bucket| self.mean(|metrics| Some(metrics.tokens.buckets()[bucket] as f64)))
    }

    /// Whether every token of the complete trials was counted.
    pub fn is_counted(&self) -> bool {
        self.complete().all(|measured| measured.trial.is_counted())
    }

    /// The mean of the client's own totals.
    pub fn client_cost(&self) -> Cost {
        self.mean_cost(|measured| measured.trial.client_cost_usd.map_or(Cost::UNKNOWN, Cost::exact))
    }

    /// What every trial cost, failed ones included, for each trial that met its expectations.
    pub fn cost_per_pass(&self) -> Cost {
        shared(self.trials.iter().map(|measured| measured.metrics.cost).sum(), self.passed())
    }

    /// The part of a replay's mean cost that was estimated and not recorded, if any request changed.
    pub fn estimated(&self, prices: &Prices) -> Option<Cost> {
        let changes = |trial: &Trial| -> Vec<Cost> {
            let changed = trial.calls.iter().filter_map(|call| {
                let Count::Remetered { recorded } = &call.count else { return None };
                let before: Cost = recorded.iter().map(|charge| prices.cost(charge, trial.date_of(call))).sum();
                Some(trial.cost_of(call, prices) + Cost { known: -before.known, ..before })
            });
            changed.collect()
        };
        let changes: Vec<Cost> = self.complete().flat_map(|measured| changes(measured.trial)).collect();
        (!changes.is_empty()).then(|| shared(changes.into_iter().sum(), self.complete().count()))
    }

    /// The complete trial of median cost, which stands for the row where only one can be shown.
    pub fn typical(&self) -> Option<&MeasuredTrial<'a>> {
        let mut trials: Vec<_> = self.complete().collect();
        trials.sort_by_key(|measured| measured.metrics.cost.known);
        trials.get(trials.len().saturating_sub(1) / 2).copied().or(self.trials.first())
    }
}

/// One of `among` equal shares of `total`.
pub(super) fn shared(total: Cost, among: usize) -> Cost {
    match total.known.checked_div(Decimal::from(among)) {
        Some(known) => Cost { known, ..total },
        None => Cost::UNKNOWN,
    }
}

/// A row's main figures, as means over its complete trials. A sweep keeps these and drops the trials.
#[derive(Clone, Debug, Default)]
pub struct RowSummary {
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

impl RowSummary {
    pub fn of(row: &Row) -> Self {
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

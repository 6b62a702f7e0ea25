//! Intervals for means of skewed, positive figures, and for their ratios.
//!
//! All of it is done on the logarithm of the mean, with Student's t. docs/reports.md gives
//! the coverage that this reaches.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, Median, Statistics};

/// The most trials that are worth suggesting.
pub const MAX_SUGGESTED_TRIALS: usize = 1000;
/// The normal quantile for an 80% chance of finding a difference that is there.
const POWER: f64 = 0.8416;

/// A 95% interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// One figure over independent trials.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub count: usize,
    pub mean: f64,
    pub median: f64,
    pub min: f64,
    pub max: f64,
    /// The standard deviation. One trial has none.
    pub deviation: Option<f64>,
    /// The variance of the logarithms.
    pub log_variance: f64,
}

impl Sample {
    pub fn of(values: &[f64]) -> Option<Self> {
        values.first()?;
        let (mean, min, max) = (values.mean(), Statistics::min(values), Statistics::max(values));
        let deviation = (values.len() > 1).then(|| if min < max { values.std_dev() } else { 0.0 });
        let log_variance = match deviation {
            None | Some(0.0) => 0.0,
            Some(_) if min > 0.0 => values.iter().map(|value| value.ln()).variance(),
            // Zero has no logarithm, so take the log-normal with this mean and deviation.
            Some(deviation) => (deviation / mean).powi(2).ln_1p(),
        };
        let median = Data::new(values.to_vec()).median();
        Some(Self { count: values.len(), mean, median, min, max, deviation, log_variance })
    }

    /// The variance of the logarithm of a mean of `count` such trials.
    fn error(&self, count: usize) -> f64 {
        let count = count as f64;
        let cox = self.log_variance / count + self.log_variance.powi(2) / (2.0 * (count - 1.0));
        // Cox's is too small where a fixed cost has a long tail on top. The delta method assumes no shape.
        cox.max(self.deviation.map_or(0.0, |deviation| (deviation / self.mean).powi(2) / count))
    }

    /// The interval of the mean. Trials that are all alike give none, since they have no variance.
    pub fn interval(&self) -> Option<Interval> {
        interval_around(self.mean, &[(self.error(self.count), self.count)])
    }

    /// The interval of this mean divided by that of `other`.
    pub fn ratio_interval(&self, other: &Self) -> Option<Interval> {
        interval_around(self.mean / other.mean, &[self, other].map(|sample| (sample.error(sample.count), sample.count)))
    }

    /// Whether the trials show that this mean is truly below that of `other`.
    pub fn is_surely_below(&self, other: &Self) -> bool {
        let repeated = self.count > 1 && other.count > 1;
        repeated && self.mean < other.mean && self.ratio_interval(other).is_none_or(|ratio| ratio.high < 1.0)
    }

    /// How many trials of each would probably tell the two apart, if they differ as much as they seem to.
    pub fn trials_to_tell(&self, other: &Self) -> Option<usize> {
        let difference = (self.mean / other.mean).ln().abs();
        let counts = Vec::from_iter(self.count.min(other.count) + 1..=MAX_SUGGESTED_TRIALS);
        let too_few = counts.partition_point(|&count| {
            let errors = [self, other].map(|sample| (sample.error(count), count));
            !error_and_quantile(&errors).is_some_and(|(error, quantile)| (quantile + POWER) * error <= difference)
        });
        counts.get(too_few).copied()
    }
}

fn interval_around(centre: f64, errors: &[(f64, usize)]) -> Option<Interval> {
    let (error, quantile) = error_and_quantile(errors)?;
    let factor = (error * quantile).exp();
    Some(Interval { low: centre / factor, high: centre * factor }).filter(|interval| interval.high.is_finite())
}

/// The standard error of a sum of estimates, and its t quantile on Welch's degrees of freedom.
fn error_and_quantile(errors: &[(f64, usize)]) -> Option<(f64, f64)> {
    let variance: f64 = errors.iter().map(|(error, _)| error).sum();
    let weight: f64 = errors.iter().map(|(error, count)| error.powi(2) / (*count as f64 - 1.0)).sum();
    // One trial, or no variance, gives NaN here. statrs is wrong for millions of degrees, where t is normal anyway.
    let freedom = (variance.powi(2) / weight).clamp(1.0, 10_000.0);
    Some((variance.sqrt(), StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(0.975)))
}

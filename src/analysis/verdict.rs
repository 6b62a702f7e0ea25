//! Which variant wins, and how surely.

use rust_decimal::prelude::ToPrimitive;

use super::{Metrics, Row, Sample};
use crate::trial::{Assumptions, Ending, Provenance, Ranking, Source};

/// A smaller lead is within the error of the token estimate and the latency model.
const LEAST_MODELLED_LEAD: f64 = 0.002;

/// What variants are ranked by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Cost,
    Time,
}

impl Measure {
    /// Dollars or seconds, if they are known in full.
    pub fn of(self, metrics: &Metrics) -> Option<f64> {
        match self {
            Self::Cost => metrics.cost.if_exact()?.to_f64(),
            Self::Time => Some(metrics.time_ms? as f64 / 1000.0),
        }
    }

    /// The figure over a row's independent trials. Modelled repeats are identical, and a replay adds no new sample.
    pub fn sample(self, row: &Row, provenance: &Provenance) -> Option<Sample> {
        let complete = row.complete().take(independent(provenance));
        Sample::of(&complete.map(|measured| self.of(&measured.metrics)).collect::<Option<Vec<_>>>()?)
    }
}

fn independent(provenance: &Provenance) -> usize {
    match &provenance.recording {
        _ if provenance.is_modelled() => 1,
        Some(recording) => independent(recording).min(recording.trials.max(1) as usize),
        None if provenance.source == Source::Replay => 1,
        None => usize::MAX,
    }
}

/// The variants in order of one measure.
#[derive(Clone, Debug)]
pub struct Verdict<'a> {
    /// Lowest first.
    pub ranked: Vec<(&'a str, Sample)>,
    pub unranked: Vec<(&'a str, Unranked)>,
    pub outcome: Standing<'a>,
}

/// Why a variant cannot win.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unranked {
    NoTrial,
    Failed,
    Unmet,
    /// It stopped at a cap or an error, with its work undone.
    CutShort,
    /// The figure is unknown, or only a lower bound.
    Unknown,
}

/// How the lowest variant stands against the rest.
#[derive(Clone, Debug, PartialEq)]
pub enum Standing<'a> {
    /// Fewer than two variants can be ranked.
    NoContest,
    Wins,
    /// The lowest variant loses when one of the scenario's defaults moves within its range. Holds who wins then.
    Depends(Vec<(&'a str, Ranking)>),
    /// These have the same figure, or a modelled one that is too near to tell apart.
    Level(Vec<&'a str>),
    /// A variant has one measured trial, which says nothing about chance.
    Unrepeated,
    /// These may be as low. About `more` further trials of each would tell, unless it takes too many.
    Unsure {
        rivals: Vec<&'a str>,
        more: Option<usize>,
    },
}

impl<'a> Verdict<'a> {
    pub fn of(rows: &[Row<'a>], provenance: &Provenance, measure: Measure) -> Self {
        let (mut ranked, mut unranked) = (Vec::new(), Vec::new());
        for row in rows {
            match measure.sample(row, provenance) {
                _ if row.trials.is_empty() => unranked.push((row.variant, Unranked::NoTrial)),
                _ if row.failed() > 0 => unranked.push((row.variant, Unranked::Failed)),
                _ if row.passed() < row.trials.len() => unranked.push((row.variant, Unranked::Unmet)),
                _ if row.trials.iter().any(|measured| measured.trial.ending != Ending::Completed) => {
                    unranked.push((row.variant, Unranked::CutShort))
                }
                None => unranked.push((row.variant, Unranked::Unknown)),
                Some(sample) => ranked.push((row.variant, sample)),
            }
        }
        ranked.sort_by(|(_, one), (_, other)| one.mean.total_cmp(&other.mean));
        let mut outcome = Standing::of(&ranked, provenance.is_modelled());
        if let (Standing::Wins, Some(Assumptions::Tested(rankings))) = (&outcome, provenance.assumptions()) {
            let upset = |ranking: &Ranking| {
                let order = if measure == Measure::Cost { &ranking.by_cost } else { &ranking.by_time };
                let (first, _) = order.iter().find_map(|name| ranked.iter().find(|(ranked, _)| ranked == name))?;
                (*first != ranked[0].0).then(|| (*first, ranking.clone()))
            };
            let upsets: Vec<_> = rankings.iter().filter_map(upset).collect();
            let near =
                ranked[1..].iter().filter(|(_, other)| other.mean < ranked[0].1.mean * (1.0 + LEAST_MODELLED_LEAD));
            let near: Vec<_> = near.map(|(name, _)| *name).collect();
            if !upsets.is_empty() {
                outcome = Standing::Depends(upsets);
            } else if !near.is_empty() {
                outcome = Standing::Level(near);
            }
        }
        Self { outcome, ranked, unranked }
    }

    pub fn winner(&self) -> Option<&'a str> {
        (self.outcome == Standing::Wins).then(|| self.ranked[0].0)
    }
}

impl<'a> Standing<'a> {
    /// A winner must be below every other variant, so more variants bring no more false winners.
    pub fn of(ranked: &[(&'a str, Sample)], modelled: bool) -> Self {
        let [(_, best), others @ ..] = ranked else { return Self::NoContest };
        let beaten = |other: &Sample| if modelled { best.mean < other.mean } else { best.is_surely_below(other) };
        let rivals = || others.iter().filter(|(_, other)| !beaten(other));
        let names = rivals().map(|(name, _)| *name).collect::<Vec<_>>();
        let is_same = |other: &Sample| other.min == best.max && other.max == best.min;
        if others.is_empty() {
            Self::NoContest
        } else if names.is_empty() {
            Self::Wins
        } else if !modelled && ranked.iter().any(|(_, sample)| sample.count == 1) {
            Self::Unrepeated
        } else if rivals().all(|(_, other)| is_same(other)) {
            Self::Level(names)
        } else {
            let more = |other: &Sample| Some(best.trials_to_tell(other)? - best.count.min(other.count));
            Self::Unsure { rivals: names, more: rivals().try_fold(0, |most, (_, other)| Some(more(other)?.max(most))) }
        }
    }
}

/// The intervals and verdicts, on seeded trials whose truth is known. `--nocapture` prints the rates.
#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_chacha::rand_core::{Rng, SeedableRng};
    use statrs::distribution::{ContinuousCDF, Normal};

    use super::*;
    use crate::analysis::Interval;

    const ROUNDS: usize = 2000;

    /// A name, the figure at a quantile, and the true mean.
    type Shape = (&'static str, fn(f64) -> f64, f64);

    fn normal(quantile: f64) -> f64 {
        Normal::standard().inverse_cdf(quantile)
    }

    const SHAPES: [Shape; 4] = [
        ("log-normal 0.25", |quantile| (0.25 * normal(quantile) - 0.03125).exp(), 1.0),
        ("log-normal 0.5", |quantile| (0.5 * normal(quantile) - 0.125).exp(), 1.0),
        ("log-normal 1", |quantile| (normal(quantile) - 0.5).exp(), 1.0),
        ("floor and tail", |quantile| 1.0 - quantile.ln(), 2.0),
    ];

    fn draw(random: &mut ChaCha8Rng, shape: fn(f64) -> f64, count: usize, scale: f64) -> Sample {
        let mut quantile = || (f64::from(random.next_u32()) + 0.5) / 2_f64.powi(32);
        Sample::of(&Vec::from_iter((0..count).map(|_| scale * shape(quantile())))).unwrap()
    }

    fn percent(mut happens: impl FnMut(&mut ChaCha8Rng) -> bool) -> f64 {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        (0..ROUNDS).filter(|_| happens(&mut random)).count() as f64 * 100.0 / ROUNDS as f64
    }

    #[test]
    fn intervals_cover_the_truth_and_equal_variants_seldom_get_a_winner() {
        let holds =
            |interval: Option<Interval>, truth| interval.is_some_and(|span| (span.low..=span.high).contains(&truth));
        let mut rates = Vec::new();
        for (name, shape, truth) in SHAPES {
            for count in [3, 5, 20] {
                let mean = percent(|random| holds(draw(random, shape, count, 1.0).interval(), truth));
                let ratio = percent(|random| {
                    holds(draw(random, shape, count, 3.0).ratio_interval(&draw(random, shape, count, 1.0)), 3.0)
                });
                let [two, four] = [2, 4].map(|variants| {
                    percent(|random| {
                        let mut ranked = Vec::from_iter((0..variants).map(|_| ("", draw(random, shape, count, 1.0))));
                        ranked.sort_by(|(_, one), (_, other)| one.mean.total_cmp(&other.mean));
                        Standing::of(&ranked, false) == Standing::Wins
                    })
                });
                println!("| {name} | {count} | {mean:.1}% | {ratio:.1}% | {two:.1}% | {four:.1}% |");
                rates.push((mean, ratio, two.max(four)));
            }
        }
        for (mean, ratio, false_winners) in rates {
            assert!((89.5..97.5).contains(&mean) && (93.5..99.5).contains(&ratio) && false_winners < 6.0);
        }
    }

    #[test]
    fn the_suggested_number_of_trials_usually_tells_the_variants_apart() {
        let (_, shape, _) = SHAPES[0];
        let mut random = ChaCha8Rng::seed_from_u64(2);
        let [low, high] = [1.0, 1.2].map(|scale| Sample { count: 3, ..draw(&mut random, shape, 20_000, scale) });
        let needed = low.trials_to_tell(&high).unwrap();
        let told =
            percent(|random| draw(random, shape, needed, 1.0).is_surely_below(&draw(random, shape, needed, 1.2)));
        assert!((72.0..88.0).contains(&told), "{needed} trials told them apart {told}% of the time");
    }
}

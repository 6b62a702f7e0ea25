//! Which variant wins, and how surely.

use rust_decimal::prelude::ToPrimitive;

use super::{Metrics, Row, Sample};
use crate::trial::{Ending, Provenance, Source};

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

    /// The figure over a row's independent trials. A model repeats itself, and a replay repeats its recording.
    pub fn sample(self, row: &Row, provenance: &Provenance) -> Option<Sample> {
        let complete = row.complete().take(independent(provenance));
        Sample::of(&complete.map(|scored| self.of(&scored.metrics)).collect::<Option<Vec<_>>>()?)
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
    /// These have the very same figure.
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
                _ if row.trials.iter().any(|scored| scored.trial.ending != Ending::Completed) => {
                    unranked.push((row.variant, Unranked::CutShort))
                }
                None => unranked.push((row.variant, Unranked::Unknown)),
                Some(sample) => ranked.push((row.variant, sample)),
            }
        }
        ranked.sort_by(|(_, one), (_, other)| one.mean.total_cmp(&other.mean));
        Self { outcome: Standing::of(&ranked, provenance.is_modelled()), ranked, unranked }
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

//! One conversation under every variant. A difference is the changed rerun less the unchanged one, so what the rerun
//! gets wrong in both cancels out.

use super::calls::Logged;
use super::cases::cases;
use super::change::{Basis, Change};
use super::difference::Difference;
use super::extract::segments;
use super::figures::{Figures, NO_PRICE};
use super::lifetime::reprice;
use super::overheads::ModelOverheads;
use super::ranges::difference;
use super::rerun::Rerunner;
use super::segment::Segment;
use super::settings::applied_slowness;
use crate::analysis::Metrics;
use crate::pricing::Bound;
use crate::scenario::Subagents;
use crate::sim::Unmodelled;
use crate::trial::Trial;

/// What a variant does to one conversation.
#[derive(Clone, Debug)]
pub enum Effect {
    Unchanged,
    Changed(Difference),
    /// With the reason.
    Unknown(String),
}

#[derive(Debug)]
pub struct Conversation<'a> {
    pub trial: &'a Trial,
    pub as_run: Metrics,
    /// The cost of the rerun with nothing changed and nothing corrected, which tells how well the model fits.
    pub rerun_usd: Option<f64>,
    /// One for each variant.
    pub effects: Vec<Effect>,
}

impl<'a> Conversation<'a> {
    pub fn of(trial: &'a Trial, variants: &[(&str, Change)], overheads: &ModelOverheads, rerunner: &Rerunner) -> Self {
        let (as_run, log) = (Metrics::of(trial, rerunner.prices), Logged::of(trial));
        let segments = segments(&log, overheads, rerunner.prices);
        let run = |segment: &Segment, is_solo: bool| {
            let rerun =
                rerunner.run(segment, is_solo).map_err(|Unmodelled(what)| format!("sim cannot model {what}"))?;
            Figures::of(rerun, &log, rerunner.prices)
        };
        let unchanged: Vec<_> = segments.iter().map(|segment| run(segment, false)).collect();
        let modelled = |change: &Change| -> Result<Option<Difference>, String> {
            let mut sum: Option<Difference> = None;
            for (segment, unchanged) in segments.iter().zip(&unchanged) {
                let cases = cases(segment, change, rerunner.profile);
                if cases.is_empty() {
                    continue;
                }
                let (unchanged, is_solo) = (unchanged.as_ref()?, change.subagents == Some(Subagents::None));
                let corrected = |case| Ok(run(case, is_solo)?.corrected(unchanged, segment));
                let changed = cases.iter().map(corrected).collect::<Result<Vec<_>, String>>()?;
                let mut own = difference(&unchanged.clone().corrected(unchanged, segment), &changed, change);
                own.time_s = own.time_s.map(|time_s| time_s * segment.slowness / applied_slowness(segment));
                *sum.get_or_insert_default() += &own;
            }
            Ok(sum)
        };
        let effect = |(_, change): &(_, Change)| {
            let found = match change.basis() {
                Basis::SameCalls => Ok(reprice(&log, change, rerunner.prices)),
                _ => modelled(change),
            };
            match found {
                Ok(None) => Effect::Unchanged,
                Ok(Some(_)) if as_run.cost.bound == Bound::Unknown => Effect::Unknown(NO_PRICE.to_owned()),
                Ok(Some(difference)) => Effect::Changed(difference),
                Err(reason) => Effect::Unknown(reason),
            }
        };
        let effects = variants.iter().map(effect).collect();
        let costs = unchanged.iter().map(|figures| Some(figures.as_ref().ok()?.cost_usd()));
        Self { trial, as_run, rerun_usd: costs.sum::<Option<f64>>().filter(|_| !segments.is_empty()), effects }
    }
}

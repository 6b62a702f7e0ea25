//! Fits the scripted model's figures to real conversations. docs/calibration.md describes the method.

mod file;
mod latency;
mod mean;
mod observations;
mod recorded;
mod spread;

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

pub use file::{Origin, Section};
pub use latency::HeldOut;
pub use recorded::fill_in_details;

use crate::pricing::model_version;
use crate::scenario::{Calibration, Field, Fitted, ModelFigures};
use crate::trial::Trial;
use observations::{Observations, Quantity};

/// The family whose figures a model of no known family gets.
const USUAL_FAMILY: &str = "sonnet";
const OTHER_MODELS: &str = "other";

/// A calibration, and what it rests on.
pub struct Fit {
    calibration: Calibration,
    /// The section and key of each figure that was fitted. The others are defaults or assumed.
    fitted: BTreeSet<(String, &'static str)>,
    /// For each model whose latency was fitted, how well that predicts conversations left out of the fit.
    pub held_out: BTreeMap<String, HeldOut>,
    pub conversations: usize,
    pub calls: usize,
    /// The calls without an exact output count, whose output and time were not fitted.
    pub inexact_calls: usize,
}

impl Fit {
    pub fn of(mut trials: Vec<Trial>) -> Self {
        trials.par_iter_mut().for_each(recorded::fill_in_details);
        let all: Vec<Observations> = trials.par_iter().map(Observations::of).collect();
        let mut fit = Self {
            calibration: Calibration::clone(Calibration::built_in()),
            fitted: BTreeSet::new(),
            held_out: BTreeMap::new(),
            conversations: trials.len(),
            calls: all.iter().map(|one| one.calls).sum(),
            inexact_calls: all.iter().map(|one| one.inexact_calls).sum(),
        };
        fit.fit_work(&all);
        fit.fit_models(&all);
        fit.assume_families();
        fit
    }

    /// Every figure, in the order of the file.
    pub fn sections(&self) -> Vec<Section> {
        file::sections(self.calibration.clone(), &self.fitted)
    }

    /// The text of the calibration file.
    pub fn to_toml(&self) -> String {
        file::text(&self.sections())
    }

    fn fit_work(&mut self, all: &[Observations]) {
        let quantities = [
            Quantity::CallsPerResponse,
            Quantity::Output,
            Quantity::Brief,
            Quantity::Report,
            Quantity::Reply,
            Quantity::Reread,
            Quantity::Summary,
        ];
        for (field, quantity) in self.calibration.work.fields().into_iter().zip(quantities) {
            self.fitted.extend(replace("work", mean_of(all, &quantity, field.2), field));
        }
        for (name, figures) in &mut self.calibration.tools {
            let quantities = [Quantity::ToolResult(name.into()), Quantity::ToolDuration(name.into())];
            for (field, quantity) in figures.fields().into_iter().zip(quantities) {
                self.fitted.extend(replace(&format!("tools.{name}"), mean_of(all, &quantity, field.2), field));
            }
        }
    }

    fn fit_models(&mut self, all: &[Observations]) {
        let models: BTreeSet<_> = all.iter().flat_map(|one| one.timings.keys()).collect();
        for model in models {
            let timings: Vec<_> = all.iter().filter_map(|one| one.timings.get(model)).map(Vec::as_slice).collect();
            let mut figures = *self.calibration.model(model);
            if !self.calibration.models.contains_key(model.as_str()) {
                figures = assume(figures, [figures].into_iter());
            }
            let Some((fitted, held_out)) = latency::fit(&timings, &figures) else { continue };
            let thinking = mean_of(all, &Quantity::Thinking(model.clone()), &figures.thinking_share);
            for (field, new) in figures.fields().into_iter().zip(fitted.map(Some).into_iter().chain([thinking])) {
                self.fitted.extend(replace(&file::model_section(model), new, field));
            }
            self.calibration.models.insert(model.to_string(), figures);
            self.held_out.insert(model.to_string(), held_out);
        }
    }

    /// A model that was not measured follows the newest one of its family that was.
    fn assume_families(&mut self) {
        let models = &mut self.calibration.models;
        let is_measured = |(_, figures): &(&String, &ModelFigures)| figures.output_tokens_per_s.calls > 0;
        let measured = models.iter().filter(is_measured).filter(|(id, _)| id.starts_with("claude-"));
        let mut measured: Vec<_> = measured.map(|(id, figures)| (id.clone(), *figures)).collect();
        measured.sort_by_key(|(id, _)| model_version(id));
        for (id, figures) in &measured {
            let is_name = |part: &&str| part.starts_with(char::is_alphabetic);
            let Some(family) = id.split('-').skip(1).find(is_name) else { continue };
            let assumed = assume(*figures, measured.iter().map(|(_, other)| *other));
            models.insert(family.to_owned(), assumed);
            if family == USUAL_FAMILY {
                models.insert(OTHER_MODELS.to_owned(), assumed);
            }
        }
    }
}

fn mean_of(all: &[Observations], quantity: &Quantity, default: &Fitted) -> Option<Fitted> {
    mean::fit(&Vec::from_iter(all.iter().filter_map(|one| one.sums.get(quantity).copied())), default)
}

/// Puts a fitted figure, if there is one, in place of the default, and returns where it is.
fn replace(section: &str, new: Option<Fitted>, (key, allowed, figure): Field) -> Option<(String, &'static str)> {
    let new = new?;
    let [value, low, high] =
        [new.value, new.low, new.high].map(|number| spread::rounded(number).clamp(*allowed.start(), *allowed.end()));
    *figure = Fitted { value, low, high, calls: new.calls, error: new.error.map(|error| (error * 1e3).round() / 1e3) };
    Some((section.to_owned(), key))
}

/// The values of `newest`, marked as assumed, with ranges that span those of all measured models.
fn assume(mut newest: ModelFigures, measured: impl Iterator<Item = ModelFigures>) -> ModelFigures {
    for mut other in measured {
        for ((.., own), (.., other)) in newest.fields().into_iter().zip(other.fields()) {
            *own =
                Fitted { low: own.low.min(other.low), high: own.high.max(other.high), calls: 0, error: None, ..*own };
        }
    }
    newest
}

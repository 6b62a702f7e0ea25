//! A calibration as a list of sections, and as the text of its file.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::scenario::{Calibration, Field, Fitted};

const HEADER: &str = "\
# Written by `agentfare calibrate`. Sizes are in tokens of the models from 4.7.
# low and high are the 10th and 90th percentile of the conversations' means. error is the relative error on
# conversations left out of the fit. A figure with calls = 0 is assumed.
";

/// Where a figure comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Fitted,
    /// The logs had too little, so it is the built-in figure.
    Default,
    /// No call measured it.
    Assumed,
}

/// A table of the file, such as `tools.Bash`.
pub struct Section {
    pub name: String,
    pub figures: Vec<(&'static str, Fitted, Origin)>,
}

pub fn model_section(model: &str) -> String {
    format!("models.{}", toml_edit::Key::new(model).display_repr())
}

/// `fitted` has the section and key of each figure that was fitted.
pub fn sections(mut calibration: Calibration, fitted: &BTreeSet<(String, &'static str)>) -> Vec<Section> {
    let section = |name: String, fields: &[Field]| {
        let origin = |key, figure: &Fitted| match figure.calls {
            0 => Origin::Assumed,
            _ if fitted.contains(&(name.clone(), key)) => Origin::Fitted,
            _ => Origin::Default,
        };
        Section {
            figures: fields.iter().map(|(key, _, figure)| (*key, **figure, origin(*key, figure))).collect(),
            name,
        }
    };
    let mut sections = vec![section("work".to_owned(), &calibration.work.fields())];
    sections.extend(calibration.tools.iter_mut().map(|(name, tool)| section(format!("tools.{name}"), &tool.fields())));
    sections.extend(calibration.models.iter_mut().map(|(name, model)| section(model_section(name), &model.fields())));
    sections
}

pub fn text(sections: &[Section]) -> String {
    let mut text = HEADER.to_owned();
    for Section { name, figures } in sections {
        text += &format!("\n[{name}]\n");
        for (key, Fitted { value, low, high, calls, error }, origin) in figures {
            let error = error.map(|error| format!(", error = {error}")).unwrap_or_default();
            let comment = match origin {
                Origin::Fitted => "",
                Origin::Default => " # default",
                Origin::Assumed => " # assumed",
            };
            text += &format!(
                "{key} = {{ value = {value}, low = {low}, high = {high}, calls = {calls}{error} }}{comment}\n"
            );
        }
    }
    text
}

//! Scripts of real experiments, against what those cost with and without subagents. `--nocapture` prints the errors.

use std::collections::{BTreeMap, HashMap};
use std::process::Command;

use serde::Deserialize;

use crate::sample;
use crate::support::{Exits, Folder, agentfare};

#[derive(Deserialize)]
pub struct Member {
    pub pair: u32,
    pub arm: String,
    pub path: String,
}

#[derive(Deserialize)]
pub struct Kata {
    pub path: String,
    model: String,
    pub usd: f64,
    pub seconds: f64,
    subagents: f64,
}

pub fn rows<T: serde::de::DeserializeOwned>(name: &str) -> Vec<T> {
    csv::Reader::from_path(sample(name)).unwrap().deserialize().map(Result::unwrap).collect()
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2].midpoint(values[(values.len() - 1) / 2])
}

/// The median error of guessing that each ratio is the median of the others.
pub fn error_of_constant(ratios: &[f64]) -> f64 {
    let guess = |left_out| median(ratios.iter().enumerate().filter(|(at, _)| *at != left_out).map(|(_, ratio)| *ratio));
    median(ratios.iter().enumerate().map(|(at, real)| (guess(at) / real - 1.0).abs()))
}

/// A script of counts alone: every size and time is a default.
fn script(model: &str, subagents: f64, of_subagents: f64, of_lead: f64) -> String {
    let thinking = if model.ends_with("no-thinking") { "thinking_share = 0" } else { "" };
    let model: Vec<_> = model.split('-').enumerate().take_while(|(at, part)| *at == 0 || part.len() == 1).collect();
    let model: Vec<_> = model.into_iter().map(|(_, part)| part).collect();
    let (items, steps) = (subagents.round(), (of_subagents / subagents - 1.0).round().max(1.0));
    let repeat = ((of_lead - subagents - 1.0) / 6.0).round().max(1.0);
    let own = ["Read", "Edit", "Bash"].map(|tool| format!("{{ tool = '{tool}', repeat = {repeat} }}")).join(", ");
    format!(
        "prompt = 'Go.'\nmodel = 'claude-{}'\nwarm_start = true\nallowed_tools = ['Bash', 'Edit']\n\
         variants = {{ solo.subagents = 'none', subagents.subagents = 'foreground' }}\n\
         [script]\norder = 'sequential'\nitems = {items}\nstep_count = {steps}\n{thinking}\n\
         steps = [{{ tool = 'Read' }}, {{ tool = 'Edit' }}, {{ tool = 'Bash' }}]\nbefore = [{own}]\nafter = [{own}]",
        model.join("-")
    )
}

#[test]
fn sequential_scripts_come_near_the_ratios_of_real_experiments() {
    let folder = Folder::new();
    Command::new("tar").arg("-xJf").arg(sample("real/katas.tar.xz")).arg("-C").arg(&*folder).exits(0);
    let katas: HashMap<_, _> =
        rows::<Kata>("real/katas.csv").into_iter().map(|kata| (kata.path.clone(), kata)).collect();
    let mut pairs = BTreeMap::<u32, [Vec<&Kata>; 2]>::new();
    for Member { pair, arm, path } in rows("real/pairs.csv") {
        pairs.entry(pair).or_default()[usize::from(arm == "subagents")].push(&katas[&path]);
    }
    // The real and the modelled ratio of each pair, in cost and in time.
    let mut ratios = [Vec::new(), Vec::new()];
    for (pair, [solo, delegating]) in &pairs {
        let mean =
            |arm: &[&Kata], figure: fn(&Kata) -> f64| arm.iter().copied().map(figure).sum::<f64>() / arm.len() as f64;
        let logs = delegating.iter().map(|kata| folder.join("katas").join(&kata.path));
        let summary = &agentfare().arg("import").args(logs).arg("--format=json").exits(0).json()["summary"];
        let [all, of_subagents] =
            ["total", "subagents"].map(|part| summary[part]["api_calls"].as_f64().unwrap() / delegating.len() as f64);
        let subagents = mean(delegating, |kata| kata.subagents);
        let scenario =
            Folder::with_scenario(&script(&delegating[0].model, subagents, of_subagents, all - of_subagents));
        let row = &agentfare().arg("run").arg(&*scenario).arg("--format=json").exits(0).json()["rows"][1];
        let figures: [(_, fn(&Kata) -> f64); 2] =
            [("cost_ratio", |kata| kata.usd), ("time_ratio", |kata| kata.seconds)];
        for (ratios, (field, figure)) in ratios.iter_mut().zip(figures) {
            let (real, modelled) = (mean(delegating, figure) / mean(solo, figure), row[field].as_f64().unwrap());
            println!("pair {pair}, {subagents:.0} subagents: {field} {real:.2}, modelled {modelled:.2}");
            ratios.push((real, modelled));
        }
    }
    for (measure, ratios) in ["cost", "time"].into_iter().zip(ratios) {
        let error = median(ratios.iter().map(|(real, modelled)| (modelled / real - 1.0).abs()));
        let of_constant = error_of_constant(&Vec::from_iter(ratios.iter().map(|(real, _)| *real)));
        println!("{measure}: median error {:.0}%, of a constant {:.0}%", error * 100.0, of_constant * 100.0);
        assert!(error < of_constant, "{measure}: {ratios:?}");
    }
}

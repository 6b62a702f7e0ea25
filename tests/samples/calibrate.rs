//! The defaults are the fit to the real conversations, and a fit predicts conversations that it has not seen.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::sample;
use crate::support::{Exits, Folder, agentfare, root};

pub fn unpacked(archives: &[&str]) -> Folder {
    let folder = Folder::new();
    for name in archives {
        Command::new("tar").arg("-xJf").arg(sample(&format!("real/{name}.tar.xz"))).arg("-C").arg(&*folder).exits(0);
    }
    folder
}

fn calibrate(paths: &[impl AsRef<Path>]) -> String {
    let folder = Folder::new();
    let file = folder.join("fit.toml");
    agentfare().arg("calibrate").args(paths.iter().map(AsRef::as_ref)).arg("--out").arg(&file).exits(0);
    std::fs::read_to_string(file).unwrap()
}

#[test]
fn the_defaults_are_what_calibrate_writes_with_the_datas_credit() {
    let fitted = calibrate(&[unpacked(&["katas", "interactive"])]);
    assert!(!fitted.contains("# default"), "a figure rests on the old defaults and not on the data");
    let defaults = std::fs::read_to_string(root().join("src/scenario/calibration.toml")).unwrap();
    let header = defaults.strip_suffix(&fitted).expect("the defaults are stale: run scripts/calibrate");
    assert!(header.lines().all(|line| line.starts_with('#')));
    let sources = std::fs::read_to_string(sample("SOURCES.tsv")).unwrap();
    for archive in ["real/katas.tar.xz", "real/interactive.tar.xz"] {
        let source = Vec::from_iter(sources.lines().find(|line| line.starts_with(archive)).unwrap().split('\t'));
        assert!([source[1], source[3], source[4]].iter().all(|credit| header.contains(credit)), "{archive}");
    }
}

/// For each model that `fit` has an entry for, the predicted time of the calls in `logs` over their real time.
/// Calls with a placeholder count only if `with_estimates`.
fn time_ratios(fit: &str, logs: &[PathBuf], with_estimates: bool) -> BTreeMap<String, f64> {
    let models = &toml::from_str::<Value>(fit).unwrap()["models"];
    let mut totals: BTreeMap<String, (f64, f64)> = BTreeMap::new();
    for call in
        agentfare::import::import(logs, Default::default()).unwrap().run.trials.iter().flat_map(|one| &one.calls)
    {
        let known = models.as_object().unwrap().iter().find(|(id, _)| call.model.starts_with(id.as_str()));
        let Some((id, model)) = known.filter(|_| with_estimates || call.estimated_output.is_none()) else { continue };
        let (value, tokens) = (|key: &str| model[key]["value"].as_f64().unwrap(), call.tokens());
        let (predicted, real) = totals.entry(id.clone()).or_default();
        *predicted += value("first_token_ms") / 1000.0
            + (tokens.prompt() - tokens.cache_read) as f64 / value("prefill_tokens_per_s")
            + call.estimated_output.unwrap_or(tokens.output) as f64 / value("output_tokens_per_s");
        *real += (call.ended.unwrap().ms - call.sent.ms) as f64 / 1000.0;
    }
    totals.into_iter().map(|(id, (predicted, real))| (id, predicted / real)).collect()
}

#[track_caller]
fn assert_within_a_fifth(ratios: &BTreeMap<String, f64>, models: usize) {
    println!("{ratios:.2?}");
    assert!(ratios.len() == models && ratios.values().all(|ratio| (0.8..=1.2).contains(ratio)), "{ratios:?}");
}

#[test]
fn half_of_the_runs_predict_each_models_time_in_the_other_half() {
    let folder = unpacked(&["katas"]);
    let mut runs: Vec<_> = std::fs::read_dir(folder.join("katas")).unwrap().map(|run| run.unwrap().path()).collect();
    runs.sort();
    let [even, odd] = [0, 1].map(|first| Vec::from_iter(runs.iter().skip(first).step_by(2).cloned()));
    for (fitted, left_out) in [(&even, &odd), (&odd, &even)] {
        let fit = calibrate(fitted);
        // A default has seen every run.
        assert!(!fit.lines().any(|line| line.starts_with("output_tokens_per_s") && line.ends_with("# default")));
        assert_within_a_fifth(&time_ratios(&fit, left_out, false), 7);
    }
}

/// These conversations have placeholders, so no latency rests on them.
#[test]
fn the_defaults_predict_each_measured_models_time_in_another_authors_logs() {
    let defaults = std::fs::read_to_string(root().join("src/scenario/calibration.toml")).unwrap();
    assert_within_a_fifth(&time_ratios(&defaults, &[unpacked(&["interactive"]).to_path_buf()], true), 2);
}

//! `whatif` and `init --from` on real conversations. `--nocapture` prints the errors that docs/whatif.md states.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use serde_json::Value;

use crate::calibrate::unpacked;
use crate::pairs::{Kata, Member, error_of_constant, median, rows};
use crate::support::{Exits, Folder, agentfare};

fn json(command: &str, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Value {
    agentfare().arg(command).args(args).arg("--format=json").exits(0).json()
}

fn figure(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// What an imported conversation cost, with estimates in place of any placeholders.
fn whole_cost(row: &Value) -> f64 {
    row["cost_estimate_usd"].as_f64().unwrap_or_else(|| figure(&row["cost_usd"]))
}

#[test]
fn an_unchanged_rerun_costs_what_the_conversation_did() {
    for archive in ["katas", "interactive"] {
        let folder = unpacked(&[archive]);
        let (found, imported) = (json("whatif", [&*folder]), json("import", [&*folder]));
        let both = found["conversations"].as_array().unwrap().iter().zip(imported["rows"].as_array().unwrap());
        // No interactive conversation has exact counts.
        let counted = both.filter(|(_, real)| archive == "interactive" || real["cost_bound"] == "exact");
        let error =
            median(counted.map(|(rerun, real)| (figure(&rerun["rerun_cost_usd"]) / whole_cost(real) - 1.0).abs()));
        println!("{archive}: a rerun's median error is {:.1}%", error * 100.0);
        assert!(error < 0.03);
        assert!(found["rows"].as_array().unwrap().iter().all(|row| row["notes"] == Value::Array(Vec::new())));
    }
}

#[test]
fn a_written_scenario_costs_what_the_conversation_did() {
    for (archive, every) in [("katas", 5), ("interactive", 1)] {
        let folder = unpacked(&[archive]);
        let mut paths: Vec<_> = folder.join(archive).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        let error = median(paths.iter().step_by(every).map(|path| {
            let scenario = Folder::new();
            agentfare().arg("init").arg(&*scenario).arg("--from").arg(path).exits(0);
            let (modelled, real) = (json("run", [&*scenario]), json("import", [path]));
            (figure(&modelled["rows"][0]["cost_usd"]) / whole_cost(&real["rows"][0]) - 1.0).abs()
        }));
        println!("{archive}: a scenario's median error is {:.1}%", error * 100.0);
        assert!(error < 0.03);
    }
}

#[test]
fn solo_comes_near_the_real_experiments_and_beats_a_constant() {
    let folder = unpacked(&["katas"]);
    let katas: BTreeMap<_, _> =
        rows::<Kata>("real/katas.csv").into_iter().map(|kata| (kata.path.clone(), kata)).collect();
    let mut pairs = BTreeMap::<u32, [Vec<&Kata>; 2]>::new();
    for Member { pair, arm, path } in rows("real/pairs.csv") {
        pairs.entry(pair).or_default()[usize::from(arm == "subagents")].push(&katas[&path]);
    }
    let predictions: Vec<_> = (pairs.values())
        .map(|[_, delegating]| json("whatif", delegating.iter().map(|kata| folder.join("katas").join(&kata.path))))
        .collect();
    let measures: [(_, _, fn(&Kata) -> f64); 2] =
        [("cost_usd", "cost_range", |kata| kata.usd), ("time_s", "time_range", |kata| kata.seconds)];
    for (field, range, real_figure) in measures {
        let (mut errors, mut ratios, mut widths, mut held, mut wrong) = (Vec::new(), Vec::new(), Vec::new(), 0, 0);
        for ([solo, delegating], found) in pairs.values().zip(&predictions) {
            let mean = |arm: &[&Kata]| arm.iter().copied().map(real_figure).sum::<f64>() / arm.len() as f64;
            let (row, real) = (&found["rows"][1], mean(solo));
            assert_eq!(row["variant"], "solo");
            let [low, likely, high] =
                [&row[range][0], &row[field], &row[range][1]].map(|sum| figure(sum) / delegating.len() as f64);
            errors.push((likely / real - 1.0).abs());
            ratios.push(real / mean(delegating));
            widths.push(high / low);
            held += usize::from((low..=high).contains(&real));
            let loser = if real < mean(delegating) { "dearer" } else { "cheaper" };
            wrong += usize::from(field == "cost_usd" && row["cost_verdict"] == loser);
        }
        let (error, constant, width) =
            (median(errors.into_iter()), error_of_constant(&ratios), median(widths.into_iter()));
        println!(
            "{field}: error {error:.3}, of a constant {constant:.3}, {held} held, width {width:.2}, {wrong} wrong"
        );
        assert!(error <= 0.2 && error < constant && held >= 9 && width <= 2.0 && wrong <= 1);
    }
}

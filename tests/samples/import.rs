//! Real logs and transcripts give the answers that were worked out for them.

use std::collections::HashMap;
use std::process::Command;

use serde_json::{Value, json};

use crate::sample;
use crate::support::{Exits, Folder, agentfare};

fn import(name: &str) -> Value {
    agentfare().arg("import").arg(sample(name)).args(["--format", "json"]).exits(0).json()
}

#[test]
fn stream_json_costs_what_the_cli_said() {
    for (name, cost, results, subagents) in [
        ("background-one", 0.406319, 2, 1),
        ("background-two", 0.7683115, 2, 2),
        ("foreground-explore", 0.0763163, 1, 1),
    ] {
        let row = &import(&format!("stream-json/{name}.jsonl"))["rows"][0];
        assert_eq!([&row["cost_usd"], &row["client_cost_usd"]], [cost; 2], "{name}");
        assert_eq!([&row["results"], &row["subagents"]], [results, subagents], "{name}");
        assert_eq!(row["cost_bound"], "exact", "{name}");
    }
}

#[test]
fn each_result_message_keeps_its_running_total() {
    for (name, totals) in [("background-one", ["0.2207835", "0.406319"]), ("background-two", ["0.408795", "0.7683115"])]
    {
        let paths = [sample(&format!("stream-json/{name}.jsonl"))];
        let run = agentfare::import::import(&paths, Default::default()).unwrap().run;
        let results = run.trials[0].results.iter().flatten();
        assert_eq!(Vec::from_iter(results.map(|result| result.total_cost_usd.unwrap().to_string())), totals);
    }
}

/// Calls; input, 1-hour writes, reads and output; and the bound.
#[track_caller]
fn holds(part: &Value, calls: u64, [input, written, read, output]: [u64; 4], bound: &str) {
    let tokens =
        json!({"input": input, "output": output, "cache_read": read, "cache_write_5m": 0, "cache_write_1h": written});
    assert_eq!([&part["api_calls"], &part["tokens"], &part["cost_bound"]], [&json!(calls), &tokens, &json!(bound)]);
}

#[test]
fn transcripts_give_their_calls_and_tokens() {
    let row = |name| import(&format!("transcripts/{name}.jsonl"))["rows"][0].take();
    holds(&row("agent-placeholder-output"), 3, [15, 42176, 34159, 3], "at_least");
    holds(&row("compaction"), 2, [6, 15018, 25506, 10], "at_least");
    holds(&row("interrupted"), 1, [3, 8244, 12753, 1], "at_least");
    holds(&row("api-error"), 0, [0; 4], "exact");
    assert_eq!(row("api-error")["cost_usd"], 0.0);
}

#[test]
fn a_subagent_nested_in_progress_records_is_counted() {
    let found = import("transcripts/nested-progress-records.jsonl");
    holds(&found["summary"]["by_model"]["claude-opus-4-6"], 12, [1576, 25842, 427286, 1586], "at_least");
    holds(&found["summary"]["by_model"]["claude-haiku-4-5"], 5, [24, 14285, 95343, 7], "at_least");
    holds(&found["subagents"][0], 5, [24, 14285, 95343, 7], "at_least");
}

#[test]
fn subagents_whose_files_are_missing_have_an_unknown_cost() {
    let found = import("transcripts/subagent-files-missing.jsonl");
    holds(&found["rows"][0], 2, [6150, 13890, 39355, 744], "at_least");
    let costs: Vec<_> = found["subagents"].as_array().unwrap().iter().map(|one| &one["cost_usd"]).collect();
    assert_eq!(costs, [&Value::Null; 3]);
}

#[test]
fn every_kata_costs_what_was_summed_independently() {
    let folder = Folder::new();
    Command::new("tar").arg("-xJf").arg(sample("real/katas.tar.xz")).arg("-C").arg(&*folder).exits(0);
    let mut runs = 0;
    for expected in csv::Reader::from_path(sample("real/katas.csv")).unwrap().deserialize() {
        let expected: HashMap<String, String> = expected.unwrap();
        let (name, figure) = (&expected["path"], |column: &str| expected[column].parse::<f64>().unwrap());
        let found =
            agentfare().arg("import").arg(folder.join("katas").join(name)).args(["--format", "json"]).exits(0).json();
        let total = &found["summary"]["total"];
        // The file has dollars to six places.
        assert!((total["cost_usd"].as_f64().unwrap() - figure("usd")).abs() < 0.000_000_51, "{name}: {total}");
        assert_eq!(total["api_calls"].as_f64(), Some(figure("calls")), "{name}");
        assert_eq!(found["subagents"].as_array().unwrap().len().to_string(), expected["subagents"], "{name}");
        runs += 1;
    }
    assert_eq!(runs, std::fs::read_dir(folder.join("katas")).unwrap().count());
}

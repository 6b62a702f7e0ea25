//! Stream-json, whose totals know more than its lines.

use serde_json::{Value, json};

use super::logs::*;
use crate::support::Exits;

fn background() -> Vec<Value> {
    vec![
        spawning(begun("m1", 1, 1000), "t1", "Explore", "Look"),
        task("task_started", "a1", "t1", "local_agent"),
        task("task_started", "b1", "t9", "local_bash"),
        result((1000, 100), (1000, 100)),
        of_spawn(begun("m2", 3, 2000), "t1"),
        task("task_notification", "a1", "t1", "local_agent"),
        begun("m3", 5, 1500),
        result((1500, 50), (4500, 350)),
    ]
}

#[test]
fn the_last_totals_replace_the_placeholders_also_on_standard_input() {
    let folder = Folder::new();
    folder.log("log.jsonl", &stream("s", background()));
    let log = std::fs::File::open(folder.join("log.jsonl")).unwrap();
    let row = &folder.import(&["-", "--format", "json"]).stdin(log).exits(0).json()["rows"][0];
    assert_eq!(
        ["cost_usd", "client_cost_usd", "subagent_cost_usd"].map(|field| &row[field]),
        [0.01875, 0.01875, 0.009]
    );
    assert_eq!(["results", "api_calls", "subagents"].map(|field| &row[field]), [2, 3, 1]);
    assert_eq!([&row["cost_bound"], &row["subagent_cost_bound"]], ["exact"; 2]);
}

#[test]
fn calls_that_only_the_totals_have_are_counted_and_given_to_nobody() {
    let folder = Folder::new();
    let mut lines = background();
    lines[7] = result((1500, 50), (9500, 350));
    let found = folder.log("log.jsonl", &stream("s", lines)).json(&["."]).json();
    assert_eq!(found["rows"][0]["cost_usd"], 0.03375);
    assert_eq!([&found["rows"][0]["cost_bound"], &found["subagents"][0]["cost_bound"]], ["exact", "at_least"]);
    assert_eq!(found["summary"]["by_agent_type"]["unattributed"]["tokens"]["input"], 5000);
}

#[test]
fn a_log_that_stops_while_work_goes_on_is_a_lower_bound() {
    for length in [1, 4, 7] {
        let folder = Folder::new();
        let ran = folder.log("log.jsonl", &stream("s", background().into_iter().take(length))).json(&["."]);
        assert_eq!(ran.column("cost_bound"), json!(["at_least"]), "after {length} lines");
    }
}

#[test]
fn a_resume_counts_once_whether_or_not_the_cli_carries_its_totals_on() {
    for total in [(3000, 300), (2000, 200)] {
        let folder = Folder::new();
        let first = stream("s", [begun("m1", 1, 1000), result((1000, 100), (1000, 100))]);
        folder.log("z.jsonl", &first).log("copy.jsonl", &first);
        let ran = folder.log("a.jsonl", &stream("s", [begun("m2", 60, 2000), result((2000, 200), total)])).json(&["."]);
        assert_eq!([ran.column("cost_usd"), ran.column("client_cost_usd")], [json!([0.0135]), json!([0.0135])]);
    }
}

#[test]
fn a_fork_does_not_count_the_totals_that_it_began_with() {
    let unsaid = result((2000, 200), (3000, 300));
    let said = with(unsaid.clone(), json!({"model_usage_since_last_result": model_usage((2000, 200))}));
    for last in [said, unsaid] {
        let folder = Folder::new();
        folder.log("first.jsonl", &stream("s", [begun("m1", 1, 1000), result((1000, 100), (1000, 100))]));
        let ran = folder.log("fork.jsonl", &stream("f", [begun("m2", 60, 2000), last])).json(&["."]);
        assert_eq!(ran.column("cost_usd"), json!([0.0045, 0.009]));
    }
}

#[test]
fn a_log_and_the_transcript_of_the_same_conversation_are_one_row() {
    let folder = Folder::new();
    folder.log("log.jsonl", &stream("s", [begun("m1", 1, 1000), result((1000, 100), (1000, 100))]));
    let ran = folder.log("s.jsonl", &transcript("s", [call("m1", 1, 1000, 100)])).json(&["."]);
    assert_eq!(ran.column("cost_usd"), json!([0.0045]));
}

#[test]
fn a_lone_result_keeps_the_lifetime_of_its_cache_writes_and_its_error() {
    let folder = Folder::new();
    let mut last = with(result((0, 0), (0, 0)), json!({"is_error": true, "result": "Overloaded"}));
    last["usage"]["cache_creation"] = json!({"ephemeral_1h_input_tokens": 1000});
    last["modelUsage"] = json!({MODEL: {"cacheCreationInputTokens": 1000}});
    let ran = folder.log("out.json", &stream("s", [last])).json(&["out.json"]);
    assert_eq!(ran.says("Overloaded").column("cost_usd"), json!([0.006]));
}

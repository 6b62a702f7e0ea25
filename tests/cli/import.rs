//! `agentfare import`, on logs that the tests write.

mod agents;
mod details;
mod files;
mod fuzz;
mod identity;
pub mod logs;
mod metered;
mod prices;
mod streams;
mod summary;
mod waits;

use serde_json::{Value, json};

use crate::support::{Exits, agentfare};
use logs::*;

#[test]
fn a_conversation_is_split_by_agent_type_model_and_start() {
    let folder = Folder::new();
    delegating(&folder);
    let found = folder.json(&["projects"]).json();
    let (row, summary) = (&found["rows"][0], &found["summary"]);
    assert_eq!(
        ["cost_usd", "cost_bound", "api_calls", "subagents", "results", "time_s"].map(|field| &row[field]),
        [&json!(0.033), &json!("exact"), &json!(5), &json!(2), &Value::Null, &json!(20.0)]
    );
    assert_eq!(summary["by_agent_type"]["lead"]["cost_usd"], 0.0105);
    assert_eq!(summary["by_model"][MODEL]["cost_usd"], 0.033);
    assert_eq!(summary["by_start"]["fork"]["cost_usd"], 0.0045);
    assert_eq!(summary["subagent_share"], 0.681818182);
    let fresh = &found["subagents"][0];
    assert_eq!(["cost_usd", "start_up_usd", "work_usd"].map(|field| &fresh[field]), [0.018, 0.006, 0.012]);
    folder.import(&["projects"]).exits(0).says("2 subagents: $0.0225, 68% of it").says("=Find 订单 <b>");
    folder.import(&["projects", "--format", "markdown"]).exits(0).says("订单 &lt;b&gt;");
    assert_eq!(folder.json(&["projects/p/s.jsonl"]).json(), found);
}

#[test]
fn an_import_is_a_run_that_report_opens() {
    let folder = Folder::new();
    delegating(&folder);
    let imported = folder.json(&["projects", "--out", "run"]);
    let reported = agentfare().arg("report").arg(folder.join("run")).args(["--format", "json"]).exits(0);
    assert_eq!(reported.json()["source"], "import");
    for field in ["variant", "cost_usd", "tokens", "time_s", "peak_concurrency"] {
        assert_eq!(reported.column(field), imported.column(field));
    }
    folder.import(&["projects", "--out", "run"]).exits(2).says("already holds a run");
}

#[test]
fn a_forked_conversation_counts_only_its_own_calls_in_any_order_of_files() {
    let folder = Folder::new();
    let spawn = |line| spawning(line, "t1", "Explore", "Look");
    folder.log("z.jsonl", &transcript("z", [prompt("Go.", 0), spawn(begun("m1", 1, 1000)), launched("t1", "a1", 2)]));
    let fork = [prompt("Go.", 0), spawn(call("m1", 1, 1000, 100)), launched("t1", "a1", 2), call("m2", 50, 2000, 0)];
    folder.log("a.jsonl", &transcript("a", fork));
    for paths in [["a.jsonl", "z.jsonl", "."], ["z.jsonl", "a.jsonl", "a.jsonl"]] {
        let ran = folder.json(&paths);
        assert_eq!(ran.column("variant"), json!(["z", "a"]));
        assert_eq!(ran.column("cost_usd"), json!([0.0045, 0.006]));
        assert_eq!(ran.column("subagents"), json!([1, 0]));
    }
}

#[test]
fn what_a_transcript_leaves_out_makes_a_lower_bound_in_every_format() {
    let state = json!({"type": "cost-state", "totalCostUSD": 0.5, "modelUsage": model_usage((9000, 1))});
    let compacted = json!({"type": "system", "subtype": "compact_boundary"});
    let whole = || call("m1", 1, 1000, 1);
    for lines in [vec![begun("m1", 1, 1000)], vec![whole(), compacted], vec![whole(), state]] {
        let folder = Folder::new();
        folder.log("s.jsonl", &transcript("s", lines));
        assert_eq!(folder.json(&["."]).column("cost_bound"), json!(["at_least"]));
        for (format, mark) in [("table", "≥ $0.0030"), ("markdown", "≥ $0.0030"), ("csv", "0.003015,at_least")] {
            folder.import(&[".", "--format", format]).exits(0).says(mark);
        }
    }
}

#[test]
fn a_subagent_without_its_file_has_an_unknown_cost_and_a_refused_one_is_none() {
    let folder = Folder::new();
    let spawn = |tool| spawning(call("m1", 1, 1000, 100), tool, "Explore", "Look");
    let refusal = returned("t2", 2, Some("Concurrent subagent limit reached"));
    folder.log("s.jsonl", &transcript("s", [spawn("t1"), spawn("t2"), launched("t1", "a1", 2), refusal]));
    let found = folder.json(&["."]).json();
    assert_eq!(found["rows"][0]["subagents"], 1);
    assert_eq!(found["rows"][0]["cost_bound"], "at_least");
    assert_eq!([&found["subagents"][0]["cost_usd"], &found["summary"]["subagent_share"]], [&Value::Null; 2]);
}

#[test]
fn a_subagent_is_described_by_its_meta_file_or_by_the_spawn_before_it() {
    let folder = Folder::new();
    let spawn = spawning(call("m1", 1, 1000, 0), "t1", "Plan", "Interrupted");
    folder.log("s.jsonl", &transcript("s", [spawn, returned("t1", 9, Some("Interrupted by the user"))]));
    folder.log("s/subagents/agent-a1.jsonl", &subagent("s", "a1", [call("m2", 2, 1000, 0)]));
    folder.log("s/subagents/agent-a2.jsonl", &subagent("s", "a2", [call("m3", 30, 2000, 0)]));
    folder.bytes("s/subagents/agent-a2.meta.json", r#"{"agentType": "reviewer", "description": "From a skill"}"#);
    folder.log("s/subagents/agent-acompact-1.jsonl", &subagent("s", "acompact-1", [call("m4", 40, 3000, 0)]));
    let found = folder.json(&["."]).json();
    assert_eq!(found["rows"][0]["subagents"], 2);
    for (agent_type, cost) in [("Plan", 0.003), ("reviewer", 0.006), ("side", 0.009)] {
        assert_eq!(found["summary"]["by_agent_type"][agent_type]["cost_usd"], cost);
    }
}

#[test]
fn each_call_is_priced_and_selected_by_its_own_day() {
    let folder = Folder::new();
    let on = |id, day: &str| {
        let mut line = with(call(id, 0, 0, 0), json!({"timestamp": format!("{day}T23:59:59Z")}));
        line["message"]["model"] = "claude-sonnet-5-5".into();
        line["message"]["usage"]["cache_read_input_tokens"] = 1_000_000.into();
        line
    };
    folder.log("s.jsonl", &transcript("s", [on("m1", "2026-10-07"), on("m2", "2026-10-08")]));
    assert_eq!(folder.json(&["."]).column("cost_usd"), json!([0.3]));
    assert_eq!(folder.json(&[".", "--until", "2026-10-07"]).column("cost_usd"), json!([0.2]));
    assert_eq!(folder.json(&[".", "--since", "2026-10-08"]).column("cost_usd"), json!([0.1]));
    assert_eq!(folder.json(&[".", "--since", "2026-10-09"]).column("cost_usd"), json!([]));
    folder.import(&[".", "--since", "2026-10-09", "--until", "2026-10-01"]).exits(2).says("--since is later");
}

#[test]
fn the_wait_for_the_next_prompt_is_not_the_conversations_time() {
    let folder = Folder::new();
    folder.log(
        "s.jsonl",
        &transcript("s", [prompt("a", 0), call("m1", 2, 1, 1), prompt("b", 600), call("m2", 603, 1, 1)]),
    );
    assert_eq!(folder.json(&["."]).column("time_s"), json!([5.0]));
}

#[test]
fn a_model_without_a_price_is_unknown_and_leaves_the_total_a_lower_bound() {
    let folder = Folder::new();
    let mut strange = call("m2", 9, 1000, 0);
    strange["message"]["model"] = "claude-next".into();
    folder.log("a.jsonl", &transcript("a", [call("m1", 1, 1000, 0)])).log("b.jsonl", &transcript("b", [strange]));
    assert_eq!(folder.json(&["."]).column("cost_usd"), json!([0.003, null]));
    folder.import(&["."]).exits(0).says("Total: ≥ $0.0030").says("No price for claude-next");
}

#[test]
fn many_conversations_give_a_short_summary_and_every_row_as_data() {
    let folder = Folder::new();
    for number in 0..300 {
        let (id, agent_type) = (format!("s{number}"), format!("type-{}", number % 20));
        let lead = [spawning(call(&id, 1, number, 1), "t", &agent_type, "Look"), launched("t", "a", 2)];
        let own = subagent(&id, "a", [call(&format!("m{number}"), 3, 1000, 1)]);
        folder.log(&format!("{id}.jsonl"), &[transcript(&id, lead), own].concat());
    }
    let summary = folder.import(&["."]).exits(0);
    assert!(summary.says("top 5 of 300").says("s299").stdout.lines().count() <= 40);
    assert_eq!(folder.import(&[".", "--format", "csv"]).exits(0).stdout.lines().count(), 301);
    assert_eq!(folder.json(&["."]).json()["subagents"].as_array().unwrap().len(), 300);
}

#[test]
fn days_are_those_of_the_users_time_zone() {
    let folder = Folder::new();
    // 10:00 UTC on the 1st is 23:00 on the 30th eleven hours to the west.
    folder.log("s.jsonl", &transcript("s", [call("m1", 1, 1000, 0)]));
    let in_zone = |zone, day| folder.import(&[".", "--since", day, "--until", day]).env("TZ", zone).output().unwrap();
    let ran = |zone, day| crate::support::Ran::from(in_zone(zone, day));
    ran("SST11", "2026-11-30").exited(0).says("Total: $0.0030").says(" 2026-11-30 ");
    ran("SST11", "2026-12-01").exited(0).says("in 0 conversations");
    ran("Nowhere/Land", "2026-12-01").exited(2).says("TZ names no known time zone");
}

//! What the summary finds: cache misses, the spawn tree, costly starts, projects, weeks and estimates.

use serde_json::{Value, json};

use super::logs::*;
use crate::support::Exits;

/// A call that reads and writes these tokens. On `MODEL`, a write costs $3.45 a million more than a read.
fn cached(id: &str, second: u32, read: u64, written: u64) -> Value {
    let usage = with(usage(0, 0), json!({"cache_read_input_tokens": read, "cache_creation_input_tokens": written}));
    saying(call(id, second, 0, 0), json!({"usage": usage}))
}

fn misses(lines: impl IntoIterator<Item = Value>) -> Value {
    let found = Folder::new().log("s.jsonl", &transcript("s", lines)).json(&["."]).json();
    let all = found["summary"]["cache_misses"].as_array().unwrap();
    all.iter().map(|one| fields(one, ["cause", "reason", "api_calls", "cost_usd"])).collect()
}

#[test]
fn cache_misses_are_priced_and_told_apart() {
    let reason = json!({"diagnostics": {"cache_miss_reason": {"type": "tools_changed"}}});
    let lines = [
        cached("m1", 0, 0, 100_000),
        cached("m2", 290, 100_000, 10_000),
        cached("m3", 600, 10_000, 110_000),
        saying(cached("m4", 610, 100_000, 30_000), reason),
        cached("m5", 620, 120_000, 10_000),
        saying(cached("m6", 630, 0, 140_000), json!({"model": "claude-haiku-4-5"})),
    ];
    let right = json!([
        ["expired", null, 1, 0.345],
        ["prefix_changed", null, 1, 0.0345],
        ["prefix_changed", "tools_changed", 1, 0.069],
        ["model_switched", null, 1, 0.1495],
    ]);
    assert_eq!(misses(lines.clone()), right);
    let shown = Folder::new().log("s.jsonl", &transcript("s", lines)).import(&["."]).exits(0);
    shown.says("expired in a pause").says("$0.3450").says("prefix changed: tools_changed").says("model switched");
}

#[test]
fn an_hours_cache_outlasts_a_pause_and_a_compaction_is_no_miss() {
    let long = |mut line: Value| {
        line["message"]["usage"]["cache_creation"] = json!({"ephemeral_1h_input_tokens": 100_000});
        line
    };
    let paused = [long(cached("m1", 0, 0, 100_000)), long(cached("m2", 900, 0, 100_000))];
    assert_eq!(misses(paused), json!([["prefix_changed", null, 1, 0.57]]));
    let boundary = json!({"type": "system", "subtype": "compact_boundary"});
    assert_eq!(misses([cached("m1", 0, 0, 100_000), boundary, cached("m2", 9, 0, 60_000)]), json!([]));
}

#[test]
fn the_spawn_tree_has_each_subagents_depth_and_the_cost_below_it() {
    let folder = Folder::new();
    let starts = |id, second, tool, agent| {
        [spawning(call(id, second, 1000, 0), tool, "Explore", agent), launched(tool, agent, second)]
    };
    folder.log("s.jsonl", &transcript("s", [starts("m1", 1, "t1", "a1"), starts("m2", 2, "t4", "a4")].concat()));
    folder.log("s/subagents/agent-a1.jsonl", &subagent("s", "a1", starts("m3", 3, "t2", "a2")));
    folder.log("s/subagents/agent-a2.jsonl", &subagent("s", "a2", starts("m4", 4, "t3", "a3")));
    folder.log("s/subagents/agent-a3.jsonl", &subagent("s", "a3", [call("m5", 5, 1000, 1000)]));
    folder.log("s/subagents/agent-a4.jsonl", &subagent("s", "a4", [begun("m6", 6, 1000)]));
    let found = folder.json(&["."]).json();
    let names = ["description", "parent", "depth", "descendants", "subtree_cost_usd", "start_up_exceeds_work"];
    let nodes: Value = found["subagents"].as_array().unwrap().iter().map(|one| fields(one, names)).collect();
    let right = json!([
        ["a1", "lead", 1, 2, 0.024, true],
        ["a4", "lead", 1, 0, 0.003015, null],
        ["a2", "Explore#1", 2, 1, 0.021, true],
        ["a3", "Explore#3", 3, 0, 0.018, false],
    ]);
    assert_eq!(nodes, right);
    assert_eq!(fields(&found["summary"]["spawn_tree"], ["asked_for", "nested", "depth"]), json!([2, 2, 3]));
    let shown = folder.import(&["."]).exits(0);
    shown.says("asked for 2 subagents, and they started 2 more, 3 deep, for $0.0210");
    shown.says("2 subagents cost more to start than to work: $0.0060 against $0.0000");
}

#[test]
fn costs_are_grouped_by_project_and_by_the_week_of_each_call() {
    let folder = Folder::new();
    let on = |id, day: &str, project: &str| {
        with(
            call(id, 0, 1000, 0),
            json!({"timestamp": format!("2026-12-{day}T12:00:00Z"), "cwd": format!("/home/{project}")}),
        )
    };
    let compacted = || json!({"type": "system", "subtype": "compact_boundary"});
    folder.log("a.jsonl", &transcript("a", [on("m1", "06", "shop"), compacted(), on("m2", "07", "shop")]));
    folder.log("b.jsonl", &transcript("b", [on("m3", "13", "blog"), compacted()]));
    let summary = &folder.json(&["."]).json()["summary"];
    let costs = |by: &str| {
        Value::from_iter(
            summary[format!("by_{by}")].as_array().unwrap().iter().map(|one| fields(one, [by, "cost_usd"])),
        )
    };
    assert_eq!(costs("project"), json!([["blog", 0.003], ["shop", 0.006]]));
    assert_eq!(costs("week"), json!([["2026-11-30", 0.003], ["2026-12-07", 0.006]]));
    let shown = folder.import(&[".", "--top", "1"]).exits(0);
    shown
        .says("project (top 1 of 2)")
        .says("week (last 1 of 2)")
        .says("In 2 conversations: compaction leaves no usage.");
    assert!(!shown.stdout.contains("blog") && shown.stdout.matches("compaction").count() == 1);
    folder.import(&[".", "--top", "0"]).exits(2);
}

#[test]
fn an_estimate_stands_beside_a_lower_bound_and_never_in_its_place() {
    let text = json!({"content": [{"type": "text", "text": "x".repeat(3298)}]});
    let folder = Folder::new();
    folder.log("s.jsonl", &transcript("s", [saying(begun("m1", 1, 1000), text.clone())]));
    let names = ["cost_usd", "cost_bound", "cost_estimate_usd"];
    assert_eq!(fields(&folder.json(&["."]).json()["rows"][0], names), json!([0.003015, "at_least", 0.018]));
    folder.import(&["."]).exits(0).says("Total: ≥ $0.0030 (estimate $0.0180)");
    let exact = row_of(&transcript("s", [saying(call("m1", 1, 1000, 1), text)]));
    assert_eq!(fields(&exact, names), json!([0.003015, "exact", null]));
}

#[test]
fn the_page_has_charts_and_keeps_a_users_text_as_text() {
    let folder = Folder::new();
    delegating(&folder);
    let markup = "<script>alert(1)<img src=x>";
    let spawn = with(spawning(call("m9", 2, 9, 9), "t9", markup, markup), json!({"cwd": markup}));
    folder.log(
        "projects/x.jsonl",
        &transcript("x", [json!({"type": "ai-title", "aiTitle": markup}), prompt("Go.", 0), spawn]),
    );
    let page = folder.import(&["projects", "--format", "html"]).exits(0);
    page.says("Timeline of s").says("cost by agent type").says("cost by project").says("alert(1)");
    assert!(!page.stdout.contains("<script") && !page.stdout.contains("<img") && !page.stdout.contains("<b>"));
}

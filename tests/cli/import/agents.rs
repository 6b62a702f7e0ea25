//! Who counts as a subagent, and what is charged to it.

use serde_json::{Value, json};

use super::logs::*;

const FIGURES: [&str; 4] = ["subagents", "subagent_cost_usd", "cost_usd", "cost_bound"];

/// A lead of $0.003 that spawns the teammate `name`.
fn hiring(name: &str, second: u32) -> [Value; 2] {
    let spawned = json!({"status": "teammate_spawned", "name": name, "team_name": "shop"});
    [
        using(call(name, second, 1000, 0), name, "Agent", json!({"name": name, "description": name})),
        with(returned(name, second, None), json!({"toolUseResult": spawned})),
    ]
}

#[test]
fn a_teammate_is_one_subagent_wherever_it_ran() {
    let folder = Folder::new();
    folder.log("s.jsonl", &transcript("s", [hiring("ann", 1), hiring("bo-b", 2), hiring("cy", 3)].concat()));
    folder.log("s/subagents/agent-a1.jsonl", &subagent("s", "a1", [call("m1", 9, 1000, 0)]));
    folder.bytes("s/subagents/agent-a1.meta.json", r#"{"name": "ann", "teamName": "shop"}"#);
    for (id, second) in [("abo-b-1f", 5), ("abo-b-2e", 50)] {
        folder.log(&format!("s/subagents/agent-{id}.jsonl"), &subagent("s", id, [call(id, second, 1000, 0)]));
    }
    let member = |team, id| with(call(id, 7, 3000, 0), json!({"teamName": team, "agentName": "cy"}));
    folder
        .log("t.jsonl", &transcript("t", [member("shop", "m2")]))
        .log("u.jsonl", &transcript("u", [member("other", "m3")]));
    let found = folder.json(&["."]).json();
    assert_eq!(fields(&found["rows"][0], FIGURES), json!([3, 0.018, 0.027, "exact"]));
    let each = found["subagents"].as_array().unwrap().iter().map(|one| fields(one, ["description", "cost_usd"]));
    assert_eq!(each.collect::<Value>(), json!([["ann", 0.003], ["bo-b", 0.006], ["cy", 0.009]]));
    assert_eq!(fields(&found["summary"], ["conversations"]), json!([2]));
}

#[test]
fn a_spawn_that_never_ran_is_no_subagent_and_one_that_failed_at_work_is() {
    for (error, second, expected) in [
        ("Cannot create agent worktree: not in a git repository", 1, json!([0, "exact"])),
        ("<tool_use_error>InputValidationError: prompt is missing</tool_use_error>", 1, json!([0, "exact"])),
        ("The user doesn't want to proceed with this tool use.", 300, json!([0, "exact"])),
        ("API Error: 500", 1, json!([1, "at_least"])),
        ("It broke.", 300, json!([1, "at_least"])),
    ] {
        let lines = [spawning(call("m1", 1, 1000, 0), "t1", "Explore", "Look"), returned("t1", second, Some(error))];
        assert_eq!(fields(&row_of(&transcript("s", lines)), ["subagents", "cost_bound"]), expected, "{error}");
    }
}

fn workflow() -> [Value; 2] {
    let launch = json!({"status": "async_launched", "taskType": "local_workflow", "runId": "wf_1"});
    [
        using(call("m1", 1, 1000, 0), "t1", "Workflow", json!({})),
        with(returned("t1", 1, None), json!({"toolUseResult": launch})),
    ]
}

#[test]
fn a_workflows_agents_are_subagents_in_stream_json() {
    let progress = |steps: Value| with(task("task_progress", "w1", "t1", ""), json!({"workflow_progress": steps}));
    let step =
        |id: Option<&str>, state| json!({"type": "workflow_agent", "agentId": id, "label": "Part", "state": state});
    let rest = [
        task("task_started", "w1", "t1", "local_workflow"),
        progress(json!([step(Some("a1"), "start"), step(None, "start")])),
        result((1000, 0), (1000, 0)),
        progress(json!([step(Some("a1"), "done"), step(Some("a2"), "done")])),
        task("task_notification", "w1", "t1", ""),
        result((0, 0), (5000, 0)),
    ];
    let lines = stream("s", workflow().into_iter().chain(rest));
    assert_eq!(fields(&row_of(&lines), FIGURES), json!([2, null, 0.015, "exact"]));
    assert_eq!(row_of(&lines[..5])["cost_bound"], "at_least");
}

#[test]
fn a_workflows_agents_are_subagents_in_a_transcript_and_are_missed_without_their_files() {
    let folder = Folder::new();
    assert_eq!(folder.log("s.jsonl", &transcript("s", workflow())).json(&["."]).column("cost_bound")[0], "at_least");
    folder.log("s/subagents/workflows/wf_1/agent-a1.jsonl", &subagent("s", "a1", [call("m2", 2, 2000, 0)]));
    let found = folder.json(&["."]).json();
    assert_eq!(fields(&found["rows"][0], FIGURES), json!([1, 0.006, 0.009, "exact"]));
    assert_eq!(found["subagents"][0]["agent_type"], "workflow-subagent");
}

#[test]
fn a_subagents_compaction_is_charged_to_it_or_makes_its_cost_a_lower_bound() {
    let lead = || [spawning(call("m1", 1, 1000, 0), "t1", "Explore", "Look"), launched("t1", "a1", 1)];
    let boundary = json!({"type": "system", "subtype": "compact_boundary", "timestamp": at(30)});
    let state = json!({"type": "cost-state", "totalCostUSD": 0.0225, "modelUsage": model_usage((7000, 100)), "entrypoint": "sdk-cli"});
    let folder = Folder::new();
    folder.log(
        "s/subagents/agent-a1.jsonl",
        &subagent("s", "a1", [call("m2", 2, 2000, 0), boundary, call("m3", 40, 1000, 0)]),
    );
    let subagent_cost = || fields(&folder.json(&["."]).json()["subagents"][0], ["cost_usd", "cost_bound"]);
    folder.log("s.jsonl", &transcript("s", lead().into_iter().chain([state])));
    assert_eq!(subagent_cost(), json!([0.0195, "exact"]));
    folder.log("s.jsonl", &transcript("s", lead()));
    assert_eq!(subagent_cost(), json!([0.009, "at_least"]));
    folder.log("s/subagents/agent-acompact-1.jsonl", &subagent("s", "acompact-1", [call("m4", 29, 3000, 100)]));
    assert_eq!(subagent_cost(), json!([0.0195, "exact"]));
}

#[test]
fn a_subagent_whose_requests_shrink_in_stream_json_is_charged_its_compaction() {
    let own = [("m2", 2, 9000), ("m3", 9, 1000)].map(|(id, second, input)| of_spawn(begun(id, second, input), "t1"));
    let lead = spawning(begun("m1", 1, 1000), "t1", "Explore", "Look");
    let row = row_of(&stream("s", [lead].into_iter().chain(own).chain([result((1000, 100), (21_000, 1100))])));
    assert_eq!(fields(&row, ["subagent_cost_usd", "subagent_cost_bound", "cost_usd"]), json!([0.075, "exact", 0.0795]));
}

#[test]
fn a_start_up_is_unknown_where_a_relay_sends_the_usage_last() {
    let empty = |id| saying(begun(id, 1, 0), json!({"usage": usage(0, 0)}));
    let lines =
        [spawning(empty("m1"), "t1", "Explore", "Look"), of_spawn(empty("m2"), "t1"), result((1000, 1), (3000, 2))];
    let found = Folder::new().log("log.jsonl", &stream("s", lines)).json(&["."]).json();
    assert_eq!(fields(&found["subagents"][0], ["start_up_usd", "start_up_bound"]), json!([null, "at_least"]));
    assert_eq!(row_of(&transcript("s", [call("m1", 1, 0, 0)]))["cost_usd"], Value::Null);
}

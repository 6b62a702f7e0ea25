//! What an import keeps of each call beyond its tokens.

use serde_json::{Value, json};

use super::logs::*;

/// The stored trial of an import of these lines.
fn trial_of(lines: &[Value]) -> Value {
    let folder = Folder::new();
    folder.log("log.jsonl", lines).json(&["log.jsonl", "--out", "run"]);
    serde_json::from_slice(&std::fs::read(folder.join("run/trials/0001.json")).unwrap()).unwrap()
}

fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn thinking_is_the_apis_count_or_else_a_marked_estimate() {
    let thought = |id, second, counted: u64| {
        let usage = with(usage(9, 500), json!({"output_tokens_details": {"thinking_tokens": counted}}));
        let block = json!({"type": "thinking", "thinking": "", "signature": "s".repeat(698)});
        saying(call(id, second, 0, 0), json!({"usage": usage, "content": [block]}))
    };
    let calls = &trial_of(&transcript("s", [thought("m1", 1, 321), thought("m2", 2, 0), call("m3", 3, 9, 9)]))["calls"];
    assert_eq!(column(calls, "thinking_tokens"), json!([321, 100, null]));
    assert_eq!(column(calls, "thinking_estimated"), json!([null, true, null]));
}

#[test]
fn a_placeholder_gets_an_estimate_from_all_of_its_lines() {
    let text = || saying(begun("m1", 1, 9), json!({"content": [{"type": "text", "text": "x".repeat(328)}]}));
    let calls = &trial_of(&transcript("s", [text(), text(), call("m2", 2, 9, 9)]))["calls"];
    assert_eq!(column(calls, "estimated_output"), json!([200, null]));
}

#[test]
fn output_that_is_known_only_for_a_turn_is_apportioned_by_size() {
    let text = |id, bytes| saying(begun(id, 1, 10), json!({"content": [{"type": "text", "text": "x".repeat(bytes)}]}));
    let trial = trial_of(&stream("s", [text("m1", 328), text("m2", 988), result((20, 800), (20, 800))]));
    assert_eq!(column(&trial["calls"], "estimated_output"), json!([200, 600]));
}

#[test]
fn only_the_wait_for_a_prompt_is_idle_and_a_compaction_is_not() {
    let metadata = json!({"durationMs": 80_000});
    let lines = [
        prompt("Go.", 0),
        using(call("m1", 2, 9, 9), "t1", "Skill", json!({})),
        returned("t1", 4, None),
        with(prompt("The skill's text.", 4), json!({"isMeta": true})),
        using(call("m2", 6, 9, 9), "t2", "Read", json!({})),
        returned("t2", 6, None),
        json!({"type": "system", "subtype": "compact_boundary", "timestamp": at(86), "compactMetadata": metadata}),
        with(prompt("Summary.", 86), json!({"isCompactSummary": true})),
        call("m3", 90, 9, 9),
        prompt("More.", 390),
        json!({"type": "api-request", "id": "r4", "timestamp": at(392)}),
        json!({"type": "api-request", "id": "title", "timestamp": at(393)}),
        with(call("m4", 395, 9, 9), json!({"requestRef": "r4"})),
    ];
    let trial = trial_of(&transcript("s", lines));
    let calls = &trial["calls"];
    assert_eq!(column(calls, "after_prompt"), json!([true, null, null, true]));
    assert_eq!(column(calls, "idle_before_ms"), json!([null, null, null, 300_000]));
    assert_eq!(calls[2]["after_compaction"], json!({"summary_bytes": 8, "duration_ms": 80_000}));
    assert_eq!([&trial["idle_ms"], &calls[3]["sent"][0]], [300_000, 392_000]);
}

#[test]
fn files_are_told_apart_and_results_measured_without_keeping_a_path() {
    let touch = |id, name, path| using(call(id, 1, 9, 9), id, name, json!({"file_path": path}));
    let lines = [
        with(prompt("Go.", 0), json!({"cwd": "C:\\secret\\shop\\"})),
        touch("t1", "Read", "/secret/a"),
        returned("t1", 1, None),
        touch("t2", "Edit", "/secret/a"),
        touch("t3", "Read", "/secret/b"),
    ];
    let trial = trial_of(&transcript("s", lines));
    let targets = column(&trial["tools"], "target");
    assert!(targets[0].is_u64() && targets[0] == targets[1] && targets[1] != targets[2]);
    assert_eq!(column(&trial["tools"], "result_bytes"), json!([4, null, null]));
    assert_eq!(trial["project"], "shop");
    assert!(!trial.to_string().contains("secret"));
}

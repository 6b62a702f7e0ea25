//! Time in which a conversation waited for its user.

use serde_json::{Value, json};

use super::logs::*;

/// A call of 2 s, a tool that comes back 1,000 s later, and a call of 3 s.
fn slow(name: &str, input: Value, result: Value) -> Vec<Value> {
    let asking = using(call("m1", 2, 1, 1), "t1", name, input);
    transcript("s", [prompt("Go.", 0), asking, with(returned("t1", 1002, None), result), call("m2", 1005, 2, 1)])
}

#[test]
fn a_tool_that_took_longer_than_it_can_run_has_waited_for_the_user() {
    let none = || json!({});
    for (name, input, result, seconds) in [
        ("Edit", none(), none(), 5.0),
        ("AskUserQuestion", none(), none(), 5.0),
        ("WebFetch", none(), json!({"toolUseResult": {"durationMs": 4000}}), 9.0),
        ("Bash", json!({"timeout": 30_000}), none(), 35.0),
        ("Bash", none(), json!({"permissionDecision": {"source": "config"}}), 1005.0),
        ("Bash", none(), json!({"entrypoint": "sdk-cli"}), 1005.0),
    ] {
        assert_eq!(row_of(&slow(name, input, result))["time_s"], seconds, "{name}");
    }
}

#[test]
fn a_slow_tool_that_tells_nothing_keeps_its_time_with_a_note() {
    let mut lines = slow("mcp__ci__build", json!({}), json!({}));
    let row = row_of(&lines);
    assert!(row["time_s"] == 1005.0 && row["notes"].to_string().contains("wait for permission"), "{row}");
    let running = json!({"type": "progress", "parentToolUseID": "t1", "data": {"type": "mcp_progress"}});
    lines.insert(2, with(running, json!({"timestamp": at(902)})));
    assert_eq!(fields(&row_of(&lines), ["time_s", "notes"]), json!([105.0, []]));
}

#[test]
fn a_wait_is_idle_only_while_no_other_agent_works() {
    let background = subagent("s", "a1", [prompt("Go.", 100), call("m3", 150, 1, 1)]);
    assert_eq!(row_of(&[slow("Edit", json!({}), json!({})), background].concat())["time_s"], 55.0);
    // The lead waits for a subagent, which waits for the user.
    let own = [
        prompt("Go.", 2),
        using(call("m3", 12, 1, 1), "t2", "Write", json!({})),
        returned("t2", 992, None),
        call("m4", 1002, 2, 1),
    ];
    assert_eq!(row_of(&[slow("Agent", json!({}), json!({})), subagent("s", "a1", own)].concat())["time_s"], 25.0);
}

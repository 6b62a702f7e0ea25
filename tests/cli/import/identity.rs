//! Logs whose ids repeat, and forks that repeat their origin's totals.

use serde_json::{Value, json};

use super::logs::*;

fn line(line: Value, uuid: &str) -> Value {
    with(line, json!({"uuid": uuid}))
}

#[test]
fn calls_that_share_one_message_id_count_each_and_their_copies_do_not() {
    for id in ["x", "msg_000000000000000000000000"] {
        let folder = Folder::new();
        let turn = |uuid: &str, second, input| {
            let lines = [
                line(saying(begun(id, second + 1, 0), json!({"usage": usage(0, 0)})), &format!("{uuid}0")),
                line(call(id, second + 2, input, 0), uuid),
            ];
            [vec![prompt("Go.", second)], lines.to_vec()].concat()
        };
        let first = [turn("u1", 0, 1000), turn("u2", 10, 1000), turn("u3", 20, 2000)].concat();
        folder.log("a.jsonl", &transcript("a", first.clone()));
        folder.log("a/subagents/agent-a1.jsonl", &subagent("a", "a1", turn("u4", 25, 1000)));
        folder.log("b.jsonl", &transcript("b", [first, turn("u5", 30, 3000)].concat()));
        folder.log("c.jsonl", &transcript("c", turn("u6", 40, 1000)));
        let ran = folder.json(&["."]);
        assert_eq!([ran.column("api_calls"), ran.column("cost_usd")], [json!([4, 1, 1]), json!([0.015, 0.009, 0.003])]);
    }
}

#[test]
fn two_runs_of_one_call_each_are_told_apart_by_their_lines() {
    let folder = Folder::new();
    folder.log("a.jsonl", &transcript("a", [line(call("x", 1, 1000, 0), "u1")]));
    folder.log("b.jsonl", &transcript("b", [line(call("x", 9, 1000, 0), "u2")]));
    assert_eq!(folder.json(&["."]).column("cost_usd"), json!([0.003, 0.003]));
}

#[test]
fn logs_whose_session_ids_were_replaced_stay_apart() {
    for session in ["<SESSION_ID>", "00000000-0000-0000-0000-000000000000", "5f1c2d3e-4a5b-4c6d-8e7f-9a0b1c2d3e4f"] {
        let folder = Folder::new();
        for number in 1..=3 {
            let total = (3000, u64::from(number) * 100);
            let calls = [begun(&format!("m{number}"), number, 1000), begun(&format!("n{number}"), number, 2000)];
            folder.log(&format!("{number}.jsonl"), &stream(session, calls.into_iter().chain([result(total, total)])));
        }
        assert_eq!(folder.json(&["."]).column("cost_usd"), json!([0.0105, 0.012, 0.0135]), "{session}");
    }
}

#[test]
fn transcripts_whose_session_ids_were_replaced_keep_their_own_subagents() {
    let folder = Folder::new();
    for (name, input) in [("one", 1000), ("two", 2000)] {
        folder.log(&format!("{name}.jsonl"), &transcript("REDACTED", [call(name, input / 1000, 1000, 0)]));
        let own = subagent("REDACTED", name, [call(&format!("{name}-1"), 9, input.into(), 0)]);
        folder.log(&format!("{name}/subagents/agent-a.jsonl"), &own);
    }
    assert_eq!(folder.json(&["."]).column("cost_usd"), json!([0.006, 0.009]));
}

/// A log with $0.0165 of calls whose totals also hold `more` input and output tokens.
fn delegating_log(session: &str, second: u32, more: (u64, u64)) -> Vec<Value> {
    let lead = spawning(begun(&format!("{session}1"), second, 2000), session, "Explore", "Look");
    let own = of_spawn(begun(&format!("{session}2"), second, 2500), session);
    let ends =
        [task("task_notification", "a", session, "local_agent"), result((2000, 100), (4500 + more.0, 200 + more.1))];
    stream(session, [lead, task("task_started", "a", session, "local_agent"), own].into_iter().chain(ends))
}

#[test]
fn a_fork_that_delegates_at_once_does_not_count_its_origin_again() {
    let origin = stream("s", [begun("m1", 1, 1000), result((1000, 100), (1000, 100))]);
    // With a side call of 50 tokens the totals no longer match to the token.
    for (side, expected) in [(0, json!([0.0165, "exact"])), (50, json!([0.01665, "at_least"]))] {
        let folder = Folder::new();
        folder.log("first.jsonl", &origin).log("fork.jsonl", &delegating_log("f", 60, (1000 + side, 100)));
        let found = folder.json(&["."]).json();
        assert_eq!(found["rows"][0]["cost_usd"], 0.0045);
        assert_eq!(fields(&found["rows"][1], ["cost_usd", "cost_bound"]), expected);
    }
}

#[test]
fn equal_runs_whose_lines_have_no_usage_are_not_taken_for_forks() {
    let folder = Folder::new();
    for (name, second) in [("f", 1), ("g", 2)] {
        folder.log(&format!("{name}.jsonl"), &stream(name, [call(name, second, 0, 0), result((1000, 0), (1000, 0))]));
    }
    assert_eq!(folder.json(&["."]).column("cost_usd"), json!([0.003, 0.003]));
}

#[test]
fn two_forks_of_an_absent_origin_count_it_once() {
    let folder = Folder::new();
    for (name, second) in [("f", 1), ("g", 2)] {
        folder.log(
            &format!("{name}.jsonl"),
            &stream(name, [call(name, second, 2000, 0), result((2000, 0), (3000, 100))]),
        );
    }
    assert_eq!(folder.json(&["."]).column("cost_usd"), json!([0.0105, 0.006]));
}

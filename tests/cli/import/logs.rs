//! Small logs, written as the CLI writes them. With `MODEL`, a million tokens cost $3 in and $15 out.

use std::process::Command;

use serde_json::{Value, json};

pub use crate::support::Folder;
use crate::support::{Exits, Ran, agentfare};

pub const MODEL: &str = "claude-sonnet-4-6";

impl Folder {
    pub fn log(&self, name: &str, lines: &[Value]) -> &Self {
        self.bytes(name, text(lines))
    }

    pub fn bytes(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        self.write(name, bytes);
        self
    }

    pub fn import(&self, args: &[&str]) -> Command {
        let mut command = agentfare();
        command.current_dir(self).arg("import").args(args);
        command
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Ran {
        self.import(args).args(["--format", "json"]).exits(0)
    }
}

pub fn text(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// `line` with these fields set.
pub fn with(mut line: Value, fields: Value) -> Value {
    line.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    line
}

fn each(lines: impl IntoIterator<Item = Value>, fields: Value) -> Vec<Value> {
    lines.into_iter().map(|line| with(fields.clone(), line)).collect()
}

pub fn transcript(session: &str, lines: impl IntoIterator<Item = Value>) -> Vec<Value> {
    each(lines, json!({"sessionId": session, "timestamp": at(0)}))
}

pub fn subagent(session: &str, agent: &str, lines: impl IntoIterator<Item = Value>) -> Vec<Value> {
    each(transcript(session, lines), json!({"agentId": agent, "isSidechain": true}))
}

pub fn stream(session: &str, lines: impl IntoIterator<Item = Value>) -> Vec<Value> {
    each(lines, json!({"session_id": session, "timestamp": at(0)}))
}

pub fn at(second: u32) -> String {
    format!("2026-12-01T10:{:02}:{:02}.000Z", second / 60, second % 60)
}

pub fn usage(input: u64, output: u64) -> Value {
    json!({"input_tokens": input, "output_tokens": output})
}

pub fn prompt(text: &str, second: u32) -> Value {
    json!({"type": "user", "timestamp": at(second), "message": {"role": "user", "content": text}})
}

pub fn call(id: &str, second: u32, input: u64, output: u64) -> Value {
    let message =
        json!({"id": id, "model": MODEL, "stop_reason": "end_turn", "usage": usage(input, output), "content": []});
    json!({"type": "assistant", "timestamp": at(second), "message": message})
}

/// A line written before its response had ended.
pub fn begun(id: &str, second: u32, input: u64) -> Value {
    let mut line = call(id, second, input, 1);
    line["message"]["stop_reason"] = Value::Null;
    line
}

pub fn spawning(mut call: Value, tool: &str, agent_type: &str, description: &str) -> Value {
    let input = json!({"subagent_type": agent_type, "description": description, "prompt": "Go."});
    call["message"]["content"] = json!([{"type": "tool_use", "id": tool, "name": "Agent", "input": input}]);
    call
}

pub fn returned(tool: &str, second: u32, error: Option<&str>) -> Value {
    let block = json!({"type": "tool_result", "tool_use_id": tool, "is_error": error.is_some(), "content": error.unwrap_or("ok")});
    json!({"type": "user", "timestamp": at(second), "message": {"content": [block]}})
}

pub fn launched(tool: &str, agent: &str, second: u32) -> Value {
    with(returned(tool, second, None), json!({"toolUseResult": {"status": "async_launched", "agentId": agent}}))
}

pub fn model_usage((input, output): (u64, u64)) -> Value {
    json!({format!("{MODEL}[1m]"): {"inputTokens": input, "outputTokens": output}})
}

/// A result with the lead's tokens for the turn, and everyone's so far.
pub fn result(turn: (u64, u64), total: (u64, u64)) -> Value {
    json!({
        "type": "result", "subtype": "success", "num_turns": 1, "duration_ms": 2000,
        "total_cost_usd": (total.0 * 3 + total.1 * 15) as f64 / 1e6,
        "usage": usage(turn.0, turn.1), "modelUsage": model_usage(total),
    })
}

/// A lead of $0.0105 that starts a fresh subagent of $0.0180 and a fork of $0.0045.
pub fn delegating(folder: &Folder) {
    let first = || spawning(call("m1", 2, 1000, 100), "t1", "Explore", "=Find 订单 <b>");
    let forking = |line| spawning(line, "t2", "fork", "Check totals");
    let lead = [
        prompt("Go.", 0),
        first(),
        forking(call("m1", 3, 1000, 100)),
        launched("t1", "a1", 3),
        launched("t2", "a2", 3),
        call("m2", 20, 1500, 100),
    ];
    let fresh = [prompt("Go.", 3), begun("m3", 4, 2000), call("m3", 5, 2000, 100), call("m4", 9, 3000, 100)];
    let fork = [forking(begun("m1", 3, 1000)), returned("t2", 3, None), call("m5", 6, 1000, 100)];
    let head = json!({"type": "fork-context-ref", "agentId": "a2", "parentSessionId": "s"});
    folder.log("projects/p/s.jsonl", &transcript("s", lead));
    folder.log("projects/p/s/subagents/agent-a1.jsonl", &subagent("s", "a1", fresh));
    folder.log("projects/p/s/subagents/deeper/agent-a2.jsonl", &[vec![head], subagent("s", "a2", fork)].concat());
}

/// `call` with these fields of its message set.
pub fn saying(mut call: Value, fields: Value) -> Value {
    call["message"] = with(call["message"].take(), fields);
    call
}

pub fn using(call: Value, tool: &str, name: &str, input: Value) -> Value {
    saying(call, json!({"content": [{"type": "tool_use", "id": tool, "name": name, "input": input}]}))
}

pub fn of_spawn(line: Value, tool: &str) -> Value {
    with(line, json!({"parent_tool_use_id": tool}))
}

pub fn task(subtype: &str, id: &str, tool: &str, kind: &str) -> Value {
    json!({"type": "system", "subtype": subtype, "task_id": id, "tool_use_id": tool, "task_type": kind, "status": "completed"})
}

/// Some fields of a JSON object, as an array.
pub fn fields<const N: usize>(object: &Value, names: [&str; N]) -> Value {
    names.into_iter().map(|name| object[name].clone()).collect()
}

/// The only row of an import of these lines.
#[track_caller]
pub fn row_of(lines: &[Value]) -> Value {
    let mut found = Folder::new().log("log.jsonl", lines).json(&["."]).json();
    assert_eq!(found["rows"].as_array().unwrap().len(), 1);
    found["rows"][0].take()
}

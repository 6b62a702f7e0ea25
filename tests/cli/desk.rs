//! A small scenario, a model that works on it, and a plain client, for the tests of recording and replaying.
#![allow(dead_code)] // Each test target uses a part of this file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentfare::trial::{Run, Trial};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Barrier;

use crate::upstream::{Asked, MODEL, Part, Reply, call, says, spawn, text};

pub const LOOK: &str = "mcp__shelf__look";

/// A folder with a scenario, whose runs go beside it. Its name has a space and Chinese characters.
pub struct Desk {
    folder: TempDir,
}

impl Desk {
    /// `keys` go at the top of the scenario, and `tables` at its end.
    pub fn with(keys: &str, tables: &str) -> Self {
        let desk = Self { folder: tempfile::Builder::new().prefix("书桌 ").tempdir().unwrap() };
        let scenario = format!(
            r#"{keys}
prompt = "Count the shelves."
model = "{MODEL}"
system_prompt = "You run a library."
tools = ["Agent", "Bash"]
allowed_tools = ["Agent", "Bash", "{LOOK}"]
[mcp.shelf.tools.look]
description = "Looks at a shelf."
read_only = true
result = "Twelve books."
[agents.counter]
description = "Counts one shelf."
prompt = "You count books."
tools = ["{LOOK}"]
{tables}"#
        );
        std::fs::write(desk.scenario(), scenario).unwrap();
        desk
    }

    pub fn new() -> Self {
        Self::with("", "")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn scenario(&self) -> PathBuf {
        self.path("scenario.toml")
    }

    pub fn run(&self) -> PathBuf {
        self.path("run")
    }
}

pub fn trials(run: &Path) -> Vec<Trial> {
    Run::open(run).unwrap().trials
}

/// How many times to repeat a test: `usual`, unless `AGENTFARE_REPEATS` says otherwise.
pub fn repeats(usual: usize) -> usize {
    std::env::var("AGENTFARE_REPEATS").map_or(usual, |count| count.parse().unwrap())
}

/// A lead that looks once and answers.
pub fn alone(asked: &Asked) -> Reply {
    if asked.turn() == 0 { Reply::Says(vec![call(LOOK, json!({}))]) } else { says("Twelve.") }
}

/// A lead with a subagent for each of `ends_ms`, which looks once and reports. The lead's second response and the
/// reports wait for each other, and then end after `lead_ms` and `ends_ms`.
pub fn race(lead_ms: u64, ends_ms: &[u64]) -> impl Fn(&Asked) -> Reply + use<> {
    let (start, ends_ms) = (Part::Meet(Arc::new(Barrier::new(ends_ms.len() + 1))), ends_ms.to_vec());
    move |asked| {
        let brief = |shelf: usize| format!("Count shelf {shelf}.");
        let shelf = (0..ends_ms.len()).find(|&shelf| asked.opens_with(&brief(shelf)));
        Reply::Says(match (shelf, asked.turn()) {
            (Some(_), 0) => vec![call(LOOK, json!({}))],
            (Some(shelf), _) => vec![start.clone(), Part::WaitMs(ends_ms[shelf]), text("Books. ".repeat(1 << shelf))],
            (None, 0) => (0..ends_ms.len()).map(|shelf| spawn("counter", &brief(shelf))).collect(),
            (None, 1) => vec![start.clone(), Part::WaitMs(lead_ms), text("They are counting.")],
            (None, turn) => vec![Part::WaitMs(20), text(format!("So far, so good ({turn})."))],
        })
    }
}

/// The body of a request with one prompt.
pub fn question(prompt: &str, stream: bool) -> Value {
    json!({"model": MODEL, "max_tokens": 100, "stream": stream, "messages": [{"role": "user", "content": prompt}]})
}

/// A shell line that posts `data` as curl takes it, and prints the response.
pub fn post(path: &str, data: &str) -> String {
    let data = shlex::try_quote(data).unwrap();
    format!(r#"curl -sSN "$ANTHROPIC_BASE_URL{path}" -H "x-api-key: $ANTHROPIC_API_KEY" --data-binary {data}"#)
}

/// A shell line that asks for a streamed message.
pub fn ask(prompt: &str) -> String {
    post("/v1/messages", &question(prompt, true).to_string())
}

/// The end of a command line of `record` or `replay`.
pub fn shell(line: &str) -> [&str; 4] {
    ["--", "sh", "-c", line]
}

/// The message that a client makes of a response. It shares no code with agentfare's own assembler.
pub fn assemble(response: &str) -> Value {
    if let Ok(whole) = serde_json::from_str(response) {
        return whole;
    }
    let (mut message, mut input) = (Value::Null, String::new());
    let merge = |into: &mut Value, from: &Value| {
        let given = from.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        given.for_each(|(key, value)| into[key] = value.clone());
    };
    for data in response.lines().filter_map(|line| line.strip_prefix("data:")) {
        let event: Value = serde_json::from_str(data).unwrap();
        let (index, delta) = (event["index"].as_u64().unwrap_or(0) as usize, &event["delta"]);
        match event["type"].as_str().unwrap() {
            "message_start" => merge(&mut message, &event["message"]),
            "content_block_start" => message["content"].as_array_mut().unwrap().push(event["content_block"].clone()),
            "content_block_delta" if delta["type"] == "input_json_delta" => {
                input += delta["partial_json"].as_str().unwrap()
            }
            "content_block_delta" => extend(&mut message["content"][index], delta),
            "content_block_stop" if !input.is_empty() => {
                let json = std::mem::take(&mut input);
                message["content"][index]["input"] = serde_json::from_str(&json).unwrap_or(json.into());
            }
            "message_delta" => {
                merge(&mut message, delta);
                merge(&mut message["usage"], &event["usage"]);
                merge(&mut message, &json!({"context_management": event["context_management"]}));
            }
            "error" => message["error"] = event["error"].clone(),
            _ => {}
        }
    }
    merge(&mut message, &json!({"unfinished input": Some(input).filter(|input| !input.is_empty())}));
    message
}

fn extend(block: &mut Value, delta: &Value) {
    // The running estimate in a thinking delta is a sign of progress, and no part of the message.
    let is_content = |field: &str| field != "type" && field != "estimated_tokens";
    for (field, more) in delta.as_object().unwrap().iter().filter(|(field, _)| is_content(field)) {
        match more.as_str() {
            Some(more) => block[field] = format!("{}{more}", block[field].as_str().unwrap_or_default()).into(),
            None if field == "citation" => {
                block["citations"] =
                    block["citations"].as_array().into_iter().flatten().chain([more]).cloned().collect()
            }
            None => block[field] = more.clone(),
        }
    }
}

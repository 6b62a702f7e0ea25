//! A stand-in for the API on loopback. It keeps a bill of its own, which owes nothing to agentfare's prices or meter.
#![allow(dead_code)] // Each test target uses a part of this file.

use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::{Barrier, mpsc};

use crate::support::{agentfare, claude};

/// The real credential, as far as agentfare knows.
pub const KEY: &str = "sk-test-7f3a9c1e5b2d4086";
pub const MODEL: &str = "claude-sonnet-4-6";
/// The list prices of `MODEL` in billionths of a dollar a token: input, cache write, cache read and output.
const RATES: [u64; 4] = [3000, 3750, 300, 15000];

/// At one delta in 50 ms, this is ten times as fast as a real model.
const TOKENS_PER_DELTA: u64 = 40;

/// A request that the upstream got.
#[derive(Clone, Debug)]
pub struct Asked {
    /// How many came before it.
    pub number: usize,
    pub target: String,
    pub headers: HeaderMap,
    pub bytes: Bytes,
    pub body: Value,
}

impl Asked {
    /// Whether it is agentfare's check of a model, before the first trial.
    pub fn is_probe(&self) -> bool {
        self.body["max_tokens"] == 1
    }

    pub fn is_subagent(&self) -> bool {
        self.headers.contains_key("x-claude-code-agent-id")
    }

    /// How many responses the conversation holds.
    pub fn turn(&self) -> usize {
        self.body["messages"].as_array().into_iter().flatten().filter(|said| said["role"] == "assistant").count()
    }

    pub fn opens_with(&self, text: &str) -> bool {
        self.body["messages"][0].to_string().contains(text)
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.body["tools"].as_array().into_iter().flatten().any(|offered| offered["name"] == tool)
    }
}

/// A step of a response.
#[derive(Clone)]
pub enum Part {
    Text(String),
    Call(String, Value),
    /// A text of this many tokens, which is written and billed bit by bit for as long as the client reads.
    Long(u64),
    WaitMs(u64),
    /// Waits for the other responses that hold this barrier.
    Meet(Arc<Barrier>),
    /// Drops the connection.
    Cut,
    /// Says no more, and keeps the connection.
    Hang,
}

pub enum Reply {
    /// A message, streamed if the request asks for that. It is billed.
    Says(Vec<Part>),
    /// An error of the API, with `retry-after: 0`.
    Error(u16),
    /// An error with these words.
    Refusal(u16, &'static str),
    /// These very bytes, as a stream unless they are JSON. They are not billed.
    Verbatim(String),
}

pub fn text(text: impl Into<String>) -> Part {
    Part::Text(text.into())
}

pub fn call(tool: &str, input: Value) -> Part {
    Part::Call(tool.to_owned(), input)
}

pub fn spawn(agent_type: &str, brief: &str) -> Part {
    call("Agent", json!({"subagent_type": agent_type, "description": brief, "prompt": brief}))
}

pub fn says(words: impl Into<String>) -> Reply {
    Reply::Says(vec![text(words)])
}

struct Shared {
    model: Box<dyn Fn(&Asked) -> Reply + Send + Sync>,
    asked: Mutex<Vec<Asked>>,
    grown: Condvar,
    /// What each request has been billed, by its number.
    bills: Mutex<Vec<(usize, u64)>>,
}

/// Dropping it stops the server.
pub struct Upstream {
    pub url: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

impl Upstream {
    /// Starts a server on which `model` answers every request but the probes, which Sonnet models alone pass.
    pub fn start(model: impl Fn(&Asked) -> Reply + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (asked, grown, bills) = Default::default();
        let shared = Arc::new(Shared { model: Box::new(model), asked, grown, bills });
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let app = axum::Router::new().fallback(answer).with_state(shared.clone());
        runtime.spawn(axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), app).into_future());
        Self { url, shared, _runtime: runtime }
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.shared.asked.lock().unwrap().clone()
    }

    /// The requests of the trials.
    pub fn calls(&self) -> Vec<Asked> {
        self.asked().into_iter().filter(|asked| !asked.is_probe()).collect()
    }

    /// Returns once the trials have made `count` calls.
    pub fn wait_for_calls(&self, count: usize) {
        let too_few = |asked: &mut Vec<Asked>| asked.iter().filter(|asked| !asked.is_probe()).count() < count;
        let asked = self.shared.asked.lock().unwrap();
        let waited = self.shared.grown.wait_timeout_while(asked, Duration::from_secs(120), too_few).unwrap().1;
        assert!(!waited.timed_out(), "call {count} never came");
    }

    /// The dollars billed for the calls that `counts` picks.
    pub fn bill_of(&self, counts: impl Fn(&Asked) -> bool) -> f64 {
        let (bills, asked) = (self.shared.bills.lock().unwrap().clone(), self.asked());
        bills.iter().filter(|(number, _)| counts(&asked[*number])).map(|(_, bill)| bill).sum::<u64>() as f64 / 1e9
    }

    /// The dollars billed for the dearest call.
    pub fn dearest_call(&self) -> f64 {
        let mut calls = std::collections::BTreeMap::<usize, u64>::new();
        for (number, amount) in self.shared.bills.lock().unwrap().iter() {
            *calls.entry(*number).or_default() += amount;
        }
        calls.into_values().max().unwrap_or(0) as f64 / 1e9
    }

    /// The dollars billed for the trials.
    pub fn bill(&self) -> f64 {
        self.bill_of(|asked| !asked.is_probe())
    }

    /// `agentfare run SCENARIO --backend live --format json` against this upstream, on a CLI version.
    pub fn live(&self, scenario: &Path, version: &str, out: &Path) -> Command {
        live(&self.url, scenario, version, out)
    }

    /// `agentfare record --out OUT` against this upstream. The rest of the line is to be added.
    pub fn record(&self, out: &Path) -> Command {
        record(&self.url, out)
    }
}

pub fn live(url: &str, scenario: &Path, version: &str, out: &Path) -> Command {
    claude(version);
    let mut command = agentfare();
    command.env("ANTHROPIC_API_KEY", KEY).arg("run").arg(scenario).arg("--out").arg(out);
    command.args(["--backend", "live", "--upstream", url, "--claude", version, "--format", "json"]);
    command
}

pub fn record(url: &str, out: &Path) -> Command {
    let mut command = agentfare();
    command.env("ANTHROPIC_API_KEY", KEY).args(["record", "--upstream", url, "--out"]).arg(out);
    command
}

async fn answer(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(bytes) = axum::body::to_bytes(body, usize::MAX).await else { return error(400, "cut off") };
    let asked = {
        let mut all = shared.asked.lock().unwrap();
        let (number, body) = (all.len(), serde_json::from_slice(&bytes).unwrap_or_default());
        all.push(Asked { number, target: head.uri.to_string(), headers: head.headers, bytes, body });
        all[number].clone()
    };
    shared.grown.notify_all();
    let reply = match asked.is_probe() {
        _ if !asked.headers.values().any(|value| value.as_bytes().ends_with(KEY.as_bytes())) => Reply::Error(401),
        true if asked.body["model"].as_str().is_some_and(|model| model.contains("sonnet")) => says("."),
        true => Reply::Error(404),
        false => (shared.model)(&asked),
    };
    match reply {
        Reply::Error(status) => error(status, &format!("{status} for the model {}", asked.body["model"])),
        Reply::Refusal(status, message) => error(status, message),
        Reply::Verbatim(body) => {
            let kind = if body.starts_with('{') { "application/json" } else { "text/event-stream" };
            ([("content-type", kind)], body).into_response()
        }
        Reply::Says(parts) => {
            let kind = if asked.body["stream"] == true { "text/event-stream" } else { "application/json" };
            let (out, mut chunks) = mpsc::channel(1);
            tokio::spawn(say(shared, asked, parts, out));
            let body = Body::from_stream(futures_util::stream::poll_fn(move |context| chunks.poll_recv(context)));
            ([("content-type", kind), ("anthropic-organization-id", "org-of-the-key")], body).into_response()
        }
    }
}

fn error(status: u16, message: &str) -> Response {
    let kind = match status {
        401 => "authentication_error",
        404 => "not_found_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        _ => "invalid_request_error",
    };
    let body = json!({"type": "error", "error": {"type": kind, "message": message}}).to_string();
    let headers = [("content-type", "application/json"), ("retry-after", "0")];
    (StatusCode::from_u16(status).unwrap(), headers, body).into_response()
}

/// Sends a message. Its input and first token are billed when it begins, and the rest when it ends.
async fn say(shared: Arc<Shared>, asked: Asked, parts: Vec<Part>, out: mpsc::Sender<io::Result<String>>) -> Option<()> {
    let (number, streams) = (asked.number, asked.body["stream"] == true);
    let bill = |tokens: [u64; 4]| {
        let amount = tokens.iter().zip(RATES).map(|(count, rate)| count * rate).sum();
        shared.bills.lock().unwrap().push((number, amount));
    };
    let event = async |data: Value| match streams {
        true => out.send(Ok(format!("event: {}\ndata: {data}\n\n", data["type"].as_str()?))).await.ok(),
        false => Some(()),
    };
    let size = asked.bytes.len() as u64 / 4;
    let read = if asked.turn() == 0 { 0 } else { size / 2 };
    bill([3, size - read, read, 1]);
    let usage = json!({
        "input_tokens": 3, "cache_creation_input_tokens": size - read, "cache_read_input_tokens": read, "output_tokens": 1,
    });
    let mut message = json!({
        "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": asked.body["model"],
        "content": [], "stop_reason": null, "usage": usage,
    });
    event(json!({"type": "message_start", "message": message})).await?;
    let (mut content, mut streamed) = (Vec::new(), 0);
    for part in parts {
        let index = content.len();
        let (start, delta) = match part {
            Part::Text(text) => {
                content.push(json!({"type": "text", "text": text}));
                (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}))
            }
            Part::Call(name, input) => {
                let id = format!("toolu_{number}_{index}");
                content.push(json!({"type": "tool_use", "id": id, "name": name, "input": input}));
                let delta = json!({"type": "input_json_delta", "partial_json": input.to_string()});
                (json!({"type": "tool_use", "id": id, "name": name, "input": {}}), delta)
            }
            Part::Long(tokens) => {
                content.push(json!({"type": "text", "text": ""}));
                event(json!({"type": "content_block_start", "index": index, "content_block": content[index]})).await?;
                let delta = json!({"type": "text_delta", "text": "and ".repeat(TOKENS_PER_DELTA as usize)});
                for _ in 0..tokens / TOKENS_PER_DELTA {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    event(json!({"type": "content_block_delta", "index": index, "delta": delta})).await?;
                    bill([0, 0, 0, TOKENS_PER_DELTA]);
                    streamed += TOKENS_PER_DELTA;
                }
                event(json!({"type": "content_block_stop", "index": index})).await?;
                continue;
            }
            Part::WaitMs(ms) => {
                tokio::time::sleep(Duration::from_millis(ms)).await;
                continue;
            }
            Part::Meet(others) => {
                others.wait().await;
                continue;
            }
            Part::Cut => {
                // The server writes out what it has only once the body makes it wait.
                drop(out.reserve().await);
                return out.send(Err(io::ErrorKind::ConnectionReset.into())).await.ok();
            }
            Part::Hang => {
                out.closed().await;
                return None;
            }
        };
        event(json!({"type": "content_block_start", "index": index, "content_block": start})).await?;
        event(json!({"type": "content_block_delta", "index": index, "delta": delta})).await?;
        event(json!({"type": "content_block_stop", "index": index})).await?;
    }
    let stop = if content.iter().any(|block| block["type"] == "tool_use") { "tool_use" } else { "end_turn" };
    let output = 1 + Value::from(content.clone()).to_string().len() as u64 / 4;
    bill([0, 0, 0, output - 1]);
    let output = output + streamed;
    event(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": output}})).await?;
    event(json!({"type": "message_stop"})).await?;
    (message["content"], message["stop_reason"]) = (content.into(), stop.into());
    message["usage"]["output_tokens"] = output.into();
    if streams { Some(()) } else { out.send(Ok(message.to_string())).await.ok() }
}

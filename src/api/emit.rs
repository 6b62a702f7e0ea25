//! From a message back to the events of a stream, or to one JSON body.

use serde_json::{Map, Value, json};

use super::assemble::LOOSE_DELTAS;

fn event(data: Value) -> String {
    format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap_or_default())
}

fn fields(value: &Value) -> Map<String, Value> {
    value.as_object().cloned().unwrap_or_default()
}

/// `message_start` for a finished message.
pub fn start(message: &Value) -> String {
    let mut start = fields(message);
    start.insert("content".to_owned(), json!([]));
    for (_, value) in start.iter_mut().filter(|(name, _)| name.starts_with("stop_")) {
        *value = Value::Null;
    }
    event(json!({"type": "message_start", "message": start}))
}

/// The events of one content block. Clients expect the fields that the API streams to come as deltas.
pub fn block(index: usize, block: &Value, finished: bool) -> String {
    let mut start = fields(block);
    let loose = start.shift_remove(LOOSE_DELTAS);
    let mut take = |field: &str, empty: Value| {
        let value = start.get_mut(field).filter(|value| !value.is_null() && **value != empty)?;
        Some(std::mem::replace(value, empty))
    };
    let mut deltas = Vec::new();
    match block["type"].as_str().unwrap_or_default() {
        "text" => {
            let citations = take("citations", json!([])).and_then(|list| list.as_array().cloned()).unwrap_or_default();
            deltas.extend(citations.iter().map(|citation| json!({"type": "citations_delta", "citation": citation})));
            if let Some(text) = take("text", json!("")) {
                deltas.push(json!({"type": "text_delta", "text": text}));
            }
        }
        "thinking" => {
            if let Some(text) = take("thinking", json!("")) {
                deltas.push(json!({"type": "thinking_delta", "thinking": text}));
            }
            if let Some(text) = take("signature", json!("")) {
                deltas.push(json!({"type": "signature_delta", "signature": text}));
            }
        }
        "tool_use" | "server_tool_use" | "mcp_tool_use" => {
            if let Some(input) = take("input", json!({})) {
                deltas.push(json!({"type": "input_json_delta", "partial_json": input.to_string()}));
            }
        }
        _ => {}
    }
    deltas.extend(loose.iter().filter_map(Value::as_array).flatten().cloned());
    let start = json!({"type": "content_block_start", "index": index, "content_block": start});
    let deltas = deltas.into_iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta}));
    let stop = finished.then(|| json!({"type": "content_block_stop", "index": index}));
    std::iter::once(start).chain(deltas).chain(stop).map(event).collect()
}

/// `message_delta`, with the stop reason and the final usage.
pub fn delta(message: &Value) -> String {
    let mut delta = fields(message);
    delta.retain(|name, _| name.starts_with("stop_") || name == "container");
    let mut data = json!({"type": "message_delta", "delta": delta, "usage": message["usage"]});
    if let Some(edits) = message.get("context_management") {
        data["context_management"] = edits.clone();
    }
    event(data)
}

pub fn stop() -> String {
    event(json!({"type": "message_stop"}))
}

pub fn error_event(error: &Value) -> String {
    event(json!({"type": "error", "error": error}))
}

/// The body of an HTTP error.
pub fn error_body(kind: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

/// The body of a response that is not streamed.
pub fn whole(message: &Value, content: impl Iterator<Item = Value>) -> String {
    let assembled = |block: Value| {
        let mut block = fields(&block);
        block.shift_remove(LOOSE_DELTAS);
        Value::Object(block)
    };
    let mut whole = fields(message);
    whole.insert("content".to_owned(), content.map(assembled).collect());
    Value::Object(whole).to_string()
}

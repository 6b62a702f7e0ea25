//! From the bytes of a response stream to the message that a client makes of them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::mpsc;
use std::task::Poll;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use serde_json::{Map, Value};
use sse_stream::{Sse, SseByteStream};

use super::size::Size;

/// The key under which a block keeps the deltas that could not be folded into it, to be sent again as they were.
pub(super) const LOOSE_DELTAS: &str = "agentfare:deltas";

type Object = Map<String, Value>;

/// What a stream has just completed.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Begun,
    Block(Value),
    /// `message_stop`, or an `error` event.
    Ended,
}

/// A message as far as its stream went.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assembled {
    /// Without its content. `Null` if it never began.
    pub message: Value,
    /// The blocks that began and never ended.
    pub unfinished: Vec<Value>,
    pub error: Option<Value>,
    pub stopped: bool,
    /// A `message_delta` gave the final output count.
    pub counted: bool,
}

pub struct Assembler {
    /// Replaces what is not UTF-8, as a client does. The parser of events would stop there.
    decoder: encoding_rs::Decoder,
    feed: mpsc::Sender<Bytes>,
    events: BoxStream<'static, Result<Sse, sse_stream::Error>>,
    /// Each open block, with the JSON of its input so far.
    open: BTreeMap<u64, (Object, String)>,
    message: Option<Object>,
    assembled: Assembled,
    /// The size and the bytes of the text that the deltas have brought.
    streamed: (Size, u64),
}

impl Default for Assembler {
    fn default() -> Self {
        let (feed, fed) = mpsc::channel();
        let bytes = stream::poll_fn(move |_| {
            fed.try_recv().map_or(Poll::Pending, |bytes| Poll::Ready(Some(Ok::<_, Infallible>(bytes))))
        });
        let events = SseByteStream::new(bytes).fuse().boxed();
        let decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        Self {
            decoder,
            feed,
            events,
            open: BTreeMap::new(),
            message: None,
            assembled: Assembled::default(),
            streamed: (Size::default(), 0),
        }
    }
}

impl Assembler {
    /// Takes the next bytes. Events that are broken or unknown are passed over.
    pub fn push(&mut self, bytes: Bytes) -> Vec<Progress> {
        let mut text = String::with_capacity(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = self.decoder.decode_to_string(&bytes, &mut text, false);
        // The receiver lives as long as `self`.
        let _ = self.feed.send(text.into());
        let mut progress = Vec::new();
        while let Some(Some(Ok(event))) = self.events.next().now_or_never() {
            let data = event.data.and_then(|data| serde_json::from_str(&data).ok());
            if let Some(data) = data
                && let Some(step) = self.apply(data)
            {
                progress.push(step);
            }
            // A message can begin with content, as one does whose tool calls come from the API's own code.
            if let Some(Value::Array(blocks)) =
                self.message.as_mut().and_then(|message| message.shift_remove("content"))
            {
                progress.extend(blocks.into_iter().map(Progress::Block));
            }
        }
        progress
    }

    /// The message so far, without its content.
    pub fn message(&self) -> Value {
        self.message.clone().map_or(Value::Null, Value::Object)
    }

    /// The size and the bytes of the output so far.
    pub fn streamed(&self) -> (Size, u64) {
        self.streamed
    }

    pub fn is_thinking(&self) -> bool {
        self.open.values().any(|(block, _)| block.get("type").is_some_and(|kind| kind == "thinking"))
    }

    /// Ends the stream, whose last event may lack its blank line.
    pub fn finish(mut self) -> (Vec<Progress>, Assembled) {
        let progress = self.push(Bytes::from_static(b"\n\n"));
        let unfinished = self.open.into_values().map(close).collect();
        (progress, Assembled { message: self.message.map_or(Value::Null, Value::Object), unfinished, ..self.assembled })
    }

    fn apply(&mut self, mut event: Object) -> Option<Progress> {
        let index = event.get("index").and_then(Value::as_u64);
        match event.shift_remove("type")?.as_str()? {
            "message_start" => {
                self.message = Some(take_object(&mut event, "message")?);
                return Some(Progress::Begun);
            }
            "content_block_start" => {
                self.open.insert(index?, (take_object(&mut event, "content_block")?, String::new()));
            }
            "content_block_delta" => {
                let delta = take_object(&mut event, "delta")?;
                for text in ["text", "thinking", "partial_json"].iter().filter_map(|field| delta.get(*field)?.as_str())
                {
                    self.streamed = (self.streamed.0 + Size::of(text), self.streamed.1 + text.len() as u64);
                }
                fold(self.open.get_mut(&index?)?, delta);
            }
            "content_block_stop" => return Some(Progress::Block(close(self.open.remove(&index?)?))),
            "message_delta" => {
                let message = self.message.as_mut()?;
                message.extend(take_object(&mut event, "delta").unwrap_or_default());
                // The counts are cumulative: those present replace the earlier ones.
                let counts = take_object(&mut event, "usage").unwrap_or_default();
                self.assembled.counted |= counts.get("output_tokens").is_some_and(Value::is_u64);
                let mut usage = take_object(message, "usage").unwrap_or_default();
                usage.extend(counts.into_iter().filter(|(_, count)| !count.is_null()));
                message.insert("usage".to_owned(), usage.into());
                message.extend(event);
            }
            "message_stop" => {
                self.assembled.stopped = true;
                return Some(Progress::Ended);
            }
            "error" => {
                self.assembled.error = event.shift_remove("error");
                return Some(Progress::Ended);
            }
            _ => {}
        }
        None
    }
}

fn take_object(object: &mut Object, key: &str) -> Option<Object> {
    match object.shift_remove(key)? {
        Value::Object(inner) => Some(inner),
        _ => None,
    }
}

fn fold((block, input): &mut (Object, String), delta: Object) {
    let text = |field: &str| delta.get(field).and_then(Value::as_str);
    let mut append = |field: &str| match block.get_mut(field) {
        Some(Value::String(so_far)) => so_far.push_str(text(field).unwrap_or_default()),
        _ => drop(block.insert(field.to_owned(), text(field).into())),
    };
    match text("type").unwrap_or_default() {
        "text_delta" => append("text"),
        "thinking_delta" => append("thinking"),
        "signature_delta" => drop(block.insert("signature".to_owned(), text("signature").into())),
        "input_json_delta" => input.push_str(text("partial_json").unwrap_or_default()),
        "citations_delta" => push(block, "citations", delta.get("citation").cloned().unwrap_or_default()),
        _ => push(block, LOOSE_DELTAS, delta.into()),
    }
}

fn push(block: &mut Object, list: &str, item: Value) {
    match block.get_mut(list) {
        Some(Value::Array(items)) => items.push(item),
        _ => drop(block.insert(list.to_owned(), vec![item].into())),
    }
}

fn close((mut block, input): (Object, String)) -> Value {
    match serde_json::from_str(&input) {
        Ok(input) => drop(block.insert("input".to_owned(), input)),
        Err(_) if input.is_empty() => {}
        // `max_tokens` can end a stream inside the input.
        Err(_) => {
            push(&mut block, LOOSE_DELTAS, serde_json::json!({"type": "input_json_delta", "partial_json": input}))
        }
    }
    block.into()
}

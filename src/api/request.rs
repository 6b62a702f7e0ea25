//! From the JSON body of a Messages request to its view.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use compact_str::CompactString;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::content::{Section, output_format, read_block};
use super::mask::Placeholders;
use super::view::{Block, BlockKind, Marker, RequestView, Terms, chain, hash, hash_of, unanswered};

/// The API's own limit on a request.
pub const MAX_REQUEST_BYTES: usize = 32 << 20;
/// The size of a reader's cache, in bytes. Past it, the cache is emptied.
const MAX_REMEMBERED: usize = 16 << 20;

/// A request that has been read.
#[derive(Clone, Debug, Default)]
pub struct ParsedRequest {
    pub view: RequestView,
    pub stream: bool,
    pub max_tokens: Option<u64>,
    pub from_claude_code: bool,
    /// The masked text of each block.
    pub texts: Vec<Arc<str>>,
}

impl ParsedRequest {
    /// Puts the tool results that open the message at `first` in the order of their ids. The CLI sends them as
    /// they happened to finish, which differs between identical trials and changes nothing that is billed.
    fn sort_results(&mut self, first: usize) {
        let end =
            first + self.view.blocks[first..].iter().take_while(|block| block.kind == BlockKind::ToolResult).count();
        let results = self.view.blocks[first..end].iter().cloned().zip(self.texts[first..end].iter().cloned());
        let mut results: Vec<_> = results.collect();
        results.sort_by(|(one, _), (other, _)| one.facts.first().cmp(&other.facts.first()));
        for (index, (block, text)) in (first..).zip(results) {
            (self.view.blocks[index], self.texts[index]) = (Block { opens: index == first, ..block }, text);
        }
    }

    pub fn offers_tools(&self) -> bool {
        self.view.blocks.first().is_some_and(|block| block.kind.is_definition())
    }

    /// Whether the text that the model is to answer ends with `brief`, as in a subagent's first request.
    pub fn is_briefed_with(&self, brief: &str) -> bool {
        let newest_first = unanswered(&self.view.blocks).iter().rev().zip(self.texts.iter().rev());
        newest_first
            .filter(|(block, _)| block.kind == BlockKind::Prompt)
            .any(|(_, text)| text.trim_end().ends_with(brief.trim_end()))
    }
}

#[derive(Deserialize)]
struct Body<'a> {
    model: CompactString,
    #[serde(borrow)]
    tools: Option<Content<'a>>,
    #[serde(borrow)]
    system: Option<Content<'a>>,
    #[serde(borrow)]
    messages: Vec<Message<'a>>,
    stream: Option<bool>,
    max_tokens: Option<u64>,
    cache_control: Option<Value>,
    tool_choice: Option<Value>,
    thinking: Option<Value>,
    output_config: Option<Value>,
    speed: Option<CompactString>,
    inference_geo: Option<CompactString>,
}

#[derive(Deserialize)]
struct Message<'a> {
    role: CompactString,
    /// A system message that only changes the effort needs none.
    #[serde(borrow)]
    content: Option<Content<'a>>,
    clear_at: Option<CompactString>,
}

impl Message<'_> {
    fn section(&self) -> Section {
        match self.role.as_str() {
            "assistant" => Section::Assistant,
            "system" => Section::Operator,
            _ => Section::User,
        }
    }

    /// Whether the model sees it only until the next message of the user.
    fn is_turn_scoped(&self) -> bool {
        self.clear_at.as_deref() == Some("next_user_message")
    }
}

/// A list of blocks, left unread until one turns out to be new. A string stands for one text block.
struct Content<'a>(Vec<Piece<'a>>);

enum Piece<'a> {
    Text(Cow<'a, str>),
    Json(&'a RawValue),
}

impl<'de: 'a, 'a> Deserialize<'de> for Content<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Vec<Piece<'de>>;
            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("a string or a list of blocks")
            }
            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(vec![Piece::Text(text.into())])
            }
            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(vec![Piece::Text(text.to_owned().into())])
            }
            fn visit_seq<A: SeqAccess<'de>>(self, mut blocks: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| blocks.next_element().transpose()).map(|block| block.map(Piece::Json)).collect()
            }
        }
        input.deserialize_any(Either).map(Content)
    }
}

/// Reads requests. Each repeats most of the one before, so a block is analysed only the first time.
#[derive(Debug, Default)]
pub struct Reader {
    placeholders: Placeholders,
    watched: Vec<CompactString>,
    memory: Mutex<Memory>,
}

#[derive(Debug, Default)]
struct Memory {
    blocks: FxHashMap<u64, Arc<Known>>,
    bytes: usize,
}

#[derive(Debug)]
struct Known {
    block: Block,
    text: Arc<str>,
    /// Whether it has a cache marker, and if so whether that is for an hour.
    marker: Option<bool>,
}

impl Reader {
    /// A reader that masks `placeholders`, and notes where the `watched` texts appear.
    pub fn new(placeholders: Placeholders, watched: Vec<CompactString>) -> Self {
        Self { placeholders, watched, memory: Mutex::default() }
    }

    pub fn read(&self, body: &[u8]) -> serde_json::Result<ParsedRequest> {
        let body: Body = serde_json::from_str(std::str::from_utf8(body).map_err(serde::de::Error::custom)?)?;
        let effort = body.output_config.as_ref().map(|config| &config["effort"]);
        let format =
            body.output_config.as_ref().and_then(|config| config.get("format")).filter(|format| format.is_object());
        let settings = hash_of(&(&body.tool_choice, &body.thinking, effort));
        let terms =
            Terms { fast: body.speed.as_deref() == Some("fast"), us_only: body.inference_geo.as_deref() == Some("us") };
        let view = RequestView { model: body.model, settings, terms, ..RequestView::default() };
        let mut parsed = ParsedRequest {
            view,
            stream: body.stream == Some(true),
            max_tokens: body.max_tokens,
            ..ParsedRequest::default()
        };

        if body.messages.iter().any(|message| message.content.is_none() && message.section() != Section::Operator) {
            return Err(serde::de::Error::missing_field("content"));
        }
        let preamble = [(Section::Tools, body.tools, false), (Section::System, body.system, false)];
        // A message that has been cleared is neither billed nor part of the cached prefix.
        let last_of_user = body.messages.iter().rposition(|message| message.section() == Section::User);
        let messages = body.messages.into_iter().enumerate().filter_map(|(index, message)| {
            let (section, is_turn_scoped) = (message.section(), message.is_turn_scoped());
            (!is_turn_scoped || Some(index) > last_of_user).then_some((section, message.content, is_turn_scoped))
        });
        let mut last_cacheable = None;
        for (section, content, is_turn_scoped) in preamble.into_iter().chain(messages) {
            let first = parsed.view.blocks.len();
            for (index, piece) in content.iter().flat_map(|content| &content.0).enumerate() {
                let known = self.recall(section, piece, &parsed.view.blocks)?;
                if section == Section::System && known.text.starts_with(super::wording::ATTRIBUTION) {
                    parsed.from_claude_code = true;
                    continue;
                }
                let block = parsed.view.blocks.len();
                if let Some(long) = known.marker {
                    parsed.view.markers.push(Marker { block, long });
                }
                let opens = index == 0 && !known.block.kind.is_preamble();
                parsed.view.blocks.push(Block { opens, ..known.block.clone() });
                parsed.texts.push(known.text.clone());
            }
            if parsed.from_claude_code {
                parsed.sort_results(first);
            }
            if let Some(format) = format.filter(|_| section == Section::System) {
                let text = format.to_string();
                parsed.view.blocks.push(output_format(&text));
                parsed.texts.push(text.into());
            }
            if !is_turn_scoped && parsed.view.blocks.len() > first {
                last_cacheable = Some(parsed.view.blocks.len() - 1);
            }
        }
        let automatic = last_cacheable.zip(marker(body.cache_control));
        if let Some((block, long)) = automatic {
            parsed.view.markers.push(Marker { block, long });
        }
        // A change of speed invalidates the cache after the tools, as a change of the next block would.
        if terms.fast
            && let Some(block) = parsed.view.blocks.iter_mut().find(|block| !block.kind.is_definition())
        {
            block.exact = chain(block.exact, hash("fast"));
        }
        Ok(parsed)
    }

    fn recall(&self, section: Section, piece: &Piece, earlier: &[Block]) -> serde_json::Result<Arc<Known>> {
        let key = match piece {
            Piece::Text(text) => chain(!(section as u64), hash(text.as_bytes())),
            Piece::Json(json) => chain(section as u64, hash(json.get())),
        };
        let memory = || self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = memory().blocks.get(&key) {
            return Ok(known.clone());
        }
        let mut fields = match piece {
            Piece::Text(text) => {
                [("type".to_owned(), json!("text")), ("text".to_owned(), json!(text))].into_iter().collect()
            }
            Piece::Json(json) => serde_json::from_str::<serde_json::Map<_, _>>(json.get())?,
        };
        let marker = marker(fields.shift_remove("cache_control"));
        let (block, text) = read_block(section, fields.into(), earlier, &self.placeholders, &self.watched);
        let known = Arc::new(Known { block, text: text.into(), marker });
        let mut memory = memory();
        if memory.bytes > MAX_REMEMBERED {
            *memory = Memory::default();
        }
        memory.bytes += known.text.len() + 2 * size_of::<Known>();
        memory.blocks.insert(key, known.clone());
        Ok(known)
    }
}

fn marker(cache_control: Option<Value>) -> Option<bool> {
    cache_control.filter(Value::is_object).map(|control| control["ttl"] == "1h")
}

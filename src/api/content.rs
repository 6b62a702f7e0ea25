//! One block of a request: its kind, label, size and facts.

use std::sync::LazyLock;

use compact_str::CompactString;
use regex::Regex;
use serde_json::Value;

use super::json::rewrite_strings;
use super::mask::Placeholders;
use super::media::media_size;
use super::size::Size;
use super::view::{Block, BlockKind, Fact, Facts, Outcome, chain, hash};
use super::wording;
use super::wording::outcome;

/// Measured on Haiku 4.5, and scaled for the newer tokenizer.
const FORMAT_INSTRUCTIONS: Size = Size(100, 135);

/// The labels of blocks that hold no tool.
pub mod label {
    pub const SYSTEM: &str = "system prompt";
    pub const PROMPT: &str = "prompt";
    pub const RESPONSE: &str = "response";
    pub const NOTIFICATION: &str = "notification";
    pub const MEMORY: &str = "CLAUDE.md";
    pub const ENVIRONMENT: &str = "environment";
    pub const AGENTS: &str = "agent list";
    pub const SKILLS: &str = "skill list";
    pub const REMINDER: &str = "reminder";
}

/// Where in a request a block stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Section {
    Tools,
    System,
    User,
    Assistant,
    /// A message with the role `system`.
    Operator,
}

/// Reads a block whose `cache_control` has been taken out. Also returns its masked text.
pub(super) fn read_block(
    section: Section,
    mut value: Value,
    earlier: &[Block],
    placeholders: &Placeholders,
    watched: &[CompactString],
) -> (Block, String) {
    let exact = chain(section as u64, hash(canonical(&value)));
    let field = |value: &Value, name: &str| CompactString::new(value[name].as_str().unwrap_or_default());
    let block_type = field(&value, "type");
    let mut facts = Facts::new();
    let mut extra = Size::default();
    let (kind, label, text) = match (section, block_type.as_str()) {
        (Section::Tools, _) => {
            let kind = if value["defer_loading"] == true { BlockKind::DeferredTool } else { BlockKind::Tool };
            (kind, field(&value, "name"), value.to_string())
        }
        (_, "text") => {
            let text = value["text"].as_str().unwrap_or_default().to_owned();
            let (kind, label) = classify(section, &text);
            (kind, label.into(), text)
        }
        (_, "tool_use") => {
            facts.push(Fact::Called { id: field(&value, "id") });
            rewrite_strings(&mut value["input"], &|text| placeholders.mask(text));
            (BlockKind::ToolUse, field(&value, "name"), value["input"].to_string())
        }
        (_, "tool_result") => {
            let id = field(&value, "tool_use_id");
            let called = Fact::Called { id: id.clone() };
            let call = earlier.iter().rfind(|block| block.facts.first() == Some(&called));
            let text = result_text(&value["content"]);
            extra = parts(&value["content"]).map(|part| attachment(part, earlier)).fold(extra, |sum, size| sum + size);
            let outcome = outcome(value["is_error"] == true, &text);
            facts.push(Fact::Returned { id, outcome });
            if outcome == Outcome::Capped
                && let Some(places) = text.split(' ').find_map(|word| word.parse().ok())
            {
                facts.push(Fact::Cap { places });
            }
            (BlockKind::ToolResult, call.map(|call| call.label.clone()).unwrap_or_default(), text)
        }
        (_, "thinking" | "redacted_thinking") => {
            let sealed = value["signature"].as_str().or(value["data"].as_str()).unwrap_or_default();
            extra = Size::of_thinking(value["thinking"].as_str().unwrap_or_default(), sealed);
            (BlockKind::Thinking, "thinking".into(), String::new())
        }
        (_, "image" | "document") if value["source"]["type"] != "text" => {
            extra = media_size(&value);
            (BlockKind::Media, block_type, exact.to_string())
        }
        (Section::Assistant, _) => (BlockKind::Text, block_type, value.to_string()),
        _ => (BlockKind::Media, block_type, value.to_string()),
    };
    if !kind.is_output() {
        facts.extend(notifications(&text));
        if !kind.is_preamble() && wording::is_shortened(&text) {
            facts.push(Fact::Shortened);
        }
    }
    facts.extend(seen(&text, watched));
    let text = placeholders.mask(&text);
    let stated = value["tool_use_id"].as_str().and_then(stated_result_tokens);
    let size = match kind {
        _ if let Some(tokens) = stated => Size::of_tokens(tokens),
        BlockKind::ToolUse => Size::of_call(&label, &text, value["input"].as_object().map_or(0, |input| input.len())),
        // The text of an image or a PDF is only its hash.
        BlockKind::Media if extra != Size::default() => extra,
        _ => Size::of(&text) + extra,
    };
    (Block { kind, label, exact, hash: hash(&text), size, opens: false, facts }, text)
}

/// The id of a scripted tool call whose result is to count as `tokens`, whatever the tool really returns. Every request
/// that holds the result then carries its size, in a replay too. The API's own ids never have this form.
pub fn sized_tool_id(number: usize, tokens: u32) -> CompactString {
    compact_str::format_compact!("toolu_{number:07}_tk{tokens}")
}

fn stated_result_tokens(id: &str) -> Option<u32> {
    let (number, tokens) = id.strip_prefix("toolu_")?.split_once("_tk")?;
    number.parse::<usize>().ok().and(tokens.parse().ok())
}

/// What the API adds to the system prompt when a request asks for output in the schema `format`.
pub(super) fn output_format(format: &str) -> Block {
    let (hash, size) = (hash(format), Size::of(format) + FORMAT_INSTRUCTIONS);
    Block {
        kind: BlockKind::System,
        label: "output format".into(),
        exact: hash,
        hash,
        size,
        opens: false,
        facts: Facts::new(),
    }
}

/// The watched texts that `text` holds.
pub fn seen<'a>(text: &'a str, watched: &'a [CompactString]) -> impl Iterator<Item = Fact> + 'a {
    // Tool definitions and inputs are read as JSON, where quotes and line breaks are escaped.
    let holds = move |wanted: &&CompactString| {
        let quoted = Value::from(wanted.as_str()).to_string();
        text.contains(wanted.as_str()) || text.contains(&quoted[1..quoted.len() - 1])
    };
    watched.iter().filter(holds).map(|wanted| Fact::Seen { text: wanted.clone() })
}

/// The same content gives the same text, whatever the order of a block's own keys.
fn canonical(value: &Value) -> String {
    let Some(fields) = value.as_object() else { return value.to_string() };
    let sorted: std::collections::BTreeMap<_, _> = fields.iter().collect();
    serde_json::to_string(&sorted).unwrap_or_default()
}

fn classify(section: Section, text: &str) -> (BlockKind, &'static str) {
    let from_client = section == Section::Operator || text.starts_with(wording::REMINDER);
    let holds = |sign: &str| text.contains(sign);
    match section {
        Section::System => (BlockKind::System, label::SYSTEM),
        Section::Assistant => (BlockKind::Text, label::RESPONSE),
        _ if notifications(text).next().is_some() => (BlockKind::Notification, label::NOTIFICATION),
        _ if !from_client => (BlockKind::Prompt, label::PROMPT),
        _ if wording::MEMORY.into_iter().all(holds) => (BlockKind::Context, label::MEMORY),
        _ if holds(wording::ENVIRONMENT) => (BlockKind::Context, label::ENVIRONMENT),
        _ if holds(wording::AGENT_LIST) => (BlockKind::Context, label::AGENTS),
        _ if holds(wording::SKILL_LIST) => (BlockKind::Context, label::SKILLS),
        _ => (BlockKind::Context, label::REMINDER),
    }
}

fn notifications(text: &str) -> impl Iterator<Item = Fact> + '_ {
    static FIELDS: LazyLock<Regex> = LazyLock::new(|| Regex::new(wording::NOTIFICATION).expect("a valid pattern"));
    FIELDS.captures_iter(text).map(|found| Fact::Notified { id: found[1].into(), failed: &found[2] != "completed" })
}

fn parts(content: &Value) -> impl Iterator<Item = &Value> {
    content.as_array().into_iter().flatten()
}

/// The text of a tool result, which is a string or a list of blocks.
pub fn result_text(content: &Value) -> String {
    content.as_str().into_iter().chain(parts(content).filter_map(|part| part["text"].as_str())).collect()
}

/// What a part of a tool result adds beside its text. The API expands a reference to the tool's definition.
fn attachment(part: &Value, earlier: &[Block]) -> Size {
    let referred = |block: &&Block| block.kind == BlockKind::DeferredTool && part["tool_name"] == block.label.as_str();
    match part["type"].as_str() {
        Some("image" | "document") => media_size(part),
        Some("tool_reference") => earlier.iter().find(referred).map_or(Size::default(), |tool| tool.size),
        _ => Size::default(),
    }
}

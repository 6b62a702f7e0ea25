//! Turns the policy's decisions into tool calls and text of the right size.

use std::sync::Arc;

use compact_str::{CompactString, format_compact};
use rustc_hash::FxHashMap;
use serde_json::{Map, Value};

use super::output::{OutputBlock, RESUME_TOOL, SEARCH_TOOL, ToolInput, ToolUse};
use super::workload::{Habits, Item, Output, Spawn, Text};
use crate::api::{agent_placeholder, sized_tool_id};
use crate::scenario::{PaddedText, Settings, Start, Subagents};

/// A text or thinking block of fewer tokens is left out.
const SHORTEST_BLOCK: u32 = 8;
/// The tokens that the API counts for a tool call in addition to its name and arguments.
const CALL_FRAMING: u32 = 19;

/// The content of a response, before it is written as blocks.
#[derive(Debug)]
pub(super) enum Draft {
    Calls(Vec<ToolUse>, Output),
    Words(Text),
}

pub(super) struct ResponseWriter<'a> {
    settings: &'a Settings,
    habits: Habits,
    calls_made: usize,
    /// Filler for text and thinking blocks, cached by size. Most responses use the same two sizes.
    fillers: FxHashMap<u32, PaddedText>,
}

impl<'a> ResponseWriter<'a> {
    pub fn new(settings: &'a Settings, habits: Habits) -> Self {
        Self { settings, habits, calls_made: 0, fillers: FxHashMap::default() }
    }

    pub fn call(&mut self, input: Arc<ToolInput>) -> ToolUse {
        self.calls_made += 1;
        let id = match input.result_tokens {
            Some(tokens) => sized_tool_id(self.calls_made, tokens),
            None => format_compact!("toolu_{:017}", self.calls_made),
        };
        ToolUse { id, input }
    }

    pub fn search(&mut self, tools: &[CompactString]) -> ToolUse {
        let arguments = [("query".to_owned(), format!("select:{}", tools.join(",")).into())];
        self.call(ToolInput::new(SEARCH_TOOL, arguments.into_iter().collect()).into())
    }

    /// A spawn by an agent at `depth`. `model` overrides the subagent's own.
    pub fn spawn(&mut self, name: &str, spawn: &Spawn, depth: usize, model: Option<&str>) -> ToolUse {
        let forks = spawn.forks.unwrap_or(self.settings.start == Start::Fork);
        let mut arguments = Map::with_capacity(4);
        let mut set = |key: &str, value: Value| arguments.insert(key.to_owned(), value);
        set("description", format!("Handle {name}").into());
        set("subagent_type", if forks { "fork" } else { &spawn.agent_type }.into());
        // A subagent is never woken for its background children, so it waits for them in the foreground.
        if let Some(background) = (depth > 0).then_some(false).or(spawn.background)
            && self.settings.subagents != Some(Subagents::Foreground)
        {
            set("run_in_background", background.into());
        }
        arguments.extend(self.habits.spawn.clone());
        if let Some(model) = model.or(spawn.model.as_deref()) {
            arguments.insert("model".to_owned(), model.into());
        }
        let brief = match arguments.shift_remove("prompt") {
            Some(Value::String(stated)) => PaddedText::new(stated, 0),
            _ => spawn.brief.clone(),
        };
        self.call(ToolInput::of_spawn(arguments, brief).into())
    }

    /// A message to the subagent that the call `spawn` started.
    pub fn resume(&mut self, item: &Item, spawn: &str) -> ToolUse {
        let tokens = item.spawn.as_ref().map_or(0, |spawn| spawn.brief.size().1);
        let message = PaddedText::new(format!("Carry on with {}.", item.name), tokens).text();
        let arguments =
            [("to", agent_placeholder(spawn)), ("summary", format!("More on {}", item.name)), ("message", message)];
        let arguments = arguments.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect();
        self.call(ToolInput::new(RESUME_TOOL, arguments).into())
    }

    pub fn waiting(&self, left: usize) -> Text {
        let words = PaddedText::new(format!("Still waiting for {left} of the subagents."), self.habits.waiting_tokens);
        Text { words, thinking_tokens: None }
    }

    fn filler(&mut self, tokens: u32) -> Option<PaddedText> {
        (tokens >= SHORTEST_BLOCK)
            .then(|| self.fillers.entry(tokens).or_insert_with(|| PaddedText::new("Next.".to_owned(), tokens)).clone())
    }

    /// Gives each block of `draft` to `emit`. Where its thinking is not stated, `thinking_share` of it is thinking.
    pub fn write(&mut self, draft: Draft, thinking_share: f64, mut emit: impl FnMut(OutputBlock)) {
        let (calls, text, thinking, visible) = match draft {
            Draft::Words(Text { words, thinking_tokens }) => {
                (Vec::new(), Some(words.clone()), thinking_tokens, words.size().1)
            }
            Draft::Calls(calls, output) => {
                let in_calls = calls.iter().map(|call| call.size.1 + CALL_FRAMING).fold(0, u32::saturating_add);
                let tokens = output.tokens.unwrap_or(self.habits.output_tokens);
                // A call's real arguments can be long, as an edit's are. Filler text makes up the size that scripted
                // ones lack.
                (calls, self.filler(tokens.saturating_sub(in_calls)), output.thinking_tokens, tokens.max(in_calls))
            }
        };
        let thinking = thinking.unwrap_or((f64::from(visible) * thinking_share / (1.0 - thinking_share)) as u32);
        if let Some(thought) = self.filler(thinking) {
            emit(OutputBlock::Thinking(thought));
        }
        if let Some(text) = text {
            emit(OutputBlock::Text(text));
        }
        for call in calls {
            emit(OutputBlock::Call(call));
        }
    }
}

//! The words and tool calls of the scripted model.

use serde_json::{Map, Value, json};
use smol_str::{SmolStr, format_smolstr};

use crate::scenario::{Padded, Round, Script, Settings, Start, Subagents};
use crate::wire::{AGENT_TOOL, Kind, Size, agent_placeholder, typical};

/// The tool that continues a subagent.
pub const RESUME_TOOL: &str = "SendMessage";
/// The tool that loads a deferred tool's definition.
pub const SEARCH_TOOL: &str = "ToolSearch";

/// One content block of a response.
#[derive(Clone, Debug)]
pub enum Say {
    Text(Padded),
    Call(ToolUse),
}

#[derive(Clone, Debug)]
pub struct ToolUse {
    pub id: SmolStr,
    pub name: SmolStr,
    pub input: Map<String, Value>,
    pub size: Size,
    /// The size of the file that the step has had written for this call.
    pub file_tokens: Option<u32>,
}

impl Say {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Text(_) => Kind::Text,
            Self::Call(_) => Kind::ToolUse,
        }
    }

    pub fn size(&self) -> Size {
        match self {
            Self::Text(text) => text.size(),
            Self::Call(call) => call.size,
        }
    }

    /// The block as the API would send it.
    pub fn block(&self) -> Value {
        match self {
            Self::Text(text) => json!({"type": "text", "text": text.text()}),
            Self::Call(call) => json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input}),
        }
    }
}

/// Puts the script's work into words.
pub(super) struct Voice<'a> {
    settings: &'a Settings,
    script: &'a Script,
    calls: u32,
}

impl<'a> Voice<'a> {
    pub fn new(settings: &'a Settings, script: &'a Script) -> Self {
        Self { settings, script, calls: 0 }
    }

    fn padded(&self, head: String, tokens: u32) -> Padded {
        Padded::new(head, (f64::from(tokens) * self.script.size_scale) as u32)
    }

    fn call(&mut self, name: &str, input: Map<String, Value>) -> ToolUse {
        self.calls += 1;
        let json = serde_json::to_string(&input).unwrap_or_default();
        let size = Size::of_call(name, &typical(&json), input.len());
        ToolUse { id: format_smolstr!("toolu_{:017}", self.calls), name: name.into(), input, size, file_tokens: None }
    }

    pub fn step(&mut self, (step, repeats): Round, item: usize, calls: &mut Vec<ToolUse>) {
        let item = self.script.item(item);
        calls.extend(
            step.inputs(&item, repeats)
                .map(|input| ToolUse { file_tokens: step.file_tokens, ..self.call(&step.tool, input) }),
        );
    }

    pub fn search(&mut self, tools: &[&str]) -> ToolUse {
        let input = [("query".to_owned(), format!("select:{}", tools.join(",")).into())];
        self.call(SEARCH_TOOL, input.into_iter().collect())
    }

    /// A spawn by an agent at `depth`. `model` overrides the subagent's own.
    pub fn spawn(&mut self, item: usize, depth: usize, model: Option<&str>) -> ToolUse {
        let name = self.script.item(item).name;
        let forks = self.settings.start == Start::Fork;
        let mut input = Map::with_capacity(4);
        let mut set = |key: &str, value: Value| input.insert(key.to_owned(), value);
        set("description", format!("Handle {name}").into());
        set("subagent_type", if forks { "fork" } else { &self.script.delegate_to }.into());
        set(
            "prompt",
            self.padded(format!("Take care of {name} and report back."), self.script.brief_tokens).text().into(),
        );
        // A subagent is never woken for its background children, so it waits for them in the foreground.
        if depth > 0 && self.settings.subagents != Some(Subagents::Foreground) {
            set("run_in_background", false.into());
        }
        input.extend(self.script.spawn.clone());
        input.extend(model.map(|model| ("model".to_owned(), model.into())));
        self.call(AGENT_TOOL, input)
    }

    /// A message to the subagent that the call `spawn` started.
    pub fn resume(&mut self, item: usize, spawn: &str) -> ToolUse {
        let name = self.script.item(item).name;
        let message = self.padded(format!("Carry on with {name}."), self.script.brief_tokens).text();
        let input = [("to", agent_placeholder(spawn)), ("summary", format!("More on {name}")), ("message", message)];
        self.call(RESUME_TOOL, input.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect())
    }

    pub fn waiting(&self, left: usize) -> Say {
        Say::Text(self.padded(format!("Still waiting for {left} of the subagents."), self.script.waiting_tokens))
    }

    pub fn report(&self, item: usize) -> Say {
        Say::Text(self.padded(format!("Report on {}.", self.script.item(item).name), self.script.report_tokens))
    }

    pub fn answer(&self) -> Say {
        let items = self.script.item_total();
        Say::Text(self.padded(format!("Done: {}.", self.names()), self.script.answer_tokens * items as u32))
    }

    /// The reply to a prompt that needs no work. After the task it still speaks of the items.
    pub fn reply(&self, after_task: bool) -> Say {
        let head = if after_task { format!("Nothing to add on {}.", self.names()) } else { "Understood.".to_owned() };
        Say::Text(self.padded(head, self.script.reply_tokens))
    }

    fn names(&self) -> String {
        (0..self.script.item_total()).map(|item| self.script.item(item).name).collect::<Vec<_>>().join(", ")
    }
}

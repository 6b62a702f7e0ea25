//! Putting the script's work into words and tool calls.

use std::cell::OnceCell;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::output::{OutputBlock, RESUME_TOOL, SEARCH_TOOL, ToolInput, ToolUse};
use super::response_cache::{ResponseCache, SpawnKey};
use crate::api::{AGENT_TOOL, agent_placeholder};
use crate::scenario::{PaddedText, Round, Script, Settings, Start, Subagents};

pub(super) struct ResponseWriter<'a> {
    settings: &'a Settings,
    script: &'a Script,
    pub book: ResponseCache,
    reply_after_task: OnceCell<PaddedText>,
}

fn padded(script: &Script, head: String, tokens: u32) -> PaddedText {
    PaddedText::new(head, (f64::from(tokens) * script.size_scale) as u32)
}

impl<'a> ResponseWriter<'a> {
    pub fn new(settings: &'a Settings, script: &'a Script, book: ResponseCache) -> Self {
        Self { settings, script, book: book.for_script(script), reply_after_task: OnceCell::new() }
    }

    fn call(&mut self, wording: Arc<ToolInput>) -> ToolUse {
        ToolUse { id: self.book.ids.next(), wording }
    }

    /// The calls for `item` of the round at `place` in the script.
    pub fn step(&mut self, place: usize, (step, repeats): &Round, item: usize, calls: &mut Vec<ToolUse>) {
        let wordings = self.book.steps.entry((place, item)).or_insert_with(|| {
            let item = self.script.item(item);
            step.inputs(&item, repeats.clone())
                .map(|input| ToolInput::new(&step.tool, input, step.file_tokens))
                .collect()
        });
        calls.extend(wordings.iter().map(|wording| ToolUse { id: self.book.ids.next(), wording: wording.clone() }));
    }

    pub fn search(&mut self, tools: &[&str]) -> ToolUse {
        let input = [("query".to_owned(), format!("select:{}", tools.join(",")).into())];
        self.call(ToolInput::new(SEARCH_TOOL, input.into_iter().collect(), None))
    }

    /// A spawn by an agent at `depth`. `model` overrides the subagent's own.
    pub fn spawn(&mut self, item: usize, depth: usize, model: Option<&str>) -> ToolUse {
        let key = SpawnKey {
            item,
            forks: self.settings.start == Start::Fork,
            // A subagent is never woken for its background children, so it waits for them in the foreground.
            asks_for_foreground: depth > 0 && self.settings.subagents != Some(Subagents::Foreground),
            model: model.map(Into::into),
        };
        let wording = self.book.spawns.entry(key).or_insert_with_key(|key| spawn(self.script, key)).clone();
        self.call(wording)
    }

    /// A message to the subagent that the call `spawn` started.
    pub fn resume(&mut self, item: usize, spawn: &str) -> ToolUse {
        let name = self.script.item(item).name;
        let message = padded(self.script, format!("Carry on with {name}."), self.script.brief_tokens).text();
        let input = [("to", agent_placeholder(spawn)), ("summary", format!("More on {name}")), ("message", message)];
        let input = input.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect();
        self.call(ToolInput::new(RESUME_TOOL, input, None))
    }

    pub fn waiting(&mut self, left: usize) -> OutputBlock {
        let script = self.script;
        let words = || padded(script, format!("Still waiting for {left} of the subagents."), script.waiting_tokens);
        OutputBlock::Text(self.book.waits.entry(left).or_insert_with(words).clone())
    }

    pub fn report(&mut self, item: usize) -> OutputBlock {
        let script = self.script;
        let words = || padded(script, format!("Report on {}.", script.item(item).name), script.report_tokens);
        OutputBlock::Text(self.book.reports.entry(item).or_insert_with(words).clone())
    }

    pub fn answer(&self) -> OutputBlock {
        let tokens = self.script.answer_tokens * self.script.item_total() as u32;
        OutputBlock::Text(padded(self.script, format!("Done: {}.", self.names()), tokens))
    }

    /// The reply to a prompt that needs no work. After the task it still speaks of the items.
    pub fn reply(&self, after_task: bool) -> OutputBlock {
        let words = |head| padded(self.script, head, self.script.reply_tokens);
        OutputBlock::Text(match after_task {
            true => self.reply_after_task.get_or_init(|| words(format!("Nothing to add on {}.", self.names()))).clone(),
            false => words("Understood.".to_owned()),
        })
    }

    fn names(&self) -> String {
        (0..self.script.item_total()).map(|item| self.script.item(item).name).collect::<Vec<_>>().join(", ")
    }
}

fn spawn(script: &Script, key: &SpawnKey) -> Arc<ToolInput> {
    let name = script.item(key.item).name;
    let mut input = Map::with_capacity(4);
    let mut set = |key: &str, value: Value| input.insert(key.to_owned(), value);
    set("description", format!("Handle {name}").into());
    set("subagent_type", if key.forks { "fork" } else { &script.delegate_to }.into());
    set("prompt", padded(script, format!("Take care of {name} and report back."), script.brief_tokens).text().into());
    if key.asks_for_foreground {
        set("run_in_background", false.into());
    }
    input.extend(script.spawn.clone());
    input.extend(key.model.iter().map(|model| ("model".to_owned(), model.as_str().into())));
    ToolInput::new(AGENT_TOOL, input, None)
}

//! Applying a variant to what a user's program sends to the CLI: its arguments, its `initialize` request, its prompt.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::launch::Launch;
use super::settings_files::ALL_SOURCES;
use super::shim_plan::ShimPlan;
use super::stream_json;
use crate::scenario::SettingSource;

/// The arguments that give `flag`, and its value.
pub(super) fn value_of(arguments: &[String], flag: &str) -> Option<(std::ops::Range<usize>, String)> {
    arguments.iter().enumerate().find_map(|(index, argument)| match argument.strip_prefix(flag)? {
        "" => Some((index..index + 2, arguments.get(index + 1)?.clone())),
        rest => Some((index..index + 1, rest.strip_prefix('=')?.to_owned())),
    })
}

/// The sources of settings that a CLI with these arguments loads. Of several flags, the last counts.
pub(super) fn setting_sources(mut arguments: &[String]) -> Vec<SettingSource> {
    let mut sources = ALL_SOURCES.to_vec();
    while let Some((range, list)) = value_of(arguments, "--setting-sources") {
        sources = list.split(',').filter_map(|name| serde_json::from_value(name.trim().into()).ok()).collect();
        arguments = &arguments[range.end..];
    }
    sources
}

/// Adds the variant's arguments. Where the program sets the same thing, the variant wins. Returns the flag settings.
pub(super) fn apply(launch: &Launch, arguments: &mut Vec<String>) -> Result<Value> {
    let mut take = |flag: &str| {
        let (range, value) = value_of(arguments, flag)?;
        arguments.drain(range);
        Some(value)
    };
    for (ours, theirs) in [
        ("--tools=", "--tools"),
        ("--system-prompt-file=", "--system-prompt"),
        ("--append-system-prompt-file=", "--append-system-prompt"),
    ] {
        if launch.arguments.iter().any(|argument| argument.starts_with(ours)) {
            take(theirs);
        }
    }
    let mut settings = match take("--settings") {
        Some(inline) if inline.trim_start().starts_with('{') => serde_json::from_str(&inline)?,
        Some(path) => serde_json::from_str(&crate::fs::read_text(Path::new(&path))?)?,
        None => json!({}),
    };
    json_patch::merge(&mut settings, &launch.settings);
    let end = arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
    arguments.splice(end..end, launch.arguments.iter().cloned().chain([format!("--settings={settings}")]));
    Ok(settings)
}

/// Applies the variant to what the program sends, and hides from the program the output that only agentfare asked for.
pub(super) struct Adapter<'a> {
    plan: &'a ShimPlan,
    prompts: usize,
    initialized: bool,
    forwards_subagents: bool,
}

impl<'a> Adapter<'a> {
    pub(super) fn new(plan: &'a ShimPlan) -> Self {
        Self { plan, prompts: 0, initialized: false, forwards_subagents: false }
    }

    pub(super) fn rewrite_input(&mut self, mut line: Value) -> Vec<Value> {
        let mut lines = Vec::new();
        if line["request"]["subtype"] == "initialize" {
            self.initialize(&mut line["request"]);
        } else if line["type"] == "user" {
            if !self.initialized {
                let mut request = json!({"subtype": "initialize"});
                self.initialize(&mut request);
                lines.push(stream_json::control_request(request));
            }
            if let Some(suffix) = self.plan.prompt_suffix.as_ref().filter(|_| self.prompts == self.plan.task_turn) {
                match line.pointer_mut("/message/content") {
                    Some(Value::String(text)) => *text = format!("{text} {suffix}"),
                    Some(Value::Array(blocks)) => blocks.push(json!({"type": "text", "text": suffix})),
                    _ => {}
                }
            }
            self.prompts += 1;
        }
        lines.push(line);
        lines
    }

    fn initialize(&mut self, request: &mut Value) {
        (self.initialized, self.forwards_subagents) = (true, request["forwardSubagentText"] == true);
        // The TypeScript SDK sends its prompts here, where they would beat the variant's flags.
        for (flag, field) in
            [("--system-prompt-file=", "systemPrompt"), ("--append-system-prompt-file=", "appendSystemPrompt")]
        {
            if self.plan.launch.arguments.iter().any(|argument| argument.starts_with(flag))
                && let Some(fields) = request.as_object_mut()
            {
                fields.shift_remove(field);
            }
        }
        json_patch::merge(request, &self.plan.launch.initialize.clone().into());
        stream_json::observe(request);
    }

    pub(super) fn hides(&self, line: &Value) -> bool {
        let has_no_tool_call = || {
            line["message"]["content"]
                .as_array()
                .is_some_and(|blocks| blocks.iter().all(|block| block["type"] != "tool_use"))
        };
        let is_subagent_text =
            line["type"] == "assistant" && line["parent_tool_use_id"].is_string() && has_no_tool_call();
        stream_json::answers_own_request(line) || (is_subagent_text && !self.forwards_subagents)
    }
}

//! A resolved variant, and what follows from its settings.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use compact_str::CompactString;
use indexmap::IndexMap;
use serde_json::Value;

use super::items::{Phase, STAND_IN_FILE};
use super::{Fixture, PaddedText, Prompt, Script, Settings, Step, Workspace};
use crate::api::{GENERAL_PURPOSE, WORKSPACE};

const LATER_PROMPT: &str = "Thanks. Which of these needs attention first, and why?";

#[derive(Clone, Debug)]
pub struct Variant {
    pub name: String,
    /// The scenario's folder, which its paths are relative to.
    pub folder: PathBuf,
    pub settings: Settings,
}

/// One message of the user.
#[derive(Clone, Debug)]
pub struct Turn {
    pub text: PaddedText,
    /// How long the user waits before sending it.
    pub idle_ms: u64,
}

impl Variant {
    pub fn new(name: &str, folder: &Path, mut settings: Settings) -> Self {
        for server in settings.mcp.values_mut() {
            for fixture in server.tools.values_mut() {
                fixture.result_tokens = server.result_tokens.or(fixture.result_tokens);
            }
        }
        if let Some(script) = settings.script.as_mut().filter(|script| script.delegate_to.is_empty()) {
            let only = settings.agents.keys().next().filter(|_| settings.agents.len() == 1);
            script.delegate_to = only.map_or(GENERAL_PURPOSE, String::as_str).to_owned();
        }
        Self { name: name.to_owned(), folder: folder.to_owned(), settings }
    }

    /// The work for the scripted model.
    pub fn script(&self) -> Result<&Script> {
        self.settings.script.as_ref().with_context(|| {
            format!(
                "the variant `{}` has no [script] for the scripted model: add one, which can be empty, or use --backend live or replay",
                self.name
            )
        })
    }

    /// The folder that trials copy, unless the workspace is empty or a git revision.
    pub fn workspace_folder(&self) -> Option<PathBuf> {
        match &self.settings.workspace {
            Some(Workspace::Folder(path)) => Some(self.folder.join(path)),
            Some(Workspace::Git { .. }) => None,
            None => Some(self.folder.join("workspace")).filter(|folder| folder.is_dir()),
        }
    }
}

impl Settings {
    /// Each prompt that the file spells out, with its idle seconds.
    pub(super) fn written_prompts(&self) -> impl Iterator<Item = (&str, u32)> {
        let listed = self.prompts.iter().map(|prompt| match prompt {
            Prompt::Text(text) => (text.as_str(), 0),
            Prompt::AfterGap { text, idle_s } => (text.as_str(), *idle_s),
        });
        self.prompt.iter().map(|text| (text.as_str(), 0)).chain(listed)
    }

    /// The index of the turn that sets the task.
    pub fn task_turn(&self) -> usize {
        self.script.as_ref().map_or(0, |script| script.turn.get() as usize - 1)
    }

    pub fn turns(&self) -> Vec<Turn> {
        let turn = |(index, (text, idle_s)): (usize, (&str, u32))| {
            let text = if index == self.task_turn() { self.with_suffix(text) } else { text.to_owned() };
            let history = if index == 0 && self.history_tokens > 0 {
                self.history_tokens + crate::api::Size::of(&text).1
            } else {
                0
            };
            Turn {
                text: PaddedText::new(text, history),
                idle_ms: if index == 0 { 0 } else { u64::from(idle_s) * 1000 },
            }
        };
        let later = Turn { text: PaddedText::new(LATER_PROMPT.to_owned(), 0), idle_ms: 0 };
        self.written_prompts()
            .enumerate()
            .map(turn)
            .chain(std::iter::repeat_n(later, self.later_turns as usize))
            .collect()
    }

    pub fn with_suffix(&self, prompt: &str) -> String {
        self.prompt_suffix.as_ref().map_or_else(|| prompt.to_owned(), |suffix| format!("{prompt} {suffix}"))
    }

    /// Every fixture tool: the name that the model sees, its server's name, and the tool.
    pub fn fixtures(&self) -> impl Iterator<Item = (String, &str, &Fixture)> {
        self.mcp.iter().flat_map(|(server, found)| {
            found.tools.iter().map(move |(tool, fixture)| (format!("mcp__{server}__{tool}"), server.as_str(), fixture))
        })
    }

    /// The fixture that the model knows as `name`.
    pub fn fixture(&self, name: &str) -> Option<&Fixture> {
        let rest = name.strip_prefix("mcp__")?;
        self.mcp
            .iter()
            .find_map(|(server, found)| found.tools.get(rest.strip_prefix(server.as_str())?.strip_prefix("__")?))
    }

    /// The files that the scenario puts into the working folder: `files`, and those of `file_tokens`.
    pub fn written_files(&self) -> IndexMap<PathBuf, PaddedText> {
        let mut files: IndexMap<_, _> =
            self.files.iter().map(|(path, text)| (path.clone(), PaddedText::new(text.clone(), 0))).collect();
        let Some(script) = &self.script else { return files };
        if script.all_steps().any(Step::is_stand_in) {
            files.insert(STAND_IN_FILE.into(), Step::file(0));
        }
        if script.all_steps().any(|step| step.file_tokens.is_some()) {
            for (item, (step, repeats)) in script.phases().flat_map(Phase::rounds) {
                let Some(tokens) = step.file_tokens else { continue };
                for input in step.inputs(&item, repeats) {
                    files.insert(
                        in_workspace(input["file_path"].as_str().unwrap_or_default()).to_owned(),
                        Step::file(tokens),
                    );
                }
            }
        }
        files
    }

    /// The texts whose appearance in a request the expectations or the script ask about.
    pub fn watched(&self) -> Vec<CompactString> {
        let expected = self.expect.agents.values().flat_map(|agent| agent.sent.iter().chain(&agent.not_sent));
        let scripted = self.script.iter().flat_map(|script| {
            script.all_steps().flat_map(|step| step.when_sent.iter().chain(&step.unless_sent)).chain(&script.obeys)
        });
        let texts: std::collections::BTreeSet<_> = expected.chain(scripted).map(CompactString::new).collect();
        texts.into_iter().collect()
    }

    /// The settings as a trial stores them, without possible secrets, file contents and fixture tools.
    pub fn redacted(&self) -> Value {
        let mut settings = Self { question: None, finding: None, ..self.clone() };
        let servers = settings.mcp.values_mut().flat_map(|server| {
            server.tools.clear();
            server.env.values_mut().chain(server.headers.values_mut()).chain(&mut server.url).chain(&mut server.args)
        });
        for value in servers.chain(settings.env.values_mut()).chain(settings.files.values_mut()) {
            "(not stored)".clone_into(value);
        }
        compact_json(&settings)
    }
}

impl Step {
    /// The filler content of a file of `file_tokens`.
    pub fn file(tokens: u32) -> PaddedText {
        PaddedText::new("Notes.".to_owned(), tokens)
    }
}

/// The path, relative to the working folder, that a step's `file_path` names.
pub fn in_workspace(file_path: &str) -> &Path {
    Path::new(file_path).strip_prefix(WORKSPACE).unwrap_or(Path::new(file_path))
}

/// Whether a relative path names something inside its folder, ignoring symbolic links.
pub fn is_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) && path.file_name().is_some()
}

/// Settings as JSON, leaving out the keys that are not set.
pub fn without_nulls(settings: &impl serde::Serialize) -> Value {
    fn strip(value: &mut Value) {
        if let Value::Object(fields) = value {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                strip(field);
            }
        }
    }
    let mut value = serde_json::to_value(settings).unwrap_or_default();
    strip(&mut value);
    value
}

/// Settings as JSON, leaving out the keys that are not set or are empty.
pub fn compact_json(settings: &impl serde::Serialize) -> Value {
    let mut json = without_nulls(settings);
    drop_empty(&mut json);
    json
}

/// Drops empty lists and tables, except for the keys where an empty value differs from a missing one.
fn drop_empty(value: &mut Value) {
    if let Value::Object(fields) = value {
        for field in fields.values_mut() {
            drop_empty(field);
        }
        fields.retain(|key, field| match field {
            Value::Array(items) => !items.is_empty() || ["tools", "skills", "setting_sources"].contains(&key.as_str()),
            Value::Object(inner) => !inner.is_empty(),
            _ => true,
        });
    }
}

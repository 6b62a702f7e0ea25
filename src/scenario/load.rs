//! Reading a scenario's sources: its file, its fixture files and `--set` options.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;
use toml::de::DeValue;

use super::Fixture;
use super::tree::{self, ScenarioError, Table};
use crate::fs::read_text;

pub const FILE_NAME: &str = "scenario.toml";

/// `--set KEY=VALUE`, which acts as if it were written in the file.
#[derive(Clone, Debug, PartialEq)]
pub struct Override {
    /// A dotted path, such as `script.items`.
    pub key: String,
    /// A TOML value, or else plain text.
    pub value: String,
}

impl FromStr for Override {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE, such as script.item_count=12")?;
        Ok(Self { key: key.trim().to_owned(), value: value.trim().to_owned() })
    }
}

impl Override {
    /// The parts of its key, or none if it is not a valid TOML key.
    pub(super) fn path(&self) -> Vec<String> {
        toml_edit::Key::parse(&self.key).into_iter().flatten().map(|key| key.get().to_owned()).collect()
    }
    /// A value that is not TOML is a text, so that `model=haiku` needs no quotes. So is any value under `env`.
    pub(super) fn source(&self) -> SourceText {
        let in_env = self.key.rsplit('.').nth(1) == Some("env");
        let is_toml = match DeValue::parse(&self.value) {
            Ok(value) => !in_env || value.get_ref().is_str(),
            Err(_) => self.value.starts_with(['[', '{']),
        };
        let value = if is_toml { self.value.clone() } else { toml::Value::from(self.value.as_str()).to_string() };
        SourceText { name: "--set".to_owned(), text: format!("{} = {value}", self.key) }
    }
}

#[derive(Clone, Debug)]
pub(super) struct SourceText {
    pub name: String,
    pub text: String,
}

/// A scenario file, with the fixture files that it names, read once and resolved any number of times.
#[derive(Clone, Debug)]
pub struct Document {
    pub(super) name: String,
    pub(super) file: PathBuf,
    pub(super) folder: PathBuf,
    /// The scenario, then each fixture file, under the name that the scenario has for it.
    pub(super) sources: Vec<(Option<String>, SourceText)>,
}

impl Document {
    /// Reads the file at `path`, or the `scenario.toml` in that folder, and whatever `overrides` name.
    pub fn read(path: &Path, overrides: &[Override]) -> Result<Self> {
        let file = if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() };
        let source = SourceText { name: file.display().to_string(), text: read_text(&file)? };
        let given_folder = file.parent().unwrap_or(Path::new(""));
        let folder = std::path::absolute(&file)?.parent().context("a scenario needs a folder")?.canonicalize()?;
        let name = if file.ends_with(FILE_NAME) { folder.file_name() } else { file.file_stem() };
        let name = name.unwrap_or_default().to_string_lossy().into_owned();

        let mut sources = vec![(None, source)];
        let written: Vec<_> =
            std::iter::once(sources[0].1.clone()).chain(overrides.iter().map(Override::source)).collect();
        for source in &written {
            let show = |mistake: ScenarioError| mistake.render(&source.name, &source.text);
            for named in fixture_files(&tree::parse(&source.text, 0).map_err(show)?) {
                let (key, span) = (named.get_ref().as_str().map(str::to_owned), Some(named.span()));
                if let Some(name) = key.as_ref().filter(|_| sources.iter().all(|(known, _)| *known != key)) {
                    let path = given_folder.join(name);
                    let text = read_text(&path)
                        .map_err(|error| show(ScenarioError { span, message: format!("{error:#}") }))?;
                    sources.push((key, SourceText { name: path.display().to_string(), text }));
                }
            }
        }
        Ok(Self { name, file, folder, sources })
    }

    /// Makes a scenario from `text`, which must not name any fixture file.
    pub fn of_text(name: &str, folder: &Path, text: &str) -> Self {
        let source = SourceText { name: name.to_owned(), text: text.to_owned() };
        Self {
            name: name.to_owned(),
            file: folder.join(FILE_NAME),
            folder: folder.to_owned(),
            sources: vec![(None, source)],
        }
    }
}

/// Every `mcp.NAME.fixtures` in a table and in its variants.
fn fixture_files<'t, 'a>(table: &'t Table<'a>) -> Vec<&'t Spanned<DeValue<'a>>> {
    let entries =
        |key: &str| table.get(key).and_then(|found| found.get_ref().as_table()).into_iter().flat_map(Table::values);
    let own = entries("mcp").filter_map(|server| server.get_ref().get("fixtures"));
    own.chain(entries("variants").filter_map(|variant| variant.get_ref().as_table()).flat_map(fixture_files)).collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FixtureFile {
    #[serde(default)]
    pub tools: IndexMap<String, Fixture>,
}

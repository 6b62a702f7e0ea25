//! From a scenario file and `--set` options to resolved variants.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeValue, Deserializer};

use super::tree::{self, Mistake, Table, unknown};
use super::{Scenario, Settings, Variant, validate};
use crate::wire::read_text;

pub const FILE_NAME: &str = "scenario.toml";
const MAX_VARIANTS: usize = 1000;
/// The name of the only variant of a scenario that lists none.
const ONLY_VARIANT: &str = "default";
/// A variant that gives the task in one of these ways drops the others.
const TASK_KEYS: [&str; 3] = ["prompt", "prompts", "command"];

/// `--set KEY=VALUE`, which acts as if it were written in the file.
#[derive(Clone, Debug, PartialEq)]
pub struct Override {
    pub key: String,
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
    /// A value that is not TOML is a text, so that `model=haiku` needs no quotes. So is any value under `env`.
    fn source(&self) -> Source {
        let in_env = self.key.rsplit('.').nth(1) == Some("env");
        let is_toml = match DeValue::parse(&self.value) {
            Ok(value) => !in_env || value.get_ref().is_str(),
            Err(_) => self.value.starts_with(['[', '{']),
        };
        let value = if is_toml { self.value.clone() } else { toml::Value::from(self.value.as_str()).to_string() };
        Source { name: "--set".to_owned(), text: format!("{} = {value}", self.key) }
    }
}

#[derive(Clone, Debug)]
struct Source {
    name: String,
    text: String,
}

/// A scenario file, with the fixture files that it names, read once and resolved any number of times.
#[derive(Clone, Debug)]
pub struct Document {
    name: String,
    file: PathBuf,
    folder: PathBuf,
    /// The scenario, then each fixture file, under the name that the scenario has for it.
    sources: Vec<(Option<String>, Source)>,
}

impl Document {
    /// Reads the file at `path`, or the `scenario.toml` in that folder, and whatever `overrides` name.
    pub fn read(path: &Path, overrides: &[Override]) -> Result<Self> {
        let file = if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() };
        let source = Source { name: file.display().to_string(), text: read_text(&file)? };
        let given_folder = file.parent().unwrap_or(Path::new(""));
        let folder = std::path::absolute(&file)?.parent().context("a scenario needs a folder")?.canonicalize()?;
        let name = if file.ends_with(FILE_NAME) { folder.file_name() } else { file.file_stem() };
        let name = name.unwrap_or_default().to_string_lossy().into_owned();

        let mut sources = vec![(None, source)];
        let written: Vec<_> =
            std::iter::once(sources[0].1.clone()).chain(overrides.iter().map(Override::source)).collect();
        for source in &written {
            let show = |mistake: Mistake| mistake.render(&source.name, &source.text);
            for named in fixture_files(&tree::parse(&source.text, 0).map_err(show)?) {
                let (key, span) = (named.get_ref().as_str().map(str::to_owned), Some(named.span()));
                if let Some(name) = key.as_ref().filter(|_| sources.iter().all(|(known, _)| *known != key)) {
                    let path = given_folder.join(name);
                    let text =
                        read_text(&path).map_err(|error| show(Mistake { span, message: format!("{error:#}") }))?;
                    sources.push((key, Source { name: path.display().to_string(), text }));
                }
            }
        }
        Ok(Self { name, file, folder, sources })
    }

    /// A scenario that is not in a file, and names none.
    pub fn of_text(name: &str, folder: &Path, text: &str) -> Self {
        let source = Source { name: name.to_owned(), text: text.to_owned() };
        Self {
            name: name.to_owned(),
            file: folder.join(FILE_NAME),
            folder: folder.to_owned(),
            sources: vec![(None, source)],
        }
    }

    /// Parses the sources, ready to be resolved.
    pub fn parse(&self) -> Result<Parsed<'_>> {
        let tables = self.sources.iter().enumerate().map(|(number, (_, source))| {
            tree::parse(&source.text, number).map_err(|mistake| mistake.render(&source.name, &source.text))
        });
        let tables: Vec<_> = tables.collect::<Result<_>>()?;
        ensure!(
            !tables[0].is_empty(),
            "{} is empty: `agentfare init` writes a scenario to start from",
            self.sources[0].1.name
        );
        Ok(Parsed { document: self, tables })
    }
}

/// Every `mcp.NAME.fixtures` in a table and in its variants.
fn fixture_files<'t, 'a>(table: &'t Table<'a>) -> Vec<&'t Spanned<DeValue<'a>>> {
    let entries =
        |key: &str| table.get(key).and_then(|found| found.get_ref().as_table()).into_iter().flat_map(Table::values);
    let own = entries("mcp").filter_map(|server| server.get_ref().get("fixtures"));
    own.chain(entries("variants").filter_map(|variant| variant.get_ref().as_table()).flat_map(fixture_files)).collect()
}

pub struct Parsed<'a> {
    document: &'a Document,
    tables: Vec<Table<'a>>,
}

impl<'a> Parsed<'a> {
    pub fn resolve(&self, overrides: &[Override]) -> Result<Scenario> {
        let overrides: Vec<_> = overrides.iter().map(Override::source).collect();
        let variants = self.variants(&overrides).map_err(|mistake| {
            let files = self.document.sources.iter().map(|(_, source)| source);
            let source = files.chain(&overrides).nth(mistake.source()).unwrap_or(&self.document.sources[0].1);
            mistake.render(&source.name, &source.text)
        })?;
        Ok(Scenario { name: self.document.name.clone(), file: self.document.file.clone(), variants })
    }

    fn variants<'s>(&self, overrides: &'s [Source]) -> Result<Vec<Variant>, Mistake>
    where
        'a: 's,
    {
        let mut base: Table<'s> = self.tables[0].clone();
        for (number, source) in (self.tables.len()..).zip(overrides) {
            overlay(&mut base, &tree::parse(&source.text, number)?);
        }
        if base.contains_key("extends") {
            return Err(Mistake {
                span: tree::locate(&base, &["extends"]),
                message: "`extends` belongs in a variant".to_owned(),
            });
        }
        let listed = base.remove("variants");
        let none = Table::new();
        let listed = listed.as_ref().map_or(Ok(&none), as_table)?;
        if listed.len() > MAX_VARIANTS {
            return Err(Mistake {
                span: None,
                message: format!("there are more variants than the limit of {MAX_VARIANTS}"),
            });
        }
        let names: Vec<&str> = listed.keys().map(|name| name.get_ref().as_ref()).collect();
        if names.is_empty() {
            return Ok(vec![self.variant(ONLY_VARIANT, base, &[ONLY_VARIANT])?]);
        }
        let resolve = |name: &&str| {
            let mut table = base.clone();
            lineage(listed, name)?.into_iter().rev().for_each(|layer| overlay(&mut table, layer));
            self.variant(name, table, &names)
        };
        names.iter().map(resolve).collect()
    }

    fn variant<'s>(&self, name: &str, mut table: Table<'s>, names: &[&str]) -> Result<Variant, Mistake>
    where
        'a: 's,
    {
        table.remove("extends");
        if let Some(DeValue::Table(servers)) = table.get_mut("mcp").map(Spanned::get_mut) {
            servers.iter_mut().for_each(|(_, server)| self.add_fixtures(server.get_mut()));
        }
        let settings = Settings::deserialize(Deserializer::from(Spanned::new(0..0, table.clone())))?;
        let variant = Variant::new(name, &self.document.folder, settings);
        validate::check(&variant, names).map_err(|(path, message)| Mistake {
            span: tree::locate(&table, &path.iter().map(String::as_str).collect::<Vec<_>>()),
            message,
        })?;
        Ok(variant)
    }

    /// Lays a server's own keys over those of its fixture file.
    fn add_fixtures<'s>(&self, server: &mut DeValue<'s>)
    where
        'a: 's,
    {
        let name = server.get("fixtures").and_then(|name| name.get_ref().as_str());
        let file = self.document.sources.iter().position(|(known, _)| name.is_some() && known.as_deref() == name);
        if let (Some(file), DeValue::Table(server)) = (file, server) {
            let own = std::mem::replace(server, self.tables[file].clone());
            tree::merge(server, &own);
        }
    }
}

fn overlay<'a>(base: &mut Table<'a>, over: &Table<'a>) {
    if TASK_KEYS.iter().any(|key| over.contains_key(*key)) {
        TASK_KEYS.iter().for_each(|key| drop(base.remove(*key)));
    }
    tree::merge(base, over);
}

fn as_table<'t, 'a>(value: &'t Spanned<DeValue<'a>>) -> Result<&'t Table<'a>, Mistake> {
    let message = || "expected a table, such as [variants.NAME]".to_owned();
    value.get_ref().as_table().ok_or_else(|| Mistake { span: Some(value.span()), message: message() })
}

/// A variant's own table, then that of the one it extends, and so on.
fn lineage<'t, 'a>(variants: &'t Table<'a>, name: &'t str) -> Result<Vec<&'t Table<'a>>, Mistake> {
    let mut names = vec![name];
    let mut tables = vec![as_table(&variants[name])?];
    while let Some(parent) = tables.last().and_then(|table| table.get("extends")) {
        let mistake = |message| Mistake { span: Some(parent.span()), message };
        let name = parent.get_ref().as_str().ok_or_else(|| mistake("expected the name of a variant".to_owned()))?;
        if names.contains(&name) {
            return Err(mistake(format!("`extends` goes round in a cycle: {} → {name}", names.join(" → "))));
        }
        let known = || variants.keys().map(|key| key.get_ref().as_ref());
        tables.push(as_table(variants.get(name).ok_or_else(|| mistake(unknown("variant", name, known())))?)?);
        names.push(name);
    }
    Ok(tables)
}

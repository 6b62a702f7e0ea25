//! From a parsed scenario and `--set` options to resolved variants.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;
use toml::Spanned;
use toml::de::DeValue;

use super::load::{FixtureFile, SourceText};
use super::overrides::wrong_key;
use super::tree::{self, ScenarioError, Table, unknown};
use super::{Calibration, Document, Fixture, Override, Scenario, Settings, Variant, validate};
use crate::Error;

const MAX_VARIANTS: usize = 1000;
/// The name of the only variant of a scenario that lists none.
const ONLY_VARIANT: &str = "default";
/// A variant that sets one of these keys does not inherit the others.
const TASK_KEYS: [&str; 3] = ["prompt", "prompts", "command"];

pub struct ParsedScenario<'a> {
    pub(super) document: &'a Document,
    pub(super) tables: Vec<Table<'a>>,
    /// The tools of each fixture file.
    pub(super) fixtures: Vec<IndexMap<String, Fixture>>,
    /// The calibration files that have been read, since a sweep resolves the scenario many times.
    pub(super) calibrations: Mutex<IndexMap<PathBuf, Arc<Calibration>>>,
}

impl Scenario {
    /// Reads the scenario at `path`, which is the file or its folder.
    pub fn load(path: impl AsRef<Path>, overrides: &[Override]) -> Result<Self, Error> {
        Ok(Document::read(path.as_ref(), overrides)?.parse()?.resolve(overrides)?)
    }
}

impl Document {
    /// Parses the sources, ready to be resolved.
    pub fn parse(&self) -> Result<ParsedScenario<'_>> {
        let tables = self.sources.iter().enumerate().map(|(number, (_, source))| {
            tree::parse(&source.text, number).map_err(|mistake| mistake.render(&source.name, &source.text))
        });
        let tables: Vec<_> = tables.collect::<Result<_>>()?;
        ensure!(
            !tables[0].is_empty(),
            "{} is empty: `agentfare init` writes a scenario to start from",
            self.sources[0].1.name
        );
        let read = |(table, (_, source)): (&Table, &(_, SourceText))| {
            let file: Result<FixtureFile, _> = tree::deserialize(table.clone());
            file.map(|file| file.tools).map_err(|mistake| mistake.render(&source.name, &source.text))
        };
        let fixtures = tables.iter().zip(&self.sources).skip(1).map(read).collect::<Result<_>>()?;
        Ok(ParsedScenario { document: self, tables, fixtures, calibrations: Default::default() })
    }
}

impl<'a> ParsedScenario<'a> {
    pub fn resolve(&self, overrides: &[Override]) -> Result<Scenario> {
        let tools_in_file = |name: &str| {
            let tools = self.file(Some(name)).into_iter().flat_map(|file| self.fixtures[file - 1].keys());
            tools.map(String::as_str).collect()
        };
        for set in overrides {
            if let Some(message) = wrong_key(set, overrides, &self.tables[0], tools_in_file) {
                bail!("--set {}: {message}", set.key);
            }
        }
        let overrides: Vec<_> = overrides.iter().map(Override::source).collect();
        let variants = self.variants(&overrides).map_err(|mistake| {
            let files = self.document.sources.iter().map(|(_, source)| source);
            let source = files.chain(&overrides).nth(mistake.source()).unwrap_or(&self.document.sources[0].1);
            mistake.render(&source.name, &source.text)
        })?;
        Ok(Scenario { name: self.document.name.clone(), file: self.document.file.clone(), variants })
    }

    fn variants<'s>(&self, overrides: &'s [SourceText]) -> Result<Vec<Variant>, ScenarioError>
    where
        'a: 's,
    {
        let mut base: Table<'s> = self.tables[0].clone();
        for (number, source) in (self.tables.len()..).zip(overrides) {
            overlay(&mut base, &tree::parse(&source.text, number)?)?;
        }
        if base.contains_key("extends") {
            return Err(ScenarioError {
                span: tree::locate(&base, &["extends"]),
                message: "`extends` belongs in a variant".to_owned(),
            });
        }
        let listed = base.remove("variants");
        let none = Table::new();
        let listed = listed.as_ref().map_or(Ok(&none), as_table)?;
        if listed.len() > MAX_VARIANTS {
            return Err(ScenarioError {
                span: None,
                message: format!("there are more variants than the limit of {MAX_VARIANTS}"),
            });
        }
        let names: Vec<&str> = listed.keys().map(|name| name.get_ref().as_ref()).collect();
        let mut lineages = Vec::with_capacity(names.len());
        for name in names {
            lineages.push((name, lineage(listed, name)?));
        }
        if lineages.is_empty() {
            lineages.push((ONLY_VARIANT, Vec::new()));
        }
        let variants = lineages.iter().map(|(name, lineage)| self.variant(name, &base, lineage));
        let variants: Vec<_> = variants.collect::<Result<_, _>>()?;
        for (variant, (_, lineage)) in variants.iter().zip(&lineages) {
            if let Err((path, message)) = validate::check(variant, &variants) {
                let path: Vec<_> = path.iter().map(String::as_str).collect();
                return Err(ScenarioError {
                    span: tree::locate(&self.written(&base, lineage, |_| true)?, &path),
                    message,
                });
            }
        }
        Ok(variants)
    }

    /// A variant's keys as one table, with the fixture files of the `wanted` servers.
    fn written<'s>(
        &self,
        base: &Table<'s>,
        lineage: &[&Table<'s>],
        wanted: fn(&DeValue) -> bool,
    ) -> Result<Table<'s>, ScenarioError>
    where
        'a: 's,
    {
        let mut table = base.clone();
        for layer in lineage.iter().rev() {
            overlay(&mut table, layer)?;
        }
        table.remove("extends");
        if let Some(DeValue::Table(servers)) = table.get_mut("mcp").map(Spanned::get_mut) {
            for server in servers.iter_mut().map(|(_, server)| server.get_mut()).filter(|server| wanted(server)) {
                self.add_fixtures(server)?;
            }
        }
        Ok(table)
    }

    fn variant<'s>(&self, name: &str, base: &Table<'s>, lineage: &[&Table<'s>]) -> Result<Variant, ScenarioError>
    where
        'a: 's,
    {
        // A fixture file is large, so it is read again only where the scenario changes its tools.
        let mut settings: Settings =
            tree::deserialize(self.written(base, lineage, |server| server.get("tools").is_some())?)?;
        for server in settings.mcp.values_mut().filter(|server| server.tools.is_empty()) {
            let file = self.file(server.fixtures.as_deref().and_then(Path::to_str));
            server.tools = file.map(|file| self.fixtures[file - 1].clone()).unwrap_or_default();
        }
        if let Some(file) = &settings.calibration {
            let loaded = self.calibration(file).map_err(|error| ScenarioError {
                span: tree::locate(&self.written(base, lineage, |_| false).unwrap_or_default(), &["calibration"]),
                message: format!("{error:#}"),
            });
            settings.calibrated = Some(loaded?);
        }
        Ok(Variant::new(name, &self.document.folder, settings))
    }

    fn calibration(&self, file: &Path) -> Result<Arc<Calibration>> {
        let mut loaded = self.calibrations.lock().unwrap_or_else(PoisonError::into_inner);
        if !loaded.contains_key(file) {
            loaded.insert(file.to_owned(), Calibration::load(&self.document.folder.join(file))?.into());
        }
        Ok(loaded[file].clone())
    }

    /// The index of the source that the scenario refers to as `name`.
    fn file(&self, name: Option<&str>) -> Option<usize> {
        self.document.sources.iter().position(|(known, _)| name.is_some() && known.as_deref() == name)
    }

    /// Merges a server's own keys over those of its fixture file.
    fn add_fixtures<'s>(&self, server: &mut DeValue<'s>) -> Result<(), ScenarioError>
    where
        'a: 's,
    {
        let file = self.file(server.get("fixtures").and_then(|name| name.get_ref().as_str()));
        if let (Some(file), DeValue::Table(server)) = (file, server) {
            let own = std::mem::replace(server, self.tables[file].clone());
            tree::merge(server, &own)?;
        }
        Ok(())
    }
}

fn overlay<'a>(base: &mut Table<'a>, over: &Table<'a>) -> Result<(), ScenarioError> {
    if TASK_KEYS.iter().any(|key| over.contains_key(*key)) {
        for key in TASK_KEYS {
            base.remove(key);
        }
    }
    tree::merge(base, over)
}

fn as_table<'t, 'a>(value: &'t Spanned<DeValue<'a>>) -> Result<&'t Table<'a>, ScenarioError> {
    let message = || "expected a table, such as [variants.NAME]".to_owned();
    value.get_ref().as_table().ok_or_else(|| ScenarioError { span: Some(value.span()), message: message() })
}

/// A variant's own table, then that of the one it extends, and so on.
fn lineage<'t, 'a>(variants: &'t Table<'a>, name: &'t str) -> Result<Vec<&'t Table<'a>>, ScenarioError> {
    let mut names = vec![name];
    let mut tables = vec![as_table(&variants[name])?];
    while let Some(parent) = tables.last().and_then(|table| table.get("extends")) {
        let mistake = |message| ScenarioError { span: Some(parent.span()), message };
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

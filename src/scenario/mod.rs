//! Scenario files: from TOML to validated variants and fixture data.

mod calibration;
mod expect;
mod filler;
mod fixture;
mod items;
mod latency;
mod load;
mod models;
mod overrides;
mod resolve;
mod rule;
mod script;
mod settings;
mod shell;
mod template;
mod tree;
mod validate;
mod variables;
mod variant;

use std::path::{Path, PathBuf};

use anyhow::anyhow;

use crate::Error;

pub(crate) use calibration::{Calibration, Field, Fitted, ModelFigures, ToolFigures, WorkFigures};
pub(crate) use expect::{Expect, ExpectOfAgent, ExpectedEnding, Figure, Range};
pub(crate) use filler::PaddedText;
pub(crate) use fixture::{Answer, Fixture};
pub(crate) use items::{Item, Phase, Round, STAND_IN_TOOLS, stand_in_input};
pub(crate) use latency::{Latency, names_model};
pub use load::Override;
pub(crate) use load::{Document, FILE_NAME};
pub(crate) use models::model_alias;
pub(crate) use resolve::ParsedScenario;
pub(crate) use rule::ToolRule;
pub(crate) use script::{FollowUp, Items, Listed, Order, Script, Setup, Step};
pub(crate) use settings::{
    AgentDefinition, Auth, CacheTtl, Effort, PermissionMode, Prompt, Server, SettingSource, Settings, Skills, Start,
    Subagents, Workspace,
};
pub(crate) use tree::unknown;
pub(crate) use variables::{CUSTOM_HEADERS, Variables, is_model_variable, is_reserved_variable};
pub(crate) use variant::{Turn, Variant, compact_json, in_workspace, is_inside, without_nulls};

/// One task, and the ways to do it.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// The name of its folder or file.
    pub name: String,
    /// As it was given.
    pub(crate) file: PathBuf,
    /// Never empty. The first is the baseline.
    #[doc(hidden)]
    pub variants: Vec<Variant>,
}

impl Scenario {
    /// Reads the scenario at `path`, which is the file or its folder.
    pub fn load(path: impl AsRef<Path>, overrides: &[Override]) -> Result<Self, Error> {
        Ok(Document::read(path.as_ref(), overrides)?.parse()?.resolve(overrides)?)
    }

    /// Keeps only the named variants, in the scenario's order. No names keeps them all.
    pub fn select(mut self, names: &[String]) -> Result<Self, Error> {
        let known = || self.variants.iter().map(|variant| variant.name.as_str());
        if let Some(name) = names.iter().find(|name| !known().any(|known| known == *name)) {
            return Err(anyhow!(unknown("variant", name, known())).into());
        }
        self.variants.retain(|variant| names.is_empty() || names.contains(&variant.name));
        Ok(self)
    }

    /// Where the scenario's recording is kept.
    pub fn recording(&self) -> PathBuf {
        let (own, shared) = (self.beside("recording"), self.file.with_file_name("recording"));
        if own.exists() { own } else { shared }
    }

    /// The scenario's own file or folder `name`. Files of other names can share a folder, so `x.toml` has `x.NAME`.
    pub(crate) fn beside(&self, name: &str) -> PathBuf {
        if self.file.ends_with(FILE_NAME) { self.file.with_file_name(name) } else { self.file.with_extension(name) }
    }
}

/// The JSON Schema of a scenario file.
pub(crate) fn json_schema() -> String {
    let mut schema = schemars::schema_for!(Settings).to_value();
    schema["title"] = "agentfare scenario".into();
    // A variant can override a single key of an agent, so none can be required there.
    schema["$defs"]["AgentDefinition"]["required"] = serde_json::json!([]);
    format!("{schema:#}\n")
}

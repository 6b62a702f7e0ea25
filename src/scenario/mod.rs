//! Scenario files: from TOML to validated variants and fixture data.

mod calibration;
mod expect;
mod filler;
mod fixture;
mod latency;
mod load;
mod models;
mod overrides;
mod resolve;
mod rule;
mod script;
mod settings;
mod shell;
mod tree;
mod validate;
mod variables;
mod variant;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub(crate) use calibration::Field;
pub use calibration::{Calibration, Fitted, ModelFigures, ToolFigures, WorkFigures};
pub use expect::{Expect, ExpectOfAgent, ExpectedEnding, Figure, Range};
pub use filler::PaddedText;
pub use fixture::{Answer, Case, Fixture};
pub use latency::{Latency, ModelLatency, names_model};
pub use load::{Document, FILE_NAME, Override};
pub use models::model_alias;
pub use resolve::ParsedScenario;
pub use rule::ToolRule;
pub use script::{FollowUp, Item, Items, Listed, Round, Script, Step};
pub use settings::{
    AgentDefinition, Auth, CommandLine, Effort, PermissionMode, Prompt, Server, SettingSource, Settings, Skills, Start,
    Subagents, Workspace,
};
pub use tree::unknown;
pub use variables::{CUSTOM_HEADERS, Variables, is_model_variable, is_reserved_variable};
pub use variant::{Turn, Variant, compact_json, in_workspace, is_inside, without_nulls};

/// One task, and the ways to do it.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub name: String,
    /// As it was given.
    pub file: PathBuf,
    /// Never empty. The first is the baseline.
    pub variants: Vec<Variant>,
}

impl Scenario {
    /// Reads the scenario at `path`, which is the file or its folder.
    pub fn load(path: impl AsRef<Path>, overrides: &[Override]) -> Result<Self> {
        Document::read(path.as_ref(), overrides)?.parse()?.resolve(overrides)
    }

    /// Keeps only the named variants, in the scenario's order. No names keeps them all.
    pub fn select(mut self, names: &[String]) -> Result<Self> {
        let known = || self.variants.iter().map(|variant| variant.name.as_str());
        for name in names {
            ensure!(known().any(|known| known == name), unknown("variant", name, known()));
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
    pub fn beside(&self, name: &str) -> PathBuf {
        if self.file.ends_with(FILE_NAME) { self.file.with_file_name(name) } else { self.file.with_extension(name) }
    }
}

/// The JSON Schema of a scenario file.
pub fn json_schema() -> String {
    let mut schema = schemars::schema_for!(Settings).to_value();
    schema["title"] = "agentfare scenario".into();
    // A variant can override a single key of an agent, so none can be required there.
    schema["$defs"]["AgentDefinition"]["required"] = serde_json::json!([]);
    format!("{schema:#}\n")
}

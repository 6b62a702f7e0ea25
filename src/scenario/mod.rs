//! Scenario files: from TOML to validated variants and fixture data.

mod expect;
mod filler;
mod fixture;
mod latency;
mod load;
mod script;
mod settings;
mod tree;
mod validate;
mod variant;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub use expect::{Expect, ExpectOfAgent, ExpectedEnding, Figure, Range};
pub use filler::Padded;
pub use fixture::{Answer, Case, Fixture};
pub use latency::{Latency, ModelLatency, names_model};
pub use load::{Document, FILE_NAME, Override, Parsed};
pub use script::{FollowUp, Item, Items, Listed, Round, Script, Step};
pub use settings::{
    AgentDefinition, Auth, CommandLine, Effort, PermissionMode, Prompt, Server, SettingSource, Settings, Skills, Start,
    Subagents, Workspace,
};
pub use tree::unknown;
pub use validate::is_reserved_variable;
pub use variant::{Turn, Variant, in_workspace, without_nulls};

/// One task, and the ways to do it.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub name: String,
    pub folder: PathBuf,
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
        self.folder.join("recording")
    }
}

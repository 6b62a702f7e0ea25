//! A scenario whose variants have been resolved and validated.

use std::path::PathBuf;

use anyhow::anyhow;

use super::{FILE_NAME, Variant, unknown};
use crate::Error;

/// One task, and the ways to do it.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// The name of its folder or file.
    pub name: String,
    /// The path of its file, as it was given.
    pub(crate) file: PathBuf,
    /// The variants, of which there is at least one. The first is the baseline.
    #[doc(hidden)]
    pub variants: Vec<Variant>,
}

impl Scenario {
    /// Keeps only the named variants, in the scenario's order. If `names` is empty, it keeps them all.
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

    /// The path of the scenario's own file or folder `name`. Several scenarios can share a folder, so for `x.toml` it
    /// is `x.NAME`.
    pub(crate) fn beside(&self, name: &str) -> PathBuf {
        if self.file.ends_with(FILE_NAME) { self.file.with_file_name(name) } else { self.file.with_extension(name) }
    }
}

//! The workspaces of a run as they were when it began, so that an edit or a commit meanwhile changes no trial.

use std::path::PathBuf;

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::claude::{Origin, TempFolder};
use crate::scenario::Variant;

#[derive(Debug, Default)]
pub(super) struct Snapshots {
    copies: FxHashMap<Origin, TempFolder>,
    by_variant: FxHashMap<String, PathBuf>,
}

impl Snapshots {
    pub fn take(variants: &[Variant]) -> Result<Self> {
        let mut snapshots = Self::default();
        for variant in variants {
            let Some(origin) = Origin::of(variant)? else { continue };
            if !snapshots.copies.contains_key(&origin) {
                let copy = TempFolder::new()?;
                origin.copy_to(copy.path())?;
                snapshots.copies.insert(origin.clone(), copy);
            }
            snapshots.by_variant.insert(variant.name.clone(), snapshots.copies[&origin].path().to_owned());
        }
        Ok(snapshots)
    }

    /// The folder that the trials of `variant` copy, unless their working folder starts empty.
    pub fn of(&self, variant: &Variant) -> Option<PathBuf> {
        self.by_variant.get(&variant.name).cloned()
    }
}

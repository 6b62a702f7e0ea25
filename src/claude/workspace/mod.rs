//! Copying a workspace so that nothing in the copy leads back to the user's own files.

mod copy;
pub mod git;
mod links;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::scenario::{Variant, Workspace};
pub use copy::copy_folder;
use copy::copy_with_own_repositories;

/// Where a variant's working folder comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Folder(PathBuf),
    /// A commit, by its id, and the folder of its repository that is to be the root.
    Commit {
        folder: PathBuf,
        commit: String,
    },
}

impl Origin {
    /// `None` for an empty working folder.
    pub fn of(variant: &Variant) -> Result<Option<Self>> {
        let Some(Workspace::Git { git, revision }) = &variant.settings.workspace else {
            return Ok(variant.workspace_folder().map(|folder| folder.canonicalize()).transpose()?.map(Self::Folder));
        };
        let unreadable = || format!("cannot read revision {revision}");
        let folder = match git {
            Some(folder) => variant.folder.join(folder).canonicalize()?,
            None => git::top_level(&variant.folder).with_context(unreadable)?,
        };
        let commit = git::commit_id(&folder, revision).with_context(unreadable)?;
        Ok(Some(Self::Commit { folder, commit }))
    }

    /// Makes the empty folder `to` a copy that stands alone.
    pub fn copy_to(&self, to: &Path) -> Result<()> {
        let original = match self {
            Self::Folder(folder) => {
                copy_with_own_repositories(folder, to)?;
                folder
            }
            Self::Commit { folder, commit } => {
                git::check_out(folder, commit, to).with_context(|| format!("cannot check out {commit}"))?;
                folder
            }
        };
        links::confine(original, to)
    }
}

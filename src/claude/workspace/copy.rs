//! Copying files and folders, with reflinks where the system has them and never with hard links.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::git;
use crate::trial::Run;

/// Copies a folder. A `.git` can point elsewhere and can hold later work, so a new repository takes its place.
pub(super) fn copy_with_own_repositories(from: &Path, to: &Path) -> Result<()> {
    let mut repositories = Vec::new();
    copy_folder(from, to, |path| {
        if path.ends_with(".git") {
            repositories.push(path.with_file_name(""));
            return false;
        }
        // A workspace can hold the scenario, and so its runs, which are no input.
        !Run::is_at(path)
    })?;
    for folder in repositories {
        git::copy_repository(&folder, &to.join(folder.strip_prefix(from)?))
            .with_context(|| format!("cannot copy the repository {}", folder.display()))?;
    }
    Ok(())
}

/// Copies what `wanted` accepts below `from`. Links stay links, and no file is shared with the original.
pub fn copy_folder(from: &Path, to: &Path, mut wanted: impl FnMut(&Path) -> bool) -> Result<()> {
    let entries = WalkDir::new(from).into_iter();
    for entry in entries.filter_entry(|entry| !entry.path().starts_with(to) && wanted(entry.path())) {
        let entry = entry?;
        let (source, kind) = (entry.path(), entry.file_type());
        let target = to.join(source.strip_prefix(from)?);
        let copied = match kind {
            _ if kind.is_dir() || entry.depth() == 0 => fs::create_dir_all(&target),
            _ if kind.is_symlink() => fs::read_link(source).and_then(|link| std::os::unix::fs::symlink(link, &target)),
            _ if kind.is_file() => copy_file(source, &target),
            _ => Ok(()),
        };
        copied.with_context(|| format!("cannot copy {}", source.display()))?;
    }
    Ok(())
}

/// The copy is the trial's own to change, even where the original is read-only.
pub(super) fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    fs::set_permissions(to, fs::Permissions::from_mode(fs::metadata(to)?.permissions().mode() | 0o200))
}

//! A trial's own folders and environment: a new home, a copy of the workspace, and little else.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::process::Command;
use walkdir::WalkDir;

use super::Group;
use crate::scenario::{Variant, Workspace};
use crate::trial::Run;
use crate::wire::Locals;

/// Dropping it deletes the folders.
#[derive(Debug)]
pub struct Sandbox {
    _root: TempDir,
    pub workspace: PathBuf,
    pub home: PathBuf,
    pub temporary: PathBuf,
}

impl Sandbox {
    pub fn empty() -> Result<Self> {
        let root = tempfile::Builder::new().prefix("agentfare-").tempdir().context("cannot make a temporary folder")?;
        // The CLI reports real paths, and on macOS the temporary folder is behind a link.
        let real = root.path().canonicalize()?;
        let [workspace, home, temporary] = ["project", "home", "tmp"].map(|name| real.join(name));
        [&workspace, &home, &temporary].into_iter().try_for_each(fs::create_dir)?;
        Ok(Self { _root: root, workspace, home, temporary })
    }

    /// The folders for one trial of `variant`, after its `setup` has run.
    pub async fn prepare(variant: &Variant) -> Result<Self> {
        let sandbox = Self::empty()?;
        if let Some(folder) = variant.workspace_folder() {
            copy_folder(&folder, &sandbox.workspace)?;
        }
        if let Some(Workspace::Git { git, revision }) = &variant.settings.workspace {
            export(&variant.folder, git.as_deref(), revision, &sandbox.workspace)?;
        }
        for (path, text) in variant.settings.written_files() {
            sandbox
                .write(&path, &text.text())
                .with_context(|| format!("cannot write {} in the working folder", path.display()))?;
        }
        if let Some(setup) = &variant.settings.setup {
            let mut command = sandbox.command(variant, &setup.arguments());
            let (_group, child) =
                Group::spawn(command.stdout(Stdio::null()).stderr(Stdio::piped())).context("cannot run `setup`")?;
            let output = child.wait_with_output().await?;
            ensure!(
                output.status.success(),
                "`setup` failed ({}): {}",
                output.status,
                String::from_utf8_lossy(&output.stderr).trim()
            );
        }
        Ok(sandbox)
    }

    fn write(&self, path: &Path, text: &str) -> Result<()> {
        // A link copied from the workspace could lead to the user's own files.
        let mut target = self.workspace.clone();
        for part in path.components() {
            target.push(part);
            ensure!(
                matches!(part, Component::Normal(_) | Component::CurDir) && !target.is_symlink(),
                "the path leads out of it"
            );
        }
        fs::create_dir_all(target.parent().unwrap_or(&self.workspace))?;
        Ok(fs::write(target, text)?)
    }

    pub fn locals(&self, variant: &Variant) -> Locals {
        let mut locals = Locals::new(&self.workspace, Some(&self.home), Some(&self.temporary));
        for (plugin, number) in variant.settings.plugins.iter().zip(1..) {
            locals.add_plugin(&variant.folder.join(plugin).components().collect::<PathBuf>(), number);
        }
        locals
    }

    /// A command that runs in the working folder, with a cleared environment and no input.
    pub fn command(&self, variant: &Variant, arguments: &[impl AsRef<std::ffi::OsStr>]) -> Command {
        let own = |name: &str| Some((name.to_owned(), std::env::var_os(name)?));
        let folders = [
            ("HOME", &self.home),
            ("TMPDIR", &self.temporary),
            ("CLAUDE_CODE_TMPDIR", &self.temporary),
            ("AGENTFARE_SCENARIO", &variant.folder),
        ];
        let mut command = Command::new(arguments.first().map_or_else(OsString::new, Into::into));
        command.args(arguments.iter().skip(1)).current_dir(&self.workspace).stdin(Stdio::null());
        command
            .env_clear()
            .envs(own("PATH"))
            .env("LANG", "C.UTF-8")
            .envs(folders)
            .env("AGENTFARE_VARIANT", &variant.name);
        command.envs(variant.settings.pass_env.iter().filter_map(|name| own(name))).envs(&variant.settings.env);
        command
    }

    /// Copies the CLI's own transcripts to `folder`.
    pub fn keep_transcripts(&self, folder: &Path) -> Result<()> {
        let projects = self.home.join(".claude/projects");
        if projects.is_dir() { copy_folder(&projects, &folder.join("projects")) } else { Ok(()) }
    }
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    // A workspace can hold the scenario, and so its runs, which are no input.
    for entry in
        WalkDir::new(from).into_iter().filter_entry(|entry| !entry.path().starts_with(to) && !Run::is_at(entry.path()))
    {
        let entry = entry?;
        let (source, kind) = (entry.path(), entry.file_type());
        let target = to.join(source.strip_prefix(from)?);
        let copied = match kind {
            _ if kind.is_dir() || entry.depth() == 0 => fs::create_dir_all(&target),
            _ if kind.is_symlink() => fs::read_link(source).and_then(|link| std::os::unix::fs::symlink(link, &target)),
            // The copy is the trial's own to change, even where the original is read-only.
            _ if kind.is_file() => fs::copy(source, &target).and_then(|_| {
                fs::set_permissions(
                    &target,
                    fs::Permissions::from_mode(fs::metadata(&target)?.permissions().mode() | 0o200),
                )
            }),
            _ => Ok(()),
        };
        copied.with_context(|| format!("cannot copy {}", source.display()))?;
    }
    Ok(())
}

/// Writes the files of a git revision to `to`, without its history.
fn export(scenario: &Path, folder: Option<&Path>, revision: &str, to: &Path) -> Result<()> {
    let git = |folder: &Path, arguments: &[&str]| {
        let output = std::process::Command::new("git")
            .arg("-C")
            .arg(folder)
            .args(arguments)
            .output()
            .context("cannot run git")?;
        ensure!(
            output.status.success(),
            "cannot read revision {revision}: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(output.stdout)
    };
    let folder = match folder {
        Some(folder) => scenario.join(folder),
        None => String::from_utf8(git(scenario, &["rev-parse", "--show-toplevel"])?)?.trim_end().into(),
    };
    let archive = git(&folder, &["archive", "--format=tar", "--end-of-options", revision])?;
    tar::Archive::new(archive.as_slice()).unpack(to).with_context(|| format!("cannot unpack revision {revision}"))
}

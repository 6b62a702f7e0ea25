//! A trial's own folders and environment: a new home, a copy of the workspace, and little else.

use std::ffi::OsString;
use std::fs;

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::process::ProcessGroup;
use super::scratch::TempFolder;
use super::workspace::copy_folder;
use crate::api::Placeholders;
use crate::scenario::{Settings, Variant, is_inside};

/// Dropping it deletes the folders.
#[derive(Debug)]
pub struct Sandbox {
    root: TempFolder,
    pub workspace: PathBuf,
    pub home: PathBuf,
    pub temporary: PathBuf,
}

impl Sandbox {
    pub fn empty() -> Result<Self> {
        let root = TempFolder::new()?;
        let [workspace, home, temporary] = ["project", "home", "tmp"].map(|name| root.path().join(name));
        for folder in [&workspace, &home, &temporary] {
            fs::create_dir(folder)?;
        }
        Ok(Self { root, workspace, home, temporary })
    }

    /// The folders for one trial: a copy of `workspace`, with the files that `settings` write.
    pub fn with_files(workspace: Option<&Path>, settings: &Settings) -> Result<Self> {
        let sandbox = Self::empty()?;
        if let Some(folder) = workspace {
            copy_folder(folder, &sandbox.workspace, |_| true)?;
        }
        for (path, text) in settings.written_files() {
            sandbox
                .write(&path, &text.text())
                .with_context(|| format!("cannot write {} in the working folder", path.display()))?;
        }
        Ok(sandbox)
    }

    /// Runs the variant's `setup`, if it has one.
    pub async fn set_up(&self, variant: &Variant) -> Result<()> {
        if let Some(setup) = &variant.settings.setup {
            let mut command = self.command(variant, &setup.arguments());
            let (_group, child) = ProcessGroup::spawn(command.stdout(Stdio::null()).stderr(Stdio::piped()))
                .context("cannot run `setup`")?;
            let output = child.wait_with_output().await?;
            ensure!(
                output.status.success(),
                "`setup` failed ({}): {}",
                output.status,
                self.locals(variant).conceal(String::from_utf8_lossy(&output.stderr).trim())
            );
        }
        Ok(())
    }

    fn write(&self, path: &Path, text: &str) -> Result<()> {
        ensure!(is_inside(path), "the path leads out of it");
        let target = self.workspace.join(path);
        fs::create_dir_all(target.parent().unwrap_or(&self.workspace))?;
        Ok(fs::write(target, text)?)
    }

    pub fn locals(&self, variant: &Variant) -> Placeholders {
        let mut placeholders = Placeholders::new(&self.workspace, Some(&self.home), Some(&self.temporary));
        for (plugin, number) in variant.settings.plugins.iter().zip(1..) {
            placeholders.add_plugin(&variant.folder.join(plugin).components().collect::<PathBuf>(), number);
        }
        for (name, value) in variant.settings.secrets() {
            placeholders.add_variable(&name, &value);
        }
        placeholders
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
            // The temporary folder can lie inside one of the user's repositories.
            .env("GIT_CEILING_DIRECTORIES", self.root.path())
            .env("AGENTFARE_VARIANT", &variant.name);
        command.envs(variant.settings.pass_env.iter().filter_map(|name| own(name))).envs(&variant.settings.env);
        command
    }

    /// Copies the CLI's own transcripts to `folder`.
    pub fn keep_transcripts(&self, folder: &Path) -> Result<()> {
        let projects = self.home.join(".claude/projects");
        if projects.is_dir() { copy_folder(&projects, &folder.join("projects"), |_| true) } else { Ok(()) }
    }
}

//! Finding the CLI, or fetching a version of it once through npm.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::process::ProcessGroup;
use crate::error::Unavailable;
use crate::fs::cache_folder;

const BINARY: &str = "claude";
const DOWNLOAD_FAILED: &str = "the CLI cannot be downloaded now";
const VERSION_WAIT: Duration = Duration::from_secs(20);

/// What `--claude` asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum CliChoice {
    /// The `claude` on PATH.
    #[default]
    OnPath,
    Path(PathBuf),
    Version(String),
}

impl FromStr for CliChoice {
    type Err = std::convert::Infallible;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(if is_version(text) { Self::Version(text.to_owned()) } else { Self::Path(text.into()) })
    }
}

fn is_version(text: &str) -> bool {
    text.split('.').count() == 3 && text.split('.').all(|part| part.parse::<u32>().is_ok())
}

/// Earlier versions say that they are idle while a resumed subagent still works, so trials would end early.
const OLDEST_VERSION: &str = "2.1.270";

pub fn ensure_supported(version: &str) -> Result<()> {
    let numbers = |version: &str| version.split('.').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>();
    ensure!(
        numbers(version) >= numbers(OLDEST_VERSION),
        "Claude Code {version} ends trials early: the oldest version that works is {OLDEST_VERSION}, so choose a later \
         one with --claude"
    );
    Ok(())
}

/// A CLI that is ready to run.
#[derive(Clone, Debug)]
pub struct ClaudeCli {
    pub path: PathBuf,
    /// `None` if the program does not say.
    pub version: Option<String>,
}

impl ClaudeCli {
    /// Finds the CLI. `announce` is told before a download begins.
    pub async fn get(wanted: &CliChoice, announce: impl Fn(&str)) -> Result<Self> {
        let Self { path, version } = Self::find(wanted, announce)?;
        let version = if version.is_some() { version } else { ask_version(&path).await? };
        if let Some(version) = &version {
            ensure_supported(version)?;
        }
        Ok(Self { version, path })
    }

    /// The CLI for a user's program, which may not need one. It is not run, and none on PATH is no error.
    pub fn if_there(wanted: &CliChoice, announce: impl Fn(&str)) -> Result<Option<Self>> {
        let found = Self::find(wanted, announce).map(|claude| Self { version: None, ..claude });
        if *wanted == CliChoice::OnPath { Ok(found.ok()) } else { found.map(Some) }
    }

    fn find(wanted: &CliChoice, announce: impl Fn(&str)) -> Result<Self> {
        let path = match wanted {
            CliChoice::Version(version) => {
                // A version can come from someone else's recording, and it names a folder and a package.
                ensure!(is_version(version), "`{version}` is not a version of the CLI, such as 2.1.358");
                ensure_supported(version)?;
                return Ok(Self { path: fetch(version, announce)?, version: Some(version.clone()) });
            }
            CliChoice::OnPath => which::which(BINARY).context(
                "there is no `claude` on PATH: name a version to fetch, such as --claude 2.1.358, or a path",
            )?,
            CliChoice::Path(path) => which::which(path).ok().with_context(|| {
                format!(
                    "there is no program at {}: --claude takes a path, or a version such as 2.1.358",
                    path.display()
                )
            })?,
        };
        Ok(Self { path: std::path::absolute(path)?, version: None })
    }
}

async fn ask_version(path: &Path) -> Result<Option<String>> {
    let home = tempfile::tempdir()?;
    let mut command = tokio::process::Command::new(path);
    command
        .arg("--version")
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("HOME", home.path());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let (_group, child) =
        ProcessGroup::spawn(&mut command).with_context(|| format!("cannot run {}", path.display()))?;
    // A program that hangs here hangs in its trial too, where that is reported.
    let Ok(output) = tokio::time::timeout(VERSION_WAIT, child.wait_with_output()).await else { return Ok(None) };
    Ok(String::from_utf8_lossy(&output?.stdout).split_whitespace().find(|word| is_version(word)).map(str::to_owned))
}

fn package() -> Result<String> {
    let (system, architecture) = (std::env::consts::OS, std::env::consts::ARCH);
    let platform = match (system, architecture) {
        ("linux", "x86_64") => "linux-x64",
        ("linux", "aarch64") => "linux-arm64",
        ("macos", "x86_64") => "darwin-x64",
        ("macos", "aarch64") => "darwin-arm64",
        _ => bail!("npm has no CLI for {system} on {architecture}: give --claude a path"),
    };
    Ok(format!("@anthropic-ai/claude-code-{platform}{}", if cfg!(target_env = "musl") { "-musl" } else { "" }))
}

/// A version's folder appears only once it is whole, so a download that is cut off leaves no CLI behind.
fn fetch(version: &str, announce: impl Fn(&str)) -> Result<PathBuf> {
    let cache = cache_folder()?.join(BINARY);
    let (folder, scratch) = (cache.join(version), cache.join(".download"));
    let binary = folder.join(BINARY);
    if binary.is_file() {
        return Ok(binary);
    }
    let lock = fs::create_dir_all(&cache).and_then(|()| File::open(&cache)).and_then(|lock| lock.lock().map(|()| lock));
    let _lock = lock.with_context(|| format!("cannot write to {}", cache.display()))?;
    if binary.is_file() {
        return Ok(binary);
    }
    announce(&format!("Fetching Claude Code {version} through npm, once, into {}", cache.display()));
    // With the lock held, anything here is left over from a download that was cut off.
    for stale in [&scratch, &folder] {
        let _ = fs::remove_dir_all(stale);
    }
    fs::create_dir(&scratch).with_context(|| format!("cannot write to {}", cache.display()))?;
    let download = tempfile::tempdir_in(&scratch)?;
    let spec = format!("{}@{version}", package()?);
    let mut npm = Command::new("npm");
    npm.args(["pack", "--ignore-scripts", "--loglevel=error", &spec]).current_dir(&download).stdin(Stdio::null());
    let packed = npm.output().context("fetching a version needs `npm` on PATH: install it, or give --claude a path")?;
    if !packed.status.success() {
        let said = String::from_utf8_lossy(&packed.stderr);
        let error = anyhow::anyhow!("npm could not fetch {spec}:\n{}", said.trim());
        // These are npm's codes for a version or a package that does not exist.
        let is_unknown = ["ETARGET", "E404"].iter().any(|code| said.contains(code));
        return Err(if is_unknown { error } else { error.context(Unavailable(DOWNLOAD_FAILED)) });
    }
    let archive = fs::read_dir(&download)?.next().context("npm fetched nothing")??.path();
    let unpacked = tar::Archive::new(flate2::read::GzDecoder::new(File::open(archive)?)).unpack(&download);
    unpacked.with_context(|| format!("cannot unpack {spec}")).context(Unavailable(DOWNLOAD_FAILED))?;
    let package = download.path().join("package");
    ensure!(package.join(BINARY).is_file(), "{spec} holds no `{BINARY}`");
    fs::rename(package, &folder).with_context(|| format!("cannot write to {}", cache.display()))?;
    Ok(binary)
}

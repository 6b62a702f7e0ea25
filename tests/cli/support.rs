//! Running the binary as a user would, in a cleared environment.
#![allow(dead_code)] // Each test target uses a part of this file.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

pub const NEW: &str = "2.1.358";
pub const OLD: &str = "2.1.294";

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The binary, with no credential and nothing else of this machine's environment.
pub fn agentfare() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_agentfare"));
    command.env_clear().env("PATH", "/usr/bin:/bin").env("XDG_CACHE_HOME", cache()).current_dir(root());
    command
}

fn cache() -> PathBuf {
    let home = || std::env::home_dir().unwrap().join(".cache");
    std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from)
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}{}", self.stdout, self.stderr))
    }

    /// One field of every row of `--format json`.
    #[track_caller]
    pub fn column(&self, field: &str) -> Value {
        self.json()["rows"].as_array().unwrap().iter().map(|row| row[field].clone()).collect()
    }

    /// Asserts that stdout or stderr holds `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.stdout, self.stderr);
        self
    }
}

pub trait Exits {
    /// Runs the command and asserts its exit code.
    fn exits(&mut self, code: i32) -> Ran;
}

impl Exits for Command {
    #[track_caller]
    fn exits(&mut self, code: i32) -> Ran {
        Ran::from(self.output().unwrap()).exited(code)
    }
}

/// The path of a CLI version, which is fetched through npm the first time.
pub fn claude(version: &str) -> PathBuf {
    let wanted = agentfare::runner::CliChoice::Version(version.to_owned());
    agentfare::internals::ClaudeCli::if_there(&wanted, |_| {}).unwrap().unwrap().path
}

/// `agentfare run SCENARIO --backend mock --format json` on a CLI version.
pub fn mock(scenario: impl AsRef<Path>, version: &str) -> Command {
    claude(version);
    let mut command = agentfare();
    command.arg("run").arg(scenario.as_ref()).args(["--backend", "mock", "--claude", version, "--format", "json"]);
    command
}

/// A temporary folder.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with_scenario(text: &str) -> Self {
        let folder = Self::new();
        folder.write("scenario.toml", text);
        folder
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// A shell script. Another process makes the file, since one that a thread here has open cannot be run.
    pub fn program(&self, name: &str, script: &str) -> PathBuf {
        let source = self.write(&format!("{name}.sh"), format!("#!/bin/sh\n{script}\n"));
        Command::new("install").args(["-m", "755"]).arg(source).arg(self.join(name)).exits(0);
        self.join(name)
    }
}

impl std::ops::Deref for Folder {
    type Target = Path;
    fn deref(&self) -> &Path {
        self.0.path()
    }
}

impl AsRef<Path> for Folder {
    fn as_ref(&self) -> &Path {
        self
    }
}

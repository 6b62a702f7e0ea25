//! A temporary folder that cannot outlive agentfare.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// It waits on a pipe from agentfare, which closes even on SIGKILL. A line on the pipe says that no client is left.
/// Without one, a client may still be writing, so the folder is removed again once that has been killed too.
const CLEANER: &str = r#"trap '' TERM INT HUP
remove() { rm -rf "$1" || { chmod -R u+rwx "$1"; rm -rf "$1"; }; }
if ! read -r _; then remove "$1"; sleep 2; fi
remove "$1""#;

/// Dropping it removes the folder, and waits for that.
#[derive(Debug)]
pub struct TempFolder {
    path: PathBuf,
    cleaner: Child,
}

impl TempFolder {
    pub fn new() -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("agentfare-").tempdir().context("cannot make a temporary folder")?;
        // The CLI reports real paths, and on macOS the temporary folder is behind a link.
        let path = folder.path().canonicalize()?;
        let mut cleaner = Command::new("/bin/sh");
        cleaner.args(["-c", CLEANER, "agentfare-cleaner"]).arg(&path).env_clear().env("PATH", "/usr/bin:/bin");
        cleaner.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let cleaner = cleaner.spawn().context("cannot run /bin/sh")?;
        let _ = folder.keep();
        Ok(Self { path, cleaner })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        if let Some(mut pipe) = self.cleaner.stdin.take() {
            let _ = std::io::Write::write_all(&mut pipe, b"\n");
        }
        let _ = self.cleaner.wait();
    }
}

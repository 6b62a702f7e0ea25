//! Reading users' text files, writing files atomically, and the cache folder.

use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const MAX_MEBIBYTES: u64 = 16;

/// Reads a scenario, fixture or price file, in UTF-8 or UTF-16, with any line ending.
pub fn read_text(path: &Path) -> Result<String> {
    let limit = MAX_MEBIBYTES << 20;
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= limit, "{} is larger than the limit of {MAX_MEBIBYTES} MiB", path.display());
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "{} is not UTF-8 or UTF-16 text: save it as UTF-8", path.display());
    Ok(text.replace("\r\n", "\n"))
}

/// Replaces a file all at once, so that a crash or a full disk leaves the old one whole.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let existing = fs::metadata(&target).ok();
        // A device or a pipe, such as /dev/stdout, is written to and never replaced.
        if existing.as_ref().is_some_and(|found| !found.is_file()) {
            return fs::write(path, bytes);
        }
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let permissions = existing.map_or(fs::Permissions::from_mode(0o666), |found| found.permissions());
        let mut file = tempfile::Builder::new().prefix(".unfinished-").permissions(permissions).tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_data()?;
        file.persist(target)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// agentfare's folder in the user's cache.
pub fn cache_folder() -> Result<PathBuf> {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = chosen.or_else(|| Some(std::env::home_dir()?.join(".cache"))).context("set HOME or XDG_CACHE_HOME")?;
    Ok(cache.join("agentfare"))
}

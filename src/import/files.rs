//! Which files the paths of an import stand for.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::scan::Scan;
use crate::wire::read_text;

const STANDARD_INPUT: &str = "-";
const META: &str = "meta.json";

pub struct Input {
    path: PathBuf,
    /// The user named it, so it has to be a log.
    named: bool,
}

/// Each file once, in an order that does not depend on that of `paths`.
pub fn find(paths: &[PathBuf]) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for path in paths {
        let unreadable = || format!("cannot read {}", path.display());
        if path != Path::new(STANDARD_INPUT) && fs::metadata(path).with_context(unreadable)?.is_dir() {
            walk(path, &mut inputs)?;
            continue;
        }
        // A shell's `subagents/*` names these too. Each is read with its subagent's file.
        if !is_meta(path) {
            inputs.push(Input { path: path.clone(), named: true });
        }
        let subagents = path.with_extension("").join("subagents");
        if fs::symlink_metadata(&subagents).is_ok_and(|found| found.is_dir()) {
            walk(&subagents, &mut inputs)?;
        }
    }
    inputs.sort_unstable_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
    inputs.dedup_by(|one, other| one.path.as_os_str() == other.path.as_os_str());
    Ok(inputs)
}

/// Links are not followed, since they can lead out of the folder.
fn walk(folder: &Path, inputs: &mut Vec<Input>) -> Result<()> {
    // The CLI keeps the output of tools there, which can be anybody's log.
    for entry in WalkDir::new(folder).into_iter().filter_entry(|entry| entry.file_name() != "tool-results") {
        let entry = entry.with_context(|| format!("cannot read {}", folder.display()))?;
        let could_be_log = |path: &Path| has_extension(path, &["jsonl", "ndjson", "json", "log"]) && !is_meta(path);
        if entry.file_type().is_file() && could_be_log(entry.path()) {
            inputs.push(Input { path: entry.into_path(), named: false });
        }
    }
    Ok(())
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found == *extension))
}

fn is_meta(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(META.as_bytes())
}

impl Input {
    pub fn scan(&self) -> Result<Scan> {
        let mut scan = if self.path == Path::new(STANDARD_INPUT) {
            Scan::read(std::io::stdin().lock(), "stdin")?
        } else {
            let name = self.path.to_string_lossy();
            Scan::read(File::open(&self.path).with_context(|| format!("cannot read {name}"))?, &name)?
        };
        // One that its name promises is empty, or holds other records, or is damaged: it spoils nothing else.
        if !scan.is_log() && !has_extension(&self.path, &["jsonl"]) {
            ensure!(!self.named, "{} is not a stream-json log or a Claude Code transcript", scan.name);
            scan.damage = None;
        }
        let meta = self.path.with_extension(META);
        if scan.is_of_subagent() && fs::symlink_metadata(&meta).is_ok_and(|found| found.is_file()) {
            // It holds no figures, and the spawn says nearly all of it again.
            if let Some(meta) = read_text(&meta).ok().and_then(|text| serde_json::from_str(&text).ok()) {
                scan.describe_subagent(meta);
            }
        }
        Ok(scan)
    }
}

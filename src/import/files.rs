//! Finds the log files under the paths of an import.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::lines;
use super::record::SubagentMeta;
use super::scan::Scan;

const STANDARD_INPUT: &str = "-";
const META: &str = "meta.json";
const LOG_EXTENSIONS: [&str; 4] = ["jsonl", "ndjson", "json", "log"];
const UNREAD_COMPRESSIONS: [&str; 7] = ["zst", "zstd", "xz", "bz2", "lz4", "br", "zip"];
const MAX_META_BYTES: u64 = 1 << 24;

/// Why a file in a folder adds nothing to an import.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    /// It is named like a log, and compressed in a format other than gzip.
    Compression,
    /// It was read, and holds no conversation.
    Content,
    /// Its extension is not a log's.
    Extension,
    /// Links are not followed, since they can lead out of the folder.
    Link,
}

/// The files that were passed over, by the reason.
pub type Skipped = BTreeMap<Skip, BTreeSet<String>>;

/// How many files were passed over for each reason, with one of them as an example.
pub fn describe(skipped: &Skipped) -> Option<String> {
    let part = |(reason, files): (&Skip, &BTreeSet<String>)| {
        let why = match reason {
            Skip::Compression => "compressed in a format other than gzip, to be unpacked first",
            Skip::Content => "without a conversation",
            Skip::Extension => "not named .jsonl, .ndjson, .json or .log",
            Skip::Link => "behind a link",
        };
        let more = if files.len() > 1 { ", …" } else { "" };
        Some(format!("{} {why} ({}{more})", files.len(), Path::new(files.first()?).file_name()?.display()))
    };
    let count: usize = skipped.values().map(BTreeSet::len).sum();
    let parts = Vec::from_iter(skipped.iter().filter_map(part)).join("; ");
    (count > 0).then(|| format!("Passed over {count} {}: {parts}.", if count == 1 { "file" } else { "files" }))
}

pub struct LogSource {
    path: PathBuf,
    /// The user named it, so it has to be a log.
    named: bool,
}

/// Each file once, in an order that does not depend on that of `paths`.
pub fn find(paths: &[PathBuf]) -> Result<(Vec<LogSource>, Skipped)> {
    let (mut inputs, mut skipped) = (Vec::new(), Skipped::new());
    for path in paths {
        let unreadable = || format!("cannot read {}", path.display());
        if path != Path::new(STANDARD_INPUT) && fs::metadata(path).with_context(unreadable)?.is_dir() {
            walk(path, &mut inputs, &mut skipped)?;
            continue;
        }
        ensure!(
            !has_extension(path, &UNREAD_COMPRESSIONS),
            "{} is compressed in a format other than gzip: unpack it first",
            path.display()
        );
        // A shell's `subagents/*` names these too. Each is read with its subagent's file.
        if !is_meta(path) {
            inputs.push(LogSource { path: path.clone(), named: true });
        }
        let subagents = without_gz(path).with_extension("").join("subagents");
        if fs::symlink_metadata(&subagents).is_ok_and(|found| found.is_dir()) {
            walk(&subagents, &mut inputs, &mut skipped)?;
        }
    }
    inputs.sort_unstable_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
    inputs.dedup_by(|one, other| one.path.as_os_str() == other.path.as_os_str());
    for named in inputs.iter().filter(|input| input.named) {
        for files in skipped.values_mut() {
            files.remove(&*named.path.to_string_lossy());
        }
    }
    skipped.retain(|_, files| !files.is_empty());
    Ok((inputs, skipped))
}

fn walk(folder: &Path, inputs: &mut Vec<LogSource>, skipped: &mut Skipped) -> Result<()> {
    // These hold saved tool output, which can itself be a log, and the CLI's own notes on calls.
    let is_the_clis = |entry: &walkdir::DirEntry| {
        entry.file_name() == "tool-results" || entry.path().ends_with("subagents/model-calls")
    };
    for entry in WalkDir::new(folder).into_iter().filter_entry(|entry| !is_the_clis(entry)) {
        let entry = entry.with_context(|| format!("cannot read {}", folder.display()))?;
        let path = entry.path();
        let reason = if entry.file_type().is_dir() || is_meta(path) {
            continue;
        } else if entry.file_type().is_symlink() {
            Skip::Link
        } else if entry.file_type().is_file() && has_extension(&without_gz(path), &LOG_EXTENSIONS) {
            inputs.push(LogSource { path: entry.into_path(), named: false });
            continue;
        } else if has_extension(path, &UNREAD_COMPRESSIONS) && has_extension(&path.with_extension(""), &LOG_EXTENSIONS)
        {
            Skip::Compression
        } else {
            Skip::Extension
        };
        skipped.entry(reason).or_default().insert(path.to_string_lossy().into_owned());
    }
    Ok(())
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

fn without_gz(path: &Path) -> std::borrow::Cow<'_, Path> {
    if has_extension(path, &["gz"]) { path.with_extension("").into() } else { path.into() }
}

fn is_meta(path: &Path) -> bool {
    without_gz(path).as_os_str().as_encoded_bytes().ends_with(META.as_bytes())
}

impl LogSource {
    pub fn scan(&self) -> Result<Scan> {
        let mut scan = if self.path == Path::new(STANDARD_INPUT) {
            Scan::read(std::io::stdin().lock(), "stdin")?
        } else {
            let name = self.path.to_string_lossy();
            Scan::read(File::open(&self.path).with_context(|| format!("cannot read {name}"))?, &name)?
        };
        // A `.jsonl` file may be empty or hold other records. Any other file that the user names must be a log.
        if !scan.is_log() && !has_extension(&without_gz(&self.path), &["jsonl"]) {
            ensure!(!self.named, "{} is not a stream-json log or a Claude Code transcript", scan.name);
            scan.damage = None;
        }
        if scan.is_of_subagent() {
            scan.describe_subagent(self.meta().unwrap_or_default(), self.workflow_run());
        }
        Ok(scan)
    }

    /// The `.meta.json` holds no figures, and the spawn says nearly all of it again, so a bad one is no error.
    fn meta(&self) -> Option<SubagentMeta> {
        let plain = without_gz(&self.path).with_extension(META);
        let packed = has_extension(&self.path, &["gz"]).then(|| plain.with_added_extension("gz"));
        let is_file = |path: &PathBuf| fs::symlink_metadata(path).is_ok_and(|found| found.is_file());
        let path = packed.into_iter().chain([plain]).find(is_file)?;
        let mut text = String::new();
        lines::decode(File::open(path).ok()?).ok()?.take(MAX_META_BYTES).read_to_string(&mut text).ok()?;
        serde_json::from_str(&text).ok()
    }

    /// A workflow's agents are in `subagents/workflows/RUN/`.
    fn workflow_run(&self) -> Option<&str> {
        let folder = self.path.parent()?;
        folder
            .file_name()?
            .to_str()
            .filter(|_| folder.parent().is_some_and(|above| above.ends_with("subagents/workflows")))
    }
}

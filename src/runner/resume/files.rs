//! Hashing the files that a trial is made from, apart from ignored ones and agentfare's own output.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3;

use crate::api::{chain, hash};
use crate::trial::{LogStart, Run};

/// Where live runs go when they are given no folder.
pub(super) const RUNS: &str = "agentfare-runs";
/// Names that hold no input, whether or not a `.gitignore` says so.
const GENERATED: [&str; 4] = [".git", RUNS, "__pycache__", ".DS_Store"];

type Hashes = BTreeMap<String, u64>;

pub(super) struct FileHasher<'a> {
    /// The device and inode of what this command writes to.
    outputs: Vec<(u64, u64)>,
    earlier_logs: &'a BTreeMap<String, LogStart>,
    logs: BTreeMap<String, LogStart>,
    /// Variants mostly share their folders.
    folders: FxHashMap<(String, PathBuf, Option<PathBuf>), Hashes>,
}

impl<'a> FileHasher<'a> {
    pub fn new<'p>(outputs: impl Iterator<Item = &'p PathBuf>, earlier_logs: &'a BTreeMap<String, LogStart>) -> Self {
        let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
        let streams = streams.into_iter().map(|stream| File::from(stream?).metadata());
        let outputs = outputs.map(std::fs::metadata).chain(streams).flatten();
        Self {
            outputs: outputs.map(|found| (found.dev(), found.ino())).collect(),
            earlier_logs,
            logs: earlier_logs.clone(),
            folders: FxHashMap::default(),
        }
    }

    pub fn into_logs(self) -> BTreeMap<String, LogStart> {
        self.logs
    }

    /// One hash for each entry of `root`, which messages call `name`. With an `extension`, only such files count.
    pub fn folder(&mut self, name: &str, root: &Path, extension: Option<&OsStr>) -> Result<Hashes> {
        let key = (name.to_owned(), root.to_owned(), extension.map(PathBuf::from));
        if let Some(known) = self.folders.get(&key) {
            return Ok(known.clone());
        }
        let mut walk = ignore::WalkBuilder::new(root);
        // The user's own ignore rules, and those above the folder, differ between the machines that share a run.
        walk.standard_filters(false).git_ignore(true).git_exclude(true).require_git(false);
        walk.follow_links(true).sort_by_file_name(OsStr::cmp).filter_entry(|entry| {
            !GENERATED.iter().any(|name| entry.file_name() == *name) && !Run::is_at(entry.path())
        });
        let (mut hashes, mut output) = (Hashes::new(), None::<PathBuf>);
        // A link that leads nowhere or in a circle has no content. What cannot be read fails when it is copied.
        for entry in walk.build().flatten().filter(|entry| entry.depth() > 0) {
            let (path, inside) = (entry.path(), entry.path().strip_prefix(root)?);
            let full_name = format!("{} in {name}", inside.display());
            if output.as_ref().is_some_and(|output| path.starts_with(output)) {
                continue;
            } else if path.is_dir() && self.is_output(&full_name, path) {
                output = Some(path.to_owned());
            } else if path.is_file()
                && extension.is_none_or(|wanted| path.extension() == Some(wanted))
                && let Some((_, content)) = self.file(full_name, path)?
            {
                let top = inside.iter().next().unwrap_or_default().display();
                let sum = hashes.entry(format!("{top} in {name}")).or_default();
                *sum = chain(*sum, chain(hash(inside.as_os_str().as_encoded_bytes()), content));
            }
        }
        self.folders.insert(key, hashes.clone());
        Ok(hashes)
    }

    /// Whether agentfare writes to `path`, or did so in the earlier run.
    fn is_output(&mut self, name: &str, path: &Path) -> bool {
        if path.metadata().is_ok_and(|found| self.outputs.contains(&(found.dev(), found.ino()))) {
            self.logs.insert(name.to_owned(), LogStart::default());
        }
        self.logs.get(name).is_some_and(|start| start.bytes == 0)
    }

    /// The hash of a file under its `name`, unless it is output, or a log that is new or has only grown.
    pub fn file(&mut self, name: String, path: &Path) -> Result<Option<(String, u64)>> {
        if self.is_output(&name, path) {
            return Ok(None);
        }
        let first = |bytes| start_of(path, bytes).with_context(|| format!("cannot read {}", path.display()));
        if path.extension().is_some_and(|kind| kind == "log") || path.ends_with("nohup.out") {
            let Some(earlier) = self.earlier_logs.get(&name) else {
                self.logs.insert(name, first(u64::MAX)?);
                return Ok(None);
            };
            if first(earlier.bytes)? == *earlier {
                return Ok(None);
            }
        }
        Ok(Some((name, first(u64::MAX)?.hash)))
    }
}

/// The length and the hash of a file's first `bytes`.
fn start_of(path: &Path, bytes: u64) -> io::Result<LogStart> {
    let mut hasher = Xxh3::new();
    let bytes = io::copy(&mut File::open(path)?.take(bytes), &mut hasher)?;
    Ok(LogStart { bytes, hash: hasher.digest() })
}

pub(super) fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}

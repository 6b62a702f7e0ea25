//! A run's folder: `run.json`, and under `trials/` a file for each trial or a journal while it runs.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{FORMAT, Journal, Provenance, Run, Trial};
use crate::Error;
use crate::fs::write_atomically;

const HEADER: &str = "run.json";
const TRIALS: &str = "trials";
const REQUESTS: &str = "requests";
const MAX_FILE_BYTES: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Header<P> {
    format: u32,
    #[serde(flatten)]
    provenance: P,
}

/// A run folder that this process alone may write to.
#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
    last_slot: AtomicU64,
    _lock: File,
}

impl Store {
    /// Locks `folder`, creating it if need be, and returns the run that it already holds.
    pub fn open(folder: &Path) -> Result<(Self, Option<Run>)> {
        let shown = folder.display();
        let lock = fs::create_dir_all(folder)
            .and_then(|()| File::open(folder))
            .with_context(|| format!("cannot write a run to {shown}"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another agentfare command is writing to {shown}"),
            locked => locked.with_context(|| format!("cannot lock {shown}"))?,
        }
        let earlier = folder.join(HEADER).exists().then(|| Run::open(folder)).transpose()?;
        let is_hidden = |entry: fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
        ensure!(
            earlier.is_some() || fs::read_dir(folder)?.flatten().all(is_hidden),
            "{shown} holds other files: name a new or empty folder"
        );
        let last_slot = trial_files(folder)?.last().map_or(0, |(slot, _)| *slot);
        Ok((Self { folder: folder.to_owned(), last_slot: last_slot.into(), _lock: lock }, earlier))
    }

    /// Like [`Store::open`], for a command that never adds to a run.
    pub fn create(folder: &Path, provenance: &Provenance) -> Result<Self> {
        let (store, earlier) = Self::open(folder)?;
        ensure!(
            earlier.is_none(),
            "{} already holds a run, which is never overwritten: name a new folder",
            folder.display()
        );
        store.write_header(provenance)?;
        Ok(store)
    }

    /// Writes `run.json`.
    pub fn write_header(&self, provenance: &Provenance) -> Result<()> {
        let mut text = serde_json::to_vec_pretty(&Header { format: FORMAT, provenance })?;
        text.push(b'\n');
        write_atomically(&self.folder.join(HEADER), &text)
    }

    /// A number under which one trial is journalled and saved.
    pub fn next_slot(&self) -> u64 {
        self.last_slot.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn path(&self, slot: u64, extension: &str) -> io::Result<PathBuf> {
        let trials = self.folder.join(TRIALS);
        fs::create_dir_all(&trials)?;
        Ok(trials.join(format!("{slot:04}.{extension}")))
    }

    /// Starts the journal of the trial in `slot`.
    pub fn journal(&self, slot: u64, trial: &Trial) -> Result<Journal> {
        let journal = self.path(slot, "jsonl").and_then(|path| Journal::create(&path, trial));
        journal.with_context(|| format!("cannot write to {}", self.folder.display()))
    }

    /// Stores a trial in place of its journal.
    pub fn save(&self, slot: u64, trial: &Trial) -> Result<()> {
        let path = self.path(slot, "json").with_context(|| format!("cannot write to {}", self.folder.display()))?;
        write_atomically(&path, &serde_json::to_vec(trial)?)?;
        // A journal that stays behind is harmless: the finished file wins.
        let _ = fs::remove_file(path.with_extension("jsonl"));
        Ok(())
    }

    /// Calls `change` on each stored trial, and stores again those for which it returns true.
    pub fn rewrite_trials(&self, change: impl Fn(&mut Trial) -> bool) -> Result<()> {
        for (slot, path) in trial_files(&self.folder)? {
            if let Some(mut trial) = read_trial(&path)?
                && change(&mut trial)
            {
                self.save(slot, &trial)?;
            }
        }
        Ok(())
    }

    /// Stores the text of a request's block, once per hash.
    pub fn keep_text(&self, hash: u64, text: &str) -> Result<()> {
        let folder = self.folder.join(REQUESTS);
        let path = folder.join(format!("{hash}.txt"));
        if path.exists() {
            return Ok(());
        }
        fs::create_dir_all(&folder).with_context(|| format!("cannot write to {}", folder.display()))?;
        write_atomically(&path, text.as_bytes())
    }
}

impl Run {
    /// Whether `folder` is that of a run.
    pub(crate) fn is_at(folder: &Path) -> bool {
        folder.join(HEADER).is_file() && folder.join(TRIALS).is_dir()
    }

    /// Reads a run folder. A trial that was cut off is read from its journal, as interrupted.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        Ok(Self::read(folder)?)
    }

    fn read(folder: &Path) -> Result<Self> {
        let shown = folder.display();
        let header = read_inside(&folder.join(HEADER)).with_context(|| format!("{shown} is not a run folder"))?;
        let damaged = || format!("{} is damaged", folder.join(HEADER).display());
        let Header::<serde_json::Value> { format, provenance } =
            serde_json::from_slice(&header).with_context(damaged)?;
        ensure!(
            format == FORMAT,
            "{shown} is a run of format {format}, and this agentfare reads format {FORMAT}: upgrade it"
        );
        let provenance: Provenance = serde_json::from_value(provenance).with_context(damaged)?;
        ensure!(provenance.shard.is_none_or(|shard| (1..=shard.count).contains(&shard.index)), damaged());
        let trials: Result<Vec<_>> = trial_files(folder)?.par_iter().map(|(_, path)| read_trial(path)).collect();
        let mut run = Self { provenance, trials: trials?.into_iter().flatten().collect() };
        run.sort();
        Ok(run)
    }
}

fn read_trial(path: &Path) -> Result<Option<Trial>> {
    let damaged = || format!("{} is damaged", path.display());
    let bytes = read_inside(path)?;
    let trial = match path.extension().is_some_and(|extension| extension == "jsonl") {
        true => Journal::recover(&bytes),
        false => Some(serde_json::from_slice(&bytes).with_context(damaged)?),
    };
    ensure!(trial.as_ref().is_none_or(Trial::is_consistent), damaged());
    Ok(trial)
}

/// Each slot's file, in order: the finished trial, or else its journal.
fn trial_files(folder: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let trials = folder.join(TRIALS);
    let Ok(found) = fs::symlink_metadata(&trials) else { return Ok(Vec::new()) };
    ensure!(found.is_dir(), "{} is not a plain folder", trials.display());
    let slot = |path: PathBuf| {
        path.extension().filter(|&extension| extension == "json" || extension == "jsonl")?;
        Some((path.file_stem()?.to_str()?.parse::<u32>().ok()?.into(), path))
    };
    let entries = fs::read_dir(&trials).with_context(|| format!("cannot read {}", trials.display()))?;
    let mut files: Vec<_> = entries.flatten().filter_map(|entry| slot(entry.path())).collect();
    files.sort();
    files.dedup_by_key(|(slot, _)| *slot);
    Ok(files)
}

/// Reads a plain file. A link could lead out of someone else's run.
fn read_inside(path: &Path) -> Result<Vec<u8>> {
    let unreadable = || format!("cannot read {}", path.display());
    let found = fs::symlink_metadata(path).with_context(unreadable)?;
    ensure!(found.is_file(), "{} is not a plain file", path.display());
    ensure!(found.len() <= MAX_FILE_BYTES, "{} is larger than the limit of 1 GiB", path.display());
    fs::read(path).with_context(unreadable)
}

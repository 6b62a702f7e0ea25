//! Putting the shards of a run together again.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{Provenance, Run};
use crate::Error;

impl Run {
    /// Reads one whole run, or every shard of one.
    pub fn open_all(folders: &[impl AsRef<Path>]) -> Result<Self, Error> {
        Ok(Self::merge_shards(folders)?)
    }

    fn merge_shards(folders: &[impl AsRef<Path>]) -> Result<Self> {
        let mut parts = Vec::new();
        for folder in folders {
            parts.push((folder.as_ref().display(), Self::open(folder.as_ref())?));
        }
        parts.sort_by_key(|(_, run)| run.provenance.shard.map(|shard| shard.index));
        let (first_folder, first) = parts.first().context("name a run folder")?;
        let whole = |run: &Self| Provenance {
            shard: None,
            preflight: Vec::new(),
            identity: Default::default(),
            ..run.provenance.clone()
        };
        let mut merged = Self { provenance: whole(first), trials: Vec::new() };
        let count = first.provenance.shard.map_or(1, |shard| shard.count);

        let mut indices = Vec::new();
        for (folder, run) in &parts {
            let Some(shard) = run.provenance.shard else {
                ensure!(
                    parts.len() == 1,
                    "{folder} is a whole run, not a shard: to set two runs side by side, use `compare`"
                );
                return Ok(parts.remove(0).1);
            };
            ensure!(
                shard.count == count && whole(run) == merged.provenance,
                "{first_folder} and {folder} are not shards of one run: \
                 they differ in scenario, backend, client version, trials or number of shards"
            );
            ensure!(indices.last() != Some(&shard.index), "shard {shard} is given twice, the second time as {folder}");
            indices.push(shard.index);
        }
        if let Some(missing) = (1..=count).find(|index| indices.binary_search(index).is_err()) {
            bail!("shard {missing}/{count} is missing: name the folders of all {count} shards");
        }
        for (_, run) in parts {
            merged.provenance.preflight.extend(run.provenance.preflight);
            merged.trials.extend(run.trials);
        }
        merged.sort();
        Ok(merged)
    }
}

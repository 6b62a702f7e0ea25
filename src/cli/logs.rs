//! Reading logs and stored runs, for the commands that start from real conversations.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::{Exit, terminal};
use crate::calibrate::fill_in_details;
use crate::import::{Period, import};
use crate::trial::Run;

#[derive(clap::Args, Clone, Copy, Debug, Default)]
pub struct PeriodArgs {
    /// Count only calls made on or after this day (YYYY-MM-DD, in your time zone)
    #[arg(long, value_name = "DATE")]
    since: Option<Date>,
    /// Count only calls made on or before this day
    #[arg(long, value_name = "DATE")]
    until: Option<Date>,
}

impl PeriodArgs {
    fn is_limited(self) -> bool {
        self.since.or(self.until).is_some()
    }

    pub fn period(self) -> Result<Period> {
        let Self { since, until } = self;
        ensure!(since.zip(until).is_none_or(|(since, until)| since <= until), "--since is later than --until");
        let zone = match TimeZone::try_system() {
            Err(error) if std::env::var_os("TZ").is_some() && self.is_limited() => {
                bail!("cannot tell the days, since TZ names no known time zone: {error}")
            }
            zone => zone.unwrap_or(TimeZone::UTC),
        };
        Ok(Period { since, until, zone })
    }
}

/// Imports `logs`, and tells the user what could not be read. The exit code says so too.
pub fn import_with_warnings(logs: &[PathBuf], period: Period) -> Result<(Run, Exit)> {
    let imported = import(logs, period)?;
    for damage in &imported.damage {
        terminal::say(format_args!("warning: {damage}"));
    }
    if let Some(note) = imported.skipped_note() {
        terminal::say(note);
    }
    let exit = if imported.is_incomplete() { Exit::Incomplete } else { Exit::Done };
    Ok((imported.run, exit))
}

/// The conversations at `paths` as one run, and the exit code for how much of them could be read.
pub fn read(paths: Vec<PathBuf>, days: PeriodArgs) -> Result<(Run, Exit)> {
    let (mut folders, logs): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| Run::is_at(path));
    folders.sort();
    folders.dedup();
    ensure!(folders.is_empty() || !days.is_limited(), "--since and --until work on logs, and not on a stored run");
    let (mut runs, mut exit) = (Vec::new(), Exit::Done);
    for folder in folders {
        let mut run = Run::open(&folder)?;
        for trial in &mut run.trials {
            fill_in_details(trial);
        }
        runs.push(run);
    }
    if !logs.is_empty() {
        let imported;
        (imported, exit) = import_with_warnings(&logs, days.period()?)?;
        runs.push(imported);
    }
    let mut whole = runs.pop().unwrap_or_default();
    for run in runs {
        let (one, other) = (run.provenance.origin(), whole.provenance.origin());
        ensure!(one == other, "figures from {one} and from {other} cannot be added up: give them one at a time");
        whole.trials.extend(run.trials);
    }
    ensure!(whole.trials.iter().any(|trial| !trial.calls.is_empty()), "found no conversation with an API call");
    Ok((whole, exit))
}

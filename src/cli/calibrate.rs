//! `agentfare calibrate`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::logs::import_with_warnings;
use super::{Exit, terminal};
use crate::calibrate::Fit;
use crate::fs::write_atomically;
use crate::import::Period;
use crate::report::{self, Format};
use crate::scenario::Calibration;
use crate::trial::Run;

/// Fit the scripted model's latency, sizes and thinking to your own logs or live runs
#[derive(clap::Args)]
#[command(after_help = "Example:
  agentfare calibrate ~/.claude/projects --out calibration.toml

A scenario uses the file through its key `calibration`.")]
pub struct Args {
    /// A log, a transcript, a folder of them, a stored live or imported run, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Write the calibration to this file
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// How to print the results
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(Args { paths, out, format }: Args) -> Result<Exit> {
    // With a shell pattern after `--out`, the first log would otherwise be overwritten.
    ensure!(
        !out.exists() || Calibration::load(&out).is_ok(),
        "{} exists and is not a calibration, so it is left as it is: name another file with --out",
        out.display()
    );
    let (mut runs, logs): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| Run::is_at(path));
    runs.sort();
    runs.dedup();
    let (mut trials, mut exit) = (Vec::new(), Exit::Done);
    for folder in runs {
        let run = Run::open(&folder)?;
        ensure!(
            !run.provenance.is_modelled(),
            "{} was made by {}, so its figures are modelled: calibrate from logs or a live run",
            folder.display(),
            run.provenance.origin()
        );
        trials.extend(run.trials);
    }
    if !logs.is_empty() {
        let imported;
        (imported, exit) = import_with_warnings(&logs, Period::default())?;
        trials.extend(imported.trials);
    }
    let fit = Fit::of(trials);
    write_atomically(&out, fit.to_toml().as_bytes())?;
    terminal::print(&report::calibration::render(&fit, format))?;
    Ok(exit)
}

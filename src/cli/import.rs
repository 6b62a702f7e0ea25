//! `agentfare import`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;

use super::logs::PeriodArgs;
use super::output::{PageFormat, PriceArgs};
use super::{Exit, terminal};
use crate::import::import;
use crate::report;
use crate::trial::Store;

/// Show what subagents cost in stream-json logs and Claude Code transcripts
#[derive(clap::Args)]
#[command(after_help = "Examples:
  agentfare import ~/.claude/projects --since 2027-01-01
  agentfare import ~/.claude/projects --format html > costs.html
  claude -p 'Fix the tests' --output-format stream-json --verbose | agentfare import -")]
pub struct Args {
    /// A log, a transcript (with its subagent files), a folder of them, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    days: PeriodArgs,
    /// Store the conversations as a run in this new folder, for `report` and `compare`
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// How many rows each list of the summary has
    #[arg(long, value_name = "N", default_value = "5")]
    top: NonZeroUsize,
    /// How to print the results
    #[arg(long, value_enum, default_value = "table")]
    format: PageFormat,
    #[command(flatten)]
    prices: PriceArgs,
}

pub fn run(Args { paths, days, out, top, format, prices }: Args) -> Result<Exit> {
    let (period, prices) = (days.period()?, prices.load()?);
    let imported = import(&paths, period)?;
    // The other formats say so themselves.
    if let Some(note) = imported.skipped_note().filter(|_| format == PageFormat::Csv) {
        terminal::say(note);
    }
    for damage in &imported.damage {
        terminal::say(format_args!("warning: {damage}"));
    }
    if let Some(folder) = out {
        let store = Store::create(&folder, &imported.run.provenance)?;
        imported
            .run
            .trials
            .par_iter()
            .enumerate()
            .try_for_each(|(index, trial)| store.save(index as u64 + 1, trial))?;
    }
    terminal::print(&match format.of_tables() {
        Some(format) => report::import::render(&imported, &prices, format, top.get()),
        None => report::import::html(&imported, &prices, top.get()),
    })?;
    let exit = if imported.is_incomplete() { Exit::Incomplete } else { Exit::Done };
    // The process ends here, and freeing every call by itself takes a while.
    std::mem::forget(imported);
    Ok(exit)
}

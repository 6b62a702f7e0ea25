//! `agentfare import`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use rayon::prelude::*;

use super::output::PriceArgs;
use super::{Exit, terminal};
use crate::import::{Period, import};
use crate::report::{self, Format};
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
    /// Count only calls made on or after this day (YYYY-MM-DD, in your time zone)
    #[arg(long, value_name = "DATE")]
    since: Option<Date>,
    /// Count only calls made on or before this day
    #[arg(long, value_name = "DATE")]
    until: Option<Date>,
    /// Store the conversations as a run in this new folder, for `report` and `compare`
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// How many rows each list of the summary has
    #[arg(long, value_name = "N", default_value = "5")]
    top: NonZeroUsize,
    /// How to print the results
    #[arg(long, value_enum, default_value = "table")]
    format: ImportFormat,
    #[command(flatten)]
    prices: PriceArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum ImportFormat {
    Table,
    Markdown,
    Csv,
    Json,
    Html,
}

pub fn run(Args { paths, since, until, out, top, format, prices }: Args) -> Result<Exit> {
    ensure!(since.zip(until).is_none_or(|(since, until)| since <= until), "--since is later than --until");
    let prices = prices.load()?;
    let zone = match TimeZone::try_system() {
        Err(error) if std::env::var_os("TZ").is_some() && since.or(until).is_some() => {
            bail!("cannot tell the days, since TZ names no known time zone: {error}")
        }
        zone => zone.unwrap_or(TimeZone::UTC),
    };
    let imported = import(&paths, Period { since, until, zone })?;
    // The other formats say so themselves.
    if let Some(note) = imported.skipped_note().filter(|_| format == ImportFormat::Csv) {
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
    let render = |format| report::import::render(&imported, &prices, format, top.get());
    terminal::print(&match format {
        ImportFormat::Table => render(Format::Table),
        ImportFormat::Markdown => render(Format::Markdown),
        ImportFormat::Csv => render(Format::Csv),
        ImportFormat::Json => render(Format::Json),
        ImportFormat::Html => report::import::html(&imported, &prices, top.get()),
    })?;
    let exit = if imported.is_incomplete() { Exit::Incomplete } else { Exit::Done };
    // The process ends here, and freeing every call by itself takes a while.
    std::mem::forget(imported);
    Ok(exit)
}

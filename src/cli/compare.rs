//! `agentfare compare`

use std::path::PathBuf;

use anyhow::Result;

use super::output::TableArgs;
use super::{Exit, terminal};
use crate::check::compare;
use crate::report;
use crate::trial::Run;

/// Say what has changed between two runs, and what it costs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agentfare compare runs/before runs/after")]
pub struct Args {
    old_run: PathBuf,
    new_run: PathBuf,
    #[command(flatten)]
    table: TableArgs,
}

pub fn run(args: Args) -> Result<Exit> {
    let prices = args.table.prices.load()?.on_one_date();
    let (old, new) = (Run::open(&args.old_run)?, Run::open(&args.new_run)?);
    terminal::print(&report::compare::render(&compare(&old, &new, &prices), &old, &new, &prices, args.table.format))?;
    Ok(Exit::Done)
}

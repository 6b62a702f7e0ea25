//! `agentfare report`

use std::path::PathBuf;

use anyhow::Result;

use super::output::TableArgs;
use super::{Exit, terminal};
use crate::report;
use crate::trial::Run;

/// Report on a stored run: which variant wins, how surely, and why
#[derive(clap::Args)]
pub struct Args {
    /// A run's folder, or the folders of all its shards
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    #[command(flatten)]
    table: TableArgs,
}

pub fn run(args: Args) -> Result<Exit> {
    let prices = args.table.prices.load()?;
    terminal::print(&report::render(&Run::open_all(&args.runs)?, &prices, args.table.format))?;
    Ok(Exit::Done)
}

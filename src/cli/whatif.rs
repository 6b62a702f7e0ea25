//! `agentfare whatif`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::logs::{self, PeriodArgs};
use super::output::{PageFormat, PriceArgs};
use super::{Exit, terminal};
use crate::report;
use crate::scenario::Override;
use crate::sim::Profile;
use crate::whatif::{Change, WhatIf};

/// Show what your own conversations would have cost another way, and what to change
#[derive(clap::Args)]
#[command(after_help = "Examples:
  agentfare whatif
  agentfare whatif ~/.claude/projects/my-project --since 2027-01-01 --format html > whatif.html
  agentfare whatif --variant solo --set agents.Explore.model=haiku --set prompt_cache_ttl=1h")]
pub struct Args {
    /// A log, a transcript, a folder of them or a stored run. Left out, Claude Code's projects folder
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Show only this variant (repeatable)
    #[arg(long = "variant", value_name = "NAME")]
    variants: Vec<String>,
    /// Add the variant `custom`, with this key changed (repeatable)
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<Override>,
    #[command(flatten)]
    days: PeriodArgs,
    /// How to print the results
    #[arg(long, value_enum, default_value = "table")]
    format: PageFormat,
    #[command(flatten)]
    prices: PriceArgs,
}

pub fn run(Args { paths, variants, overrides, days, format, prices }: Args) -> Result<Exit> {
    let (variants, prices) = (Change::select(&variants, &overrides)?, prices.load()?);
    let paths = if paths.is_empty() { vec![projects_folder()?] } else { paths };
    let (run, exit) = logs::read(paths, days)?;
    let whatif = WhatIf::of(&run.trials, &variants, &Profile::of(None)?, &prices)?;
    let findings = report::whatif::Findings { whatif: &whatif, run: &run, prices: &prices };
    terminal::print(&match format.of_tables() {
        Some(format) => findings.render(format),
        None => report::whatif::page(&findings),
    })?;
    // The process ends here, and freeing every call by itself takes a while.
    std::mem::forget(whatif);
    std::mem::forget(run);
    Ok(exit)
}

/// Where Claude Code keeps its transcripts.
fn projects_folder() -> Result<PathBuf> {
    let configured = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let home = configured.or_else(|| Some(std::env::home_dir()?.join(".claude")));
    let folder = home.context("cannot tell your home folder: name a log or a folder of logs")?.join("projects");
    ensure!(
        folder.is_dir(),
        "{} is not there: name a log or a folder of logs, or set CLAUDE_CONFIG_DIR",
        folder.display()
    );
    Ok(folder)
}

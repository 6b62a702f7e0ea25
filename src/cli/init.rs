//! `agentfare init`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::logs::{self, PeriodArgs};
use super::{Exit, terminal};
use crate::pricing::Prices;
use crate::scenario::{FILE_NAME, json_schema};
use crate::sim::Profile;

const SCHEMA_FILE: &str = "scenario.schema.json";

/// Write a small scenario to start from, or one of your conversations as a scenario
#[derive(clap::Args)]
#[command(after_help = "Examples:
  agentfare init demo && agentfare run demo
  agentfare init mine --from session.jsonl && agentfare run mine")]
pub struct Args {
    /// The scenario's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Take the work from this log, transcript or stored run: its sizes and times, and none of its text
    #[arg(long, value_name = "PATH")]
    from: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    let (path, folder) = (args.dir.join(FILE_NAME), args.dir.to_string_lossy());
    ensure!(!path.exists(), "{} exists already, and is left as it is", path.display());
    let (text, exit) = match args.from {
        Some(source) => from_conversation(source)?,
        None => (include_str!("init.toml").to_owned(), Exit::Done),
    };
    let written = std::fs::create_dir_all(&args.dir)
        .and_then(|()| std::fs::File::create_new(&path)?.write_all(text.as_bytes()))
        .and_then(|()| std::fs::write(args.dir.join(SCHEMA_FILE), json_schema()));
    written.with_context(|| format!("cannot write to {folder}"))?;
    terminal::say(format_args!("Wrote {}. Next: agentfare run {}", path.display(), shlex::try_quote(&folder)?));
    Ok(exit)
}

fn from_conversation(source: PathBuf) -> Result<(String, Exit)> {
    let (run, exit) = logs::read(vec![source], PeriodArgs::default())?;
    let prices = Prices::built_in();
    let costliest = run.trials.iter().max_by_key(|trial| (trial.cost(prices).known, trial.calls.len()));
    let trial = costliest.context("found no conversation")?;
    if run.trials.len() > 1 {
        let (all, name) = (run.trials.len(), trial.variant.escape_debug());
        terminal::say(format_args!("Found {all} conversations, and took the costliest: {name}."));
    }
    Ok((crate::whatif::scenario_file(trial, &Profile::of(None)?, prices)?, exit))
}

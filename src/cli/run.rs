//! `agentfare run`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::backend::{BackendArgs, BackendKind, say_spent};
use super::output::TableArgs;
use super::{Exit, terminal};
use crate::report;
use crate::runner::{self, Finished, Options};
use crate::scenario::{Override, Scenario};
use crate::trial::Ending;

/// Run a scenario's variants and print what each costs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  agentfare run demo
  agentfare run demo --backend mock --claude 2.1.358 --set script.item_count=12
  agentfare run demo --backend live --trials 5 --budget 2 --out demo/recording")]
pub struct Args {
    /// A scenario file, or its folder
    scenario: PathBuf,
    #[command(flatten)]
    backend: BackendArgs,
    /// Set a key as if it were written in the file (repeatable)
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<Override>,
    /// Store the run in this folder, or resume it there [default when live: under agentfare-runs/]
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    #[command(flatten)]
    table: TableArgs,
}

pub async fn run(args: Args) -> Result<Exit> {
    let scenario = Scenario::load(&args.scenario, &args.overrides)?.select(&args.backend.variants)?;
    let mut options = Options { out: args.out, ..args.backend.options(&scenario, args.table.prices.load()?)? };
    if options.out.is_none() && args.backend.backend == BackendKind::Live {
        let runs = [(PathBuf::new(), scenario.clone())];
        options.out = Some(runner::default_folder(&runs, &options, &terminal::trial_progress()).await?);
    }
    ensure!(options.out.is_some() || !options.keep_requests, "--keep-requests needs --out");
    let finished = runner::run(&scenario, &options, &terminal::trial_progress()).await?;
    terminal::print(&report::render(&finished.run, &options.prices, args.table.format))?;
    let exit = report_failures(&finished);
    say_spent(&options);
    Ok(exit)
}

/// Says what went wrong, if anything did, and returns the exit code for it.
pub fn report_failures(finished: &Finished) -> Exit {
    let mut failures = indexmap::IndexSet::new();
    let mut exit = Exit::Done;
    for trial in finished.run.latest().filter(|trial| !trial.passed()) {
        let unmet = trial.checks.iter().filter(|check| !check.passed && trial.is_complete());
        failures.extend(
            unmet.map(|check| format!("{}: expected that {}; found: {}", trial.variant, check.expected, check.found)),
        );
        if !trial.is_complete() {
            failures.insert(format!("{} {}", trial.variant, trial.explained_ending()));
        }
        exit = exit.max(if trial.is_complete() || matches!(trial.ending, Ending::Miss(_)) {
            Exit::Unmet
        } else {
            Exit::Incomplete
        });
    }
    for failure in failures.iter().chain(&finished.stopped) {
        terminal::say(format_args!("error: {failure}"));
    }
    if finished.stopped.is_some() { Exit::Incomplete } else { exit }
}

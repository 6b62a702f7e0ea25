//! `agentfare record`

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::Result;

use super::backend::{ClientArgs, LiveArgs, say_spent};
use super::{Exit, terminal};
use crate::pricing::Prices;
use crate::runner::{self, CommandOutcome, Options};
use crate::trial::Ending;

/// Run a command against the real API, and record its calls
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agentfare record --out runs/first --budget 0.50 -- python my_agent.py")]
pub struct Args {
    /// A new folder for the run
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
    #[command(flatten)]
    live: LiveArgs,
    #[command(flatten)]
    client: ClientArgs,
    /// Store the text of requests too, and not only their sizes and hashes
    #[arg(long)]
    keep_requests: bool,
    /// A TOML file of prices, for models that the built-in table lacks
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
    /// The command, with its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub async fn run(args: Args) -> Result<Exit> {
    let prices = Prices::load(args.prices.as_deref(), None)?;
    let options = args.client.options(args.live.backend(None, &prices)?, prices)?;
    let options = Options { out: Some(args.out), keep_requests: args.keep_requests, ..options };
    let outcome = runner::run_command(&args.command, &options, None, |note| terminal::say(note)).await?;
    let exit = report_failures(&outcome);
    let trial = &outcome.run.trials[0];
    for flag in &trial.flags {
        terminal::say(format_args!("note: {flag}"));
    }
    if trial.calls.is_empty() && trial.ending != Ending::OverBudget {
        terminal::say("No call was recorded. The command must take the API's address from ANTHROPIC_BASE_URL.");
    }
    say_spent(&options);
    Ok(exit)
}

/// The command's own exit code, unless it is agentfare that failed.
pub fn report_failures(outcome: &CommandOutcome) -> Exit {
    let ending = &outcome.run.trials[0].ending;
    let exit = match ending {
        Ending::Miss(_) => Exit::Unmet,
        Ending::OverBudget | Ending::Failed(_) | Ending::Interrupted => Exit::Incomplete,
        _ => return outcome.status.map_or(Exit::Incomplete, exit_of_status),
    };
    terminal::say(format_args!("error: the command {ending}"));
    exit
}

pub fn exit_of_status(status: ExitStatus) -> Exit {
    // A shell reports death by a signal in the same way.
    Exit::Own(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

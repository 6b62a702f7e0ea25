//! The commands. This is the only code that prints or decides an exit code.

mod import;
mod output;
mod report;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// What each subagent strategy costs on your task, in dollars, seconds and result messages.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Report(report::Args),
    Import(import::Args),
}

/// The exit codes, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Done = 0,
    /// An expectation failed, or a replay did not match.
    Unmet = 1,
    BadInput = 2,
    /// The budget, an interrupt, a time-out, or a failure of the client or the upstream.
    Incomplete = 3,
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let outcome: anyhow::Result<Exit> = match Cli::parse().command {
        Command::Report(args) => report::run(args),
        Command::Import(args) => import::run(args),
    };
    let exit = outcome.unwrap_or_else(|error| {
        terminal::say(format_args!("error: {error:#}"));
        Exit::BadInput
    });
    ExitCode::from(exit as u8)
}

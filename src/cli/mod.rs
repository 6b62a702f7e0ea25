//! The commands. This is the only code that prints or decides an exit code.

mod backend;
mod import;
mod output;
mod profile;
mod record;
mod replay;
mod report;
mod run;
mod serve;
mod shim;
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
    Run(run::Args),
    Report(report::Args),
    Record(record::Args),
    Replay(replay::Args),
    Serve(serve::Args),
    Import(import::Args),
    Profile(profile::Args),
    #[command(name = crate::client::shim::COMMAND, hide = true)]
    Shim(shim::Args),
}

/// The exit codes, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Done,
    /// An expectation failed, or a replay did not match.
    Unmet,
    BadInput,
    /// The budget, an interrupt, a time-out, or a failure of the client or the upstream.
    Incomplete,
    /// That of a user's command, passed on.
    Own(u8),
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let outcome: anyhow::Result<Exit> = match Cli::parse().command {
        Command::Run(args) => block_on(run::run(args)),
        Command::Profile(args) => block_on(profile::run(args)),
        Command::Record(args) => block_on(record::run(args)),
        Command::Replay(args) => block_on(replay::run(args)),
        Command::Serve(args) => block_on(serve::run(args)),
        Command::Shim(args) => block_on(shim::run(args)),
        Command::Report(args) => report::run(args),
        Command::Import(args) => import::run(args),
    };
    let exit = outcome.unwrap_or_else(|error| {
        terminal::say(format_args!("error: {error:#}"));
        if error.is::<crate::backend::Unreachable>() { Exit::Incomplete } else { Exit::BadInput }
    });
    ExitCode::from(match exit {
        Exit::Done => 0,
        Exit::Unmet => 1,
        Exit::BadInput => 2,
        Exit::Incomplete => 3,
        Exit::Own(code) => code,
    })
}

fn block_on(command: impl Future<Output = anyhow::Result<Exit>>) -> anyhow::Result<Exit> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // A read of standard input cannot be cancelled, and must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

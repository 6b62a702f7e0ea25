//! The commands. This is the only code that prints or decides an exit code.

mod backend;
mod calibrate;
mod check;
mod compare;
mod exit;
mod import;
mod init;
mod logs;
mod output;
mod profile;
mod record;
mod replay;
mod report;
mod run;
mod serve;
mod shim;
mod signals;
mod sweep;
mod terminal;
mod whatif;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use exit::Exit;

/// What each subagent strategy costs on your task, in dollars, seconds and result messages.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  agentfare whatif
  agentfare init demo
  agentfare run demo
  agentfare run demo --backend mock --claude 2.1.358
  agentfare sweep demo --set script.item_count=1..30

Exit codes: 0 done, 1 an expectation failed or a replay did not match, 2 bad usage or input, 3 incomplete."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Whatif(whatif::Args),
    Init(init::Args),
    Run(run::Args),
    Report(report::Args),
    Check(check::Args),
    Compare(compare::Args),
    Sweep(sweep::Args),
    Record(record::Args),
    Replay(replay::Args),
    Serve(serve::Args),
    Import(import::Args),
    Calibrate(calibrate::Args),
    Profile(profile::Args),
    /// Print the JSON Schema of scenario files, for editors
    Schema,
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  agentfare completions bash > ~/.local/share/bash-completion/completions/agentfare"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
    #[command(name = crate::claude::shim::COMMAND, hide = true)]
    Shim(shim::Args),
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let outcome: anyhow::Result<Exit> = match Cli::parse().command {
        Command::Run(args) => block_on(run::run(args)),
        Command::Profile(args) => block_on(profile::run(args)),
        Command::Init(args) => init::run(args),
        Command::Check(args) => block_on(check::run(args)),
        Command::Compare(args) => compare::run(args),
        Command::Sweep(args) => block_on(sweep::run(args)),
        Command::Schema => terminal::print(&crate::scenario::json_schema()).map(|()| Exit::Done),
        Command::Completions { shell } => completions(shell),
        Command::Record(args) => block_on(record::run(args)),
        Command::Replay(args) => block_on(replay::run(args)),
        Command::Serve(args) => block_on(serve::run(args)),
        Command::Shim(args) => block_on(shim::run(args)),
        Command::Report(args) => report::run(args),
        Command::Import(args) => import::run(args),
        Command::Whatif(args) => whatif::run(args),
        Command::Calibrate(args) => calibrate::run(args),
    };
    let exit = outcome.unwrap_or_else(|error| {
        let error = crate::Error::from(error);
        terminal::say(format_args!("error: {error}"));
        Exit::Own(error.kind().exit_code())
    });
    exit.into()
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    terminal::print(&String::from_utf8(script)?).map(|()| Exit::Done)
}

fn block_on(command: impl Future<Output = anyhow::Result<Exit>>) -> anyhow::Result<Exit> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // A read of standard input cannot be cancelled, and must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

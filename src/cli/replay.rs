//! `agentfare replay`

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::backend::ClientArgs;
use super::{Exit, record, terminal};
use crate::pricing::Prices;
use crate::runner::{self, Backend, Options};
use crate::trial::{Count, Run};

/// Run a command against a recording, for free and in the recorded order
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agentfare replay runs/first -- python my_agent.py")]
pub struct Args {
    /// The recording
    run: PathBuf,
    /// The variant whose trial answers, in a run that has several [default: the first]
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    /// Store the replay as a run of its own, for `compare`
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// Run the recorded tool calls in this folder even if the prompt is not the recorded one
    #[arg(long)]
    allow_changed_prompts: bool,
    #[command(flatten)]
    client: ClientArgs,
    /// The command, with its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub async fn run(args: Args) -> Result<Exit> {
    let recording = Arc::new(Run::open(&args.run)?);
    recording.ensure_replayable()?;
    let mut candidates =
        recording.trials.iter().filter(|trial| args.variant.as_ref().is_none_or(|name| trial.variant == *name));
    let recorded = candidates.clone().find(|trial| trial.is_complete()).or_else(|| candidates.next());
    let recorded = recorded.with_context(|| format!("{} has no such trial to replay", args.run.display()))?;
    let options = Options {
        out: args.out,
        allow_changed_prompts: args.allow_changed_prompts,
        ..args.client.options(Backend::Replay(recording.clone()), Prices::built_in().clone())?
    };
    let outcome = runner::run_command(&args.command, &options, Some(recorded), |note| terminal::say(note)).await?;
    let calls = &outcome.run.trials[0].calls;
    let changed = calls.iter().filter(|call| matches!(call.count, Count::Remetered { .. })).count();
    if changed > 0 {
        terminal::say(format_args!(
            "{changed} of {} requests differ from the recorded ones, and got the recorded answers all the same.",
            calls.len()
        ));
    }
    Ok(record::report_failures(&outcome))
}

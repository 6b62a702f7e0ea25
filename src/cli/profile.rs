//! `agentfare profile`

use anyhow::Result;

use super::backend::ClientArgs;
use super::{Exit, terminal};
use crate::pricing::Prices;
use crate::runner::Backend;
use crate::sim::Profile;
use crate::study::measure_profile;
use crate::trial::write_atomically;

/// Measure what a version of the CLI adds to requests, so that `sim` can model it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agentfare profile --claude 2.1.358 > profile.json")]
pub struct Args {
    #[command(flatten)]
    client: ClientArgs,
}

pub async fn run(args: Args) -> Result<Exit> {
    let options = args.client.options(Backend::Mock, Prices::built_in().clone())?;
    let measured = measure_profile(&options, &terminal::trial_progress()).await;
    if options.interrupt.is_raised() {
        terminal::say("error: the measurement was interrupted");
        return Ok(Exit::Incomplete);
    }
    let profile = measured?;
    let json = profile.to_json()?;
    terminal::print(&json)?;
    let path = Profile::path(&profile.claude)?;
    path.parent().map(std::fs::create_dir_all).transpose()?;
    write_atomically(&path, json.as_bytes())?;
    terminal::say(format_args!("Stored in {}. `--backend sim --claude {}` now works.", path.display(), profile.claude));
    Ok(Exit::Done)
}

//! `agentfare profile`

use anyhow::Result;

use super::backend::ClientArgs;
use super::{Exit, terminal};
use crate::error::Unavailable;
use crate::fs::write_atomically;
use crate::pricing::Prices;
use crate::runner::Backend;
use crate::sim::Profile;
use crate::sim::measure_profile;

/// Measure what a version of the CLI adds to requests, so that `sim` can model it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agentfare profile --claude 2.1.358 > profile.json")]
pub struct Args {
    #[command(flatten)]
    client: ClientArgs,
}

pub async fn run(args: Args) -> Result<Exit> {
    let options = args.client.options(Backend::Mock, Prices::built_in().clone())?;
    let measured = measure_profile(async |probes| {
        let finished = crate::runner::run(probes, &options, &terminal::trial_progress()).await?;
        match finished.stopped {
            Some(why) => Err(anyhow::anyhow!(why).context(Unavailable("the CLI cannot be measured"))),
            None => Ok(finished.run),
        }
    })
    .await;
    if options.interrupt.is_raised() {
        terminal::say("error: the measurement was interrupted");
        return Ok(Exit::Incomplete);
    }
    let profile = measured?;
    let json = profile.to_json()?;
    terminal::print(&json)?;
    let path = Profile::path(&profile.claude)?;
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder)?;
    }
    write_atomically(&path, json.as_bytes())?;
    terminal::say(format_args!("Stored in {}. `--backend sim --claude {}` now works.", path.display(), profile.claude));
    Ok(Exit::Done)
}

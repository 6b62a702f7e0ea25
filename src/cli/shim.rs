//! The hidden command behind `AGENTFARE_CLAUDE`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, record};
use crate::claude::shim;

#[derive(clap::Args)]
pub struct Args {
    folder: PathBuf,
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

pub async fn run(args: Args) -> Result<Exit> {
    shim::run(&args.folder, args.arguments).await.map(record::exit_of_status)
}

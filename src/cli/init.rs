//! `agentfare init`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Exit, terminal};
use crate::scenario::{FILE_NAME, json_schema};

const SCHEMA_FILE: &str = "scenario.schema.json";

/// Write a small scenario to start from
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agentfare init demo && agentfare run demo")]
pub struct Args {
    /// The scenario's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn run(args: Args) -> Result<Exit> {
    let (path, folder) = (args.dir.join(FILE_NAME), args.dir.to_string_lossy());
    ensure!(!path.exists(), "{} exists already, and is left as it is", path.display());
    let written = std::fs::create_dir_all(&args.dir)
        .and_then(|()| std::fs::File::create_new(&path)?.write_all(include_bytes!("init.toml")))
        .and_then(|()| std::fs::write(args.dir.join(SCHEMA_FILE), json_schema()));
    written.with_context(|| format!("cannot write to {folder}"))?;
    terminal::say(format_args!("Wrote {}. Next: agentfare run {}", path.display(), shlex::try_quote(&folder)?));
    Ok(Exit::Done)
}

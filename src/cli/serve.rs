//! `agentfare serve`

use std::path::PathBuf;

use anyhow::Result;
use axum::Router;

use super::{Exit, terminal};
use crate::api::{Placeholders, Reader};
use crate::backend::RecordedResponses;
use crate::gateway::{Gateway, GatewayConfig};
use crate::trial::Run;

/// Answer from a recording on a port, for any key, until interrupted
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agentfare serve runs/first --port 8080 --repeat")]
pub struct Args {
    /// The recording
    run: PathBuf,
    /// The port on 127.0.0.1. The address is printed once it is ready [default: any free one]
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Answer a recorded call any number of times
    #[arg(long)]
    repeat: bool,
    /// Give recorded tool calls even to a request whose prompts are not the recorded ones
    #[arg(long)]
    allow_changed_prompts: bool,
}

pub async fn run(args: Args) -> Result<Exit> {
    let recording = Run::open(&args.run)?;
    recording.ensure_replayable()?;
    let locals = Placeholders::new(&std::env::current_dir()?, std::env::home_dir().as_deref(), None);
    let lookup = RecordedResponses::new(&recording, locals.clone(), args.repeat, args.allow_changed_prompts);
    drop(recording);
    terminal::say(format_args!("Serving {} recorded calls. Set ANTHROPIC_BASE_URL to:", lookup.calls()));
    let take = Box::new(move |input| {
        if let Some(miss) = lookup.answer(input) {
            terminal::say(format_args!("miss: {miss}"));
        }
    });
    let interrupt = super::signals::interrupt()?;
    let gateway = Gateway::start(
        args.port,
        GatewayConfig { admits: None, reader: Reader::new(locals, Vec::new()), take },
        Router::new(),
    )
    .await?;
    terminal::print(&format!("{}\n", gateway.url))?;
    interrupt.raised().await;
    Ok(Exit::Done)
}

//! `AGENTFARE_CLAUDE`: a stand-in for the CLI, which a user's program gives to its SDK.
//!
//! It runs the real CLI with the variant applied, and copies the CLI's lines to the harness over a socket.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Stdout};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use super::adapter::{Adapter, apply, setting_sources, value_of};
use super::drive::{feed, report};
use super::event::{ClientEvent, ClientEvents};
use super::pause::PauseFilter;
use super::process::ProcessGroup;
pub use super::shim_plan::ShimPlan;
use super::stream_json::Line;
use super::{settings_files, stream_json};

/// The variable that names the shim.
pub const VARIABLE: &str = "AGENTFARE_CLAUDE";
/// The hidden command that the shim's script runs.
pub const COMMAND: &str = "shim";
const PLAN: &str = "shim.json";
const SOCKET: &str = "lines";
const OVER: &str = "the shim's trial is over";

/// Writes the shim into `folder` and returns its path. Its lines go to `events` for as long as `tasks` lives.
pub fn install(
    plan: &ShimPlan,
    agentfare: &Path,
    folder: &Path,
    events: &ClientEvents,
    tasks: &mut JoinSet<()>,
) -> Result<PathBuf> {
    std::fs::write(folder.join(PLAN), serde_json::to_vec(plan)?)?;
    let words = [agentfare.to_str(), Some(COMMAND), folder.to_str()].map(|word| word.context("a path is not UTF-8"));
    let script =
        format!("#!/bin/sh\nexec {} -- \"$@\"\n", shlex::try_join(words.into_iter().collect::<Result<Vec<_>>>()?)?);
    let path = folder.join("claude");
    std::fs::write(&path, script)
        .and_then(|()| std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o700)))?;
    let (listener, events) =
        (UnixListener::bind(folder.join(SOCKET)).context("cannot open the shim's socket")?, events.clone());
    tasks.spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            tokio::spawn(listen(connection, events.clone()));
        }
    });
    Ok(path)
}

/// Passes a shim's lines on. Each is acknowledged with `null`, so that none is still on its way when the program acts
/// on it. Anything else that goes back is for the CLI.
async fn listen(connection: UnixStream, events: ClientEvents) {
    let (from_shim, to_shim) = connection.into_split();
    let (mut lines, to_shim) = (BufReader::new(from_shim).split(b'\n'), feed(to_shim));
    events(ClientEvent::Observed);
    while to_shim.send(Value::Null).is_ok()
        && let Ok(Some(text)) = lines.next_segment().await
    {
        if let Some(line) = Line::parse(&text) {
            report(line, &events, &to_shim);
        }
    }
}

/// Runs as the shim that was installed in `folder`, with the arguments that the program meant for the CLI.
pub async fn run(folder: &Path, arguments: Vec<OsString>) -> Result<ExitStatus> {
    let plan: ShimPlan = serde_json::from_slice(&std::fs::read(folder.join(PLAN)).context(OVER)?)?;
    let claude =
        plan.claude.as_ref().context("the shim has no CLI to run: give agentfare --claude, or put `claude` on PATH")?;
    let mut command = Command::new(claude);
    command.envs(&plan.launch.environment);
    let unrunnable = || format!("cannot run {}", claude.display());
    if arguments.iter().any(|argument| argument == "-v" || argument == "--version") {
        return Err(command.args(arguments).as_std_mut().exec()).with_context(unrunnable);
    }
    let mut arguments: Vec<_> = arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect();
    let streams = ["--input-format", "--output-format"]
        .map(|flag| value_of(&arguments, flag).is_some_and(|(_, format)| format == "stream-json"));
    let flag_settings = apply(&plan.launch, &mut arguments)?;
    // Only now is it known in which folder the CLI runs, and which settings it loads.
    for (name, before) in &plan.replaced {
        match before {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let (user, sources) = (settings_files::user_folder(), setting_sources(&arguments));
    command.envs(settings_files::model_variables(user.as_deref(), &std::env::current_dir()?, &sources));
    command.envs(settings_files::model_variables_in(&flag_settings)).envs(&plan.launch.cli_environment);
    command.args(arguments);
    if streams != [true, true] {
        return Err(command.as_std_mut().exec()).with_context(unrunnable);
    }
    let harness = UnixStream::connect(folder.join(SOCKET)).await.context(OVER)?;
    // An SDK stops the CLI by killing what it started, which is this process.
    let (_watched, cli) = ProcessGroup::watch(command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true))
        .with_context(unrunnable)?;
    relay(&plan, cli, harness).await
}

/// Stands between the program and the CLI. The CLI's input stays open until it is idle, whenever the program
/// closes its own, since result messages are otherwise held back.
async fn relay(plan: &ShimPlan, mut cli: Child, mut harness: UnixStream) -> Result<ExitStatus> {
    let (stdin, stdout) = cli.stdin.take().zip(cli.stdout.take()).context("the CLI has no pipes")?;
    let (from_harness, mut to_harness) = harness.split();
    let mut from_harness = BufReader::new(from_harness).lines();
    let (mut from_program, mut from_cli) =
        (BufReader::new(tokio::io::stdin()).split(b'\n'), BufReader::new(stdout).split(b'\n'));
    let (mut to_cli, mut to_program) = (Some(feed(stdin)), tokio::io::stdout());
    let (mut adapter, mut pause_filter) = (Adapter::new(plan), PauseFilter::default());
    let (mut program_is_done, mut busy) = (false, false);
    // The line to pass to the program once the harness has acknowledged it. The first acknowledgement is for the
    // connection.
    let mut unacknowledged = Some(Vec::new());
    loop {
        let send = |line: Value| {
            if let Some(cli) = &to_cli {
                let _ = cli.send(line);
            }
        };
        tokio::select! {
            text = from_program.next_segment(), if !program_is_done => match text? {
                Some(text) => {
                    let lines = serde_json::from_slice(&text).map(|line| adapter.rewrite_input(line)).unwrap_or_default();
                    busy |= lines.iter().any(|line| line["type"] == "user");
                    for line in lines {
                        send(line);
                    }
                }
                None => program_is_done = true,
            },
            text = from_harness.next_line() => match serde_json::from_str(&text?.context(OVER)?)? {
                Value::Null => write(&mut to_program, &unacknowledged.take().unwrap_or_default()).await?,
                line => send(line),
            },
            text = from_cli.next_segment(), if unacknowledged.is_none() => {
                let Some(mut text) = text? else { return Ok(cli.wait().await?) };
                text.push(b'\n');
                let value: Value = serde_json::from_slice(&text).unwrap_or_default();
                let (line, is_from_pause) = (Line::of(&value), pause_filter.matches(&value));
                busy &= line != Some(Line::Idle);
                match &line {
                    _ if is_from_pause => {}
                    // The program's own hooks never see the pause prompt.
                    Some(Line::Asked { request }) if stream_json::is_pause_hook(&value) => {
                        send(stream_json::hook_reply(request));
                    }
                    Some(Line::Asked { request }) if program_is_done => send(stream_json::refusal(request)),
                    Some(line) => {
                        to_harness.write_all(&text).await.context(OVER)?;
                        let is_own = matches!(line, Line::Hook { .. } | Line::Prompted { .. }) || adapter.hides(&value);
                        unacknowledged = Some(if is_own { Vec::new() } else { text });
                    }
                    None if adapter.hides(&value) => {}
                    None => write(&mut to_program, &text).await?,
                }
            }
        }
        if program_is_done && !busy {
            to_cli = None;
        }
    }
}

async fn write(stdout: &mut Stdout, text: &[u8]) -> io::Result<()> {
    stdout.write_all(text).await?;
    stdout.flush().await
}

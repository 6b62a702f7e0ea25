//! One trial on a real client: its sandbox and its process.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::process::Command;

use super::blocking::unblock;
use super::trial_gateway::TrialGateway;
use super::{Backend, Options};
use crate::api::Placeholders;
use crate::claude::settings_files::{ALL_SOURCES, model_variables};
use crate::claude::{ClaudeCli, Launch, ProcessGroup, Sandbox, drive, ensure_supported, shim};
use crate::gateway::Recorder;
use crate::scenario::Variant;
use crate::trial::{COMMAND_FAILED, Ending, Run, Store, Trial};

const OFFLINE_TIMEOUT_S: u32 = 600;
const LIVE_TIMEOUT_S: u32 = 3600;
/// How long a CLI that is done gets to write its transcripts and exit.
const EXIT_WAIT: Duration = Duration::from_secs(5);
const STDERR: &str = "stderr.txt";
const STDERR_LINES: usize = 8;

/// The recorded trial that trial `number` of `variant` replays. Numbers beyond the recording wrap around.
pub(super) fn recorded<'a>(recording: &'a Run, variant: &'a str, number: u32) -> Option<&'a Trial> {
    recording.complete_trials_of(variant).cycle().nth(number as usize - 1)
}

/// Runs trial `number` of `variant` in a copy of `workspace`. Also returns the version that the CLI gave for itself.
pub(super) async fn run(
    options: &Options,
    claude: Option<&ClaudeCli>,
    variant: &Variant,
    workspace: Option<PathBuf>,
    number: u32,
    store: Option<(&Arc<Store>, u64)>,
) -> Result<(Trial, Option<String>)> {
    let trial = Trial { variant: variant.name.clone(), number, ..Trial::default() };
    let settings = variant.settings.clone();
    let sandbox = tokio::select! {
        filled = unblock(move || Sandbox::with_files(workspace.as_deref(), &settings)) => filled?,
        () = options.interrupt.raised() => return Ok((trial, None)),
    };
    let ended = run_in(&sandbox, options, claude, variant, trial, store).await;
    let logs = log_folder(options, variant, number);
    unblock(move || logs.map_or(Ok(()), |folder| sandbox.keep_transcripts(&folder))).await?;
    ended
}

fn log_folder(options: &Options, variant: &Variant, number: u32) -> Option<PathBuf> {
    options.keep_logs.as_ref().map(|folder| folder.join(format!("{}-{number}", variant.name.replace('/', "-"))))
}

async fn run_in(
    sandbox: &Sandbox,
    options: &Options,
    claude: Option<&ClaudeCli>,
    variant: &Variant,
    mut trial: Trial,
    store: Option<(&Arc<Store>, u64)>,
) -> Result<(Trial, Option<String>)> {
    let (settings, number) = (&variant.settings, trial.number);
    let is_live = matches!(options.backend, Backend::Live(..));
    let gaps = settings.turns().iter().map(|turn| turn.idle_ms / 1000).sum::<u64>();
    let usual = if is_live { LIVE_TIMEOUT_S } else { OFFLINE_TIMEOUT_S };
    let limit =
        Duration::from_secs(u64::from(settings.timeout_s.map_or(usual, Into::into)) + if is_live { gaps } else { 0 });
    tokio::select! {
        done = tokio::time::timeout(limit, sandbox.set_up(variant)) => done.context("`setup` timed out")??,
        () = options.interrupt.raised() => return Ok((trial, None)),
    }
    let recorded = if let Backend::Replay(recording) = &options.backend {
        recorded(recording, &variant.name, number)
    } else {
        None
    };
    let mut gateway = TrialGateway::new(options, settings, recorded, sandbox.locals(variant)).await?;
    let launch = Launch::of(variant, &gateway.connection(&settings.variables()), &sandbox.temporary)?;
    let logs = log_folder(options, variant, number);
    let create = |folder: PathBuf| fs::create_dir_all(&folder).and_then(|()| File::create(folder.join("stream.jsonl")));
    let log = match logs.clone() {
        Some(folder) => Some(unblock(move || create(folder)).await.context("cannot write to --keep-logs")?),
        None => None,
    };

    let sources = settings.setting_sources.as_deref().unwrap_or(&ALL_SOURCES);
    let mut from_settings = model_variables(Some(&sandbox.home.join(".claude")), &sandbox.workspace, sources);
    from_settings.retain(|name, _| !launch.cli_environment.contains_key(name));
    let mut command = match &settings.command {
        Some(program) => {
            let mut command = sandbox.command(variant, &program.arguments());
            command.envs(&launch.environment);
            let replaced = gateway.prepare_program(&mut command, from_settings, recorded);
            let (prompt_suffix, task_turn) = (settings.prompt_suffix.clone(), settings.task_turn());
            let plan = shim::ShimPlan {
                claude: claude.map(|claude| claude.path.clone()),
                launch: launch.clone(),
                prompt_suffix,
                replaced,
                task_turn,
            };
            let shim = shim::install(
                &plan,
                &options.binary,
                &sandbox.temporary,
                &gateway.inputs.of_client(),
                &mut gateway.tasks,
            )?;
            command.env(shim::VARIABLE, shim).stdout(Stdio::null());
            command
        }
        None => {
            trial.results = Some(Vec::new());
            let mut command = cli_command(sandbox, variant, &claude.context("there is no CLI")?.path, &launch)?;
            command.envs(&launch.environment).envs(from_settings).envs(&launch.cli_environment);
            command
        }
    };
    command.stderr(File::create(sandbox.temporary.join(STDERR))?);
    gateway.withhold_credential(&mut command);
    let mut session = gateway.session(settings, recorded, trial, store)?;
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let (group, mut child) = ProcessGroup::spawn(&mut command).with_context(|| format!("cannot run {program}"))?;

    let inputs = gateway.inputs.of_client();
    let client = async {
        let failure = match child.stdin.take().zip(child.stdout.take()) {
            Some(pipes) => {
                let driven = drive(pipes, launch.initialize.into(), &settings.turns(), is_live, &inputs, log).await;
                format!("the CLI {}", driven.err()?)
            }
            None => child.wait().await.ok().filter(|status| !status.success()).map(|_| COMMAND_FAILED.to_owned())?,
        };
        let status = tokio::time::timeout(Duration::from_secs(1), child.wait()).await.ok().and_then(Result::ok);
        Some(Ending::Failed(failure + &status.map(|status| format!(" ({status})")).unwrap_or_default()))
    };
    gateway.run_session(&mut session, Some(limit), client).await;
    if session.recorder.trial.is_complete() && (logs.is_some() || !settings.hooks.is_empty()) {
        let _ = tokio::time::timeout(EXIT_WAIT, child.wait()).await;
    }
    group.stop(&mut child).await;

    let Recorder { mut trial, client_version, placeholders: locals, .. } = session.recorder;
    // A program's own CLI gives its version only once it runs.
    if let Some(Err(too_old)) = client_version.as_deref().map(ensure_supported) {
        trial.ending = Ending::Failed(too_old.to_string());
    }
    if let Ending::Failed(why) = &mut trial.ending {
        *why = locals.conceal(why);
        trial.stderr = end_of_stderr(sandbox, &locals);
    }
    if trial.results.is_none() {
        trial.flags.push(format!("the command did not run the CLI through ${}, so its result messages are unknown and only the variant's variables apply", shim::VARIABLE));
    }
    Ok((trial, client_version))
}

fn cli_command(sandbox: &Sandbox, variant: &Variant, claude: &Path, launch: &Launch) -> Result<Command> {
    let settings = sandbox.temporary.join("settings.json");
    fs::write(&settings, launch.settings.to_string())?;
    let mut command = sandbox.command(variant, &[claude]);
    command
        .args(["-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose"])
        .arg("--settings")
        .arg(settings);
    // Without a mode, some CLI versions start in `auto`, whose classifier makes calls of its own.
    command
        .args(variant.settings.permission_mode.is_none().then_some("--permission-mode=dontAsk"))
        .args(&launch.arguments);
    command.env("CLAUDE_CODE_ENTRYPOINT", "sdk-py").stdin(Stdio::piped()).stdout(Stdio::piped());
    Ok(command)
}

/// The last lines that the client wrote to stderr.
fn end_of_stderr(sandbox: &Sandbox, locals: &Placeholders) -> String {
    let stderr = fs::read(sandbox.temporary.join(STDERR)).unwrap_or_default();
    let stderr = locals.conceal(&String::from_utf8_lossy(&stderr));
    let lines: Vec<_> = stderr.trim().lines().map(|line| &line[..line.floor_char_boundary(400)]).collect();
    lines[lines.len().saturating_sub(STDERR_LINES)..].join("\n")
}

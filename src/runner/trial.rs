//! One trial on a real client: its sandbox, its gateway, its session and its process.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use serde::Deserialize;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Backend, Options};
use crate::backend::{self, Credential, CredentialKind, Input, Inputs, Live, Mock, Recorder, Replay, Session};
use crate::client::{Claude, Group, Launch, Sandbox, drive, fixture_routes, shim};
use crate::gateway::{Desk, Gateway, stand_in};
use crate::scenario::{Auth, Settings, Variant};
use crate::trial::{Ending, Run, Store, Trial};
use crate::wire::{Locals, Reader};

const OFFLINE_TIMEOUT_S: u32 = 600;
const LIVE_TIMEOUT_S: u32 = 3600;
/// How long a CLI that is done gets to write its transcripts and exit.
const EXIT_WAIT: Duration = Duration::from_secs(5);
const STDERR: &str = "stderr.txt";
const STDERR_LINES: usize = 8;

/// What a trial's client talks to, and what records it.
pub(super) struct Stage<'a> {
    options: &'a Options,
    pub gateway: Gateway,
    pub stand_in: Credential,
    pub inputs: Inputs,
    received: mpsc::UnboundedReceiver<Input>,
    locals: Locals,
    pub tasks: JoinSet<()>,
}

/// The recorded trial that trial `number` of `variant` replays. More trials than were recorded go round again.
pub(super) fn recorded<'a>(recording: &'a Run, variant: &'a str, number: u32) -> Option<&'a Trial> {
    recording.trials_of(variant).filter(|trial| trial.is_complete()).cycle().nth(number as usize - 1)
}

impl<'a> Stage<'a> {
    pub async fn new(
        options: &'a Options,
        settings: &Settings,
        recorded: Option<&Trial>,
        mut locals: Locals,
    ) -> Result<Self> {
        let recorded_auth = || Auth::deserialize(&recorded?.settings["auth"]).ok();
        let stand_in = stand_in(match &options.backend {
            Backend::Live(upstream, _) => {
                locals.add_secret(upstream.credential.secret());
                upstream.credential.kind
            }
            _ => CredentialKind::of(settings.auth.or_else(recorded_auth)),
        });
        locals.add_secret(stand_in.secret());
        let (inputs, received) = mpsc::unbounded_channel();
        let routes: Router = fixture_routes(settings, &inputs);
        let to_session = inputs.clone();
        let reader = Reader::new(locals.clone(), settings.watched());
        let desk =
            Desk { admits: Some(stand_in.clone()), reader, take: Box::new(move |input| drop(to_session.send(input))) };
        let gateway = Gateway::start(0, desk, routes).await?;
        Ok(Self { options, gateway, stand_in, inputs, received, locals, tasks: JoinSet::new() })
    }

    /// Takes from a client's environment every variable that holds the real credential, under whatever name.
    pub fn withhold_credential(&self, client: &mut Command) {
        let Backend::Live(upstream, _) = &self.options.backend else { return };
        let holds_it = |value: &OsStr| upstream.credential.is_in(value.as_encoded_bytes());
        let variables = client.as_std().get_envs().filter(|(_, value)| value.is_some_and(holds_it));
        for name in variables.map(|(name, _)| name.to_owned()).collect::<Vec<_>>() {
            client.env_remove(name);
        }
    }

    /// The session for `trial`, journalled in `store` under its slot.
    pub fn session(
        &self,
        settings: &'a Settings,
        recorded: Option<&'a Trial>,
        mut trial: Trial,
        store: Option<(&Arc<Store>, u64)>,
    ) -> Result<Session<'a>> {
        trial.settings = Settings { auth: Some(self.stand_in.kind.auth()), ..settings.clone() }.for_record();
        let backend: Box<dyn backend::Backend> = match (&self.options.backend, recorded) {
            (Backend::Live(upstream, budget), _) => {
                trial.started = Some(jiff::Timestamp::now());
                Box::new(Live::new(upstream.clone(), budget.clone(), self.inputs.clone()))
            }
            (_, Some(recorded)) => Box::new(Replay::new(recorded)),
            _ => Box::new(Mock::new(
                settings,
                settings.script.as_ref().context("the scenario has no [script]")?,
                &self.options.prices,
            )),
        };
        let journal = store.map(|(store, slot)| store.journal(slot, &trial)).transpose()?;
        let texts = store.filter(|_| self.options.keep_requests).map(|(store, _)| store.clone());
        Ok(Session::new(Recorder::new(trial, self.locals.clone(), journal, texts), backend))
    }

    /// Runs `session` until it ends. `client` runs beside it, and gives the ending if the client's is not a good one.
    pub async fn perform(
        &mut self,
        session: &mut Session<'_>,
        limit: Option<Duration>,
        client: impl Future<Output = Option<Ending>>,
    ) {
        let watch = async {
            let ending = tokio::select! {
                biased;
                () = self.options.interrupt.raised() => Some(Ending::Interrupted),
                ending = client => ending,
            };
            let _ = self.inputs.send(Input::Over(ending));
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = session.run(&mut self.received, limit) => {}
            () = watch => {}
        }
    }
}

/// Runs trial `number` of `variant`. Also returns the version that the CLI gave for itself.
pub(super) async fn run(
    options: &Options,
    claude: Option<&Claude>,
    variant: &Variant,
    number: u32,
    store: Option<(&Arc<Store>, u64)>,
) -> Result<(Trial, Option<String>)> {
    let settings = &variant.settings;
    let mut trial = Trial { variant: variant.name.clone(), number, ..Trial::default() };
    let is_live = matches!(options.backend, Backend::Live(..));
    let gaps = settings.turns().iter().map(|turn| turn.idle_ms / 1000).sum::<u64>();
    let usual = if is_live { LIVE_TIMEOUT_S } else { OFFLINE_TIMEOUT_S };
    let limit =
        Duration::from_secs(u64::from(settings.timeout_s.map_or(usual, Into::into)) + if is_live { gaps } else { 0 });
    let sandbox = tokio::select! {
        prepared = tokio::time::timeout(limit, Sandbox::prepare(variant)) => prepared.context("`setup` timed out")??,
        () = options.interrupt.raised() => return Ok((trial, None)),
    };
    let recorded = if let Backend::Replay(recording) = &options.backend {
        recorded(recording, &variant.name, number)
    } else {
        None
    };
    let mut stage = Stage::new(options, settings, recorded, sandbox.locals()).await?;
    let launch = Launch::of(variant, &stage.gateway.url, &stage.stand_in, &sandbox.temporary)?;
    let logs =
        options.keep_logs.as_ref().map(|folder| folder.join(format!("{}-{number}", variant.name.replace('/', "-"))));
    let log =
        logs.as_ref().map(|folder| fs::create_dir_all(folder).and_then(|()| File::create(folder.join("stream.jsonl"))));
    let log = log.transpose().context("cannot write to --keep-logs")?;

    let mut command = match &settings.command {
        Some(program) => {
            let (prompt_suffix, task_turn) = (settings.prompt_suffix.clone(), settings.task_turn());
            let plan = shim::Plan {
                claude: claude.map(|claude| claude.path.clone()),
                launch: launch.clone(),
                prompt_suffix,
                task_turn,
            };
            let shim = shim::install(&plan, &options.binary, &sandbox.temporary, &stage.inputs, &mut stage.tasks)?;
            let mut command = sandbox.command(variant, &program.arguments());
            command.env(shim::VARIABLE, shim).stdout(Stdio::null());
            command
        }
        None => {
            trial.results = Some(Vec::new());
            cli_command(&sandbox, variant, &claude.context("there is no CLI")?.path, &launch)?
        }
    };
    command.envs(&launch.environment).stderr(File::create(sandbox.temporary.join(STDERR))?);
    stage.withhold_credential(&mut command);
    let mut session = stage.session(settings, recorded, trial, store)?;
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let (group, mut child) = Group::spawn(&mut command).with_context(|| format!("cannot run {program}"))?;

    let inputs = stage.inputs.clone();
    let client = async {
        let trouble = match child.stdin.take().zip(child.stdout.take()) {
            Some(pipes) => {
                let driven = drive(pipes, launch.initialize.into(), &settings.turns(), is_live, &inputs, log).await;
                format!("the CLI {}", driven.err()?)
            }
            None => {
                child.wait().await.ok().filter(|status| !status.success()).map(|_| "the command failed".to_owned())?
            }
        };
        Some(Ending::Failed(last_words(trouble, &mut child, &sandbox).await))
    };
    stage.perform(&mut session, Some(limit), client).await;
    if session.recorder.trial.is_complete() && (logs.is_some() || !settings.hooks.is_empty()) {
        let _ = tokio::time::timeout(EXIT_WAIT, child.wait()).await;
    }
    group.stop(&mut child).await;
    logs.iter().try_for_each(|folder| sandbox.keep_transcripts(folder))?;

    let Recorder { mut trial, client_version, locals, .. } = session.recorder;
    if let Ending::Failed(why) = &mut trial.ending {
        *why = locals.conceal(why);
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
    // Left to itself, one version starts in `auto`, whose classifier makes calls of its own.
    command
        .args(variant.settings.permission_mode.is_none().then_some("--permission-mode=dontAsk"))
        .args(&launch.arguments);
    command.env("CLAUDE_CODE_ENTRYPOINT", "sdk-py").stdin(Stdio::piped()).stdout(Stdio::piped());
    Ok(command)
}

/// Adds to `trouble` how the client exited, if it has, and the end of what it wrote to stderr.
async fn last_words(trouble: String, child: &mut Child, sandbox: &Sandbox) -> String {
    let status = tokio::time::timeout(Duration::from_secs(1), child.wait()).await.ok().and_then(Result::ok);
    let stderr = fs::read(sandbox.temporary.join(STDERR)).unwrap_or_default();
    let stderr = String::from_utf8_lossy(&stderr);
    let lines: Vec<_> = stderr.trim().lines().map(|line| &line[..line.floor_char_boundary(400)]).collect();
    let tail = lines[lines.len().saturating_sub(STDERR_LINES)..].join("\n");
    let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
    if tail.is_empty() { format!("{trouble}{status}") } else { format!("{trouble}{status}: {tail}") }
}

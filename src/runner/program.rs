//! `record` and `replay`: a user's command, run where it is and as it is, with the gateway in place of the API.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::process::Command;

use super::Options;
use super::trial_gateway::TrialGateway;
use crate::api::Placeholders;
use crate::claude::settings_files::{ALL_SOURCES, model_variables, user_folder};
use crate::claude::{ClaudeCli, Launch, ProcessGroup, Sandbox, shim};
use crate::scenario::{Settings, Variant, is_reserved_variable};
use crate::trial::{Ending, Provenance, Run, Store, Trial};

/// The name of the one row of a command's run.
const VARIANT: &str = "command";
/// How long a command gets to report an error of the gateway before it is stopped.
const EXIT_WAIT: Duration = Duration::from_secs(2);

pub struct CommandOutcome {
    pub run: Run,
    /// `None` if the command had to be stopped.
    pub status: Option<ExitStatus>,
}

/// Runs `arguments` against a live backend, or against the trial `recorded` of a replay.
pub async fn run_command(
    arguments: &[OsString],
    options: &Options,
    recorded: Option<&Trial>,
    announce: impl Fn(&str),
) -> Result<CommandOutcome> {
    let (program, arguments) = arguments.split_first().context("there is no command")?;
    let program = which::which(program).ok().with_context(|| format!("there is no program `{}`", program.display()))?;
    let claude = ClaudeCli::if_there(&options.cli_choice(), announce)?;
    let mut provenance = Provenance { variants: vec![VARIANT.to_owned()], trials: 1, ..options.backend.provenance() };
    let store = options.out.as_ref().map(|folder| Store::create(folder, &provenance).map(Arc::new)).transpose()?;
    let place = store.as_ref().map(|store| (store, store.next_slot()));

    let (scratch, folder) = (Sandbox::empty()?, std::env::current_dir()?);
    let variant = Variant::new(VARIANT, &folder, Settings::default());
    let locals = Placeholders::new(&folder, std::env::home_dir().as_deref(), None);
    let mut gateway = TrialGateway::new(options, &variant.settings, recorded, locals).await?;
    gateway.is_user_command = true;
    let variables =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let connection = gateway.connection(&variables.collect());
    let launch = Launch::of(&variant, &connection, &scratch.temporary)?;
    let mut command = Command::new(&program);
    command
        .args(arguments)
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| !is_reserved_variable(&name.to_string_lossy())));
    gateway.withhold_credential(&mut command);
    command.envs(&connection.environment);
    let from_settings = model_variables(user_folder().as_deref(), &folder, &ALL_SOURCES);
    let replaced = gateway.prepare_program(&mut command, from_settings, recorded);
    let plan =
        shim::ShimPlan { claude: claude.map(|claude| claude.path), launch, replaced, ..shim::ShimPlan::default() };
    command.env(
        shim::VARIABLE,
        shim::install(&plan, &options.binary, &scratch.temporary, &gateway.inputs.of_client(), &mut gateway.tasks)?,
    );

    let trial = Trial { variant: VARIANT.to_owned(), number: 1, ..Trial::default() };
    let mut session = gateway.session(&variant.settings, recorded, trial, place)?;
    // Only the terminal's own process group may read from it.
    let spawned = if std::io::stdin().is_terminal() {
        ProcessGroup::watch(&mut command)
    } else {
        ProcessGroup::spawn(&mut command)
    };
    let (group, mut child) = spawned.with_context(|| format!("cannot run {}", program.display()))?;
    gateway
        .run_session(&mut session, None, async {
            child.wait().await.err().map(|error| Ending::Failed(error.to_string()))
        })
        .await;
    drop(gateway);
    let status = tokio::time::timeout(EXIT_WAIT, child.wait()).await.ok().and_then(Result::ok);
    group.stop(&mut child).await;

    let mut trial = session.recorder.trial;
    if let Some(status) = status
        && !status.success()
    {
        trial.flags.push(format!("the command ended with {status}"));
    }
    provenance.client = session.recorder.client_version;
    if let Some((store, slot)) = place {
        // The money is spent and the journal has it, so a failed write is a failed trial and not a usage error.
        if let Err(error) = store.save(slot, &trial).and_then(|()| store.write_header(&provenance)) {
            trial.ending = Ending::Failed(format!("{error:#}"));
        }
    }
    Ok(CommandOutcome { run: Run { provenance, trials: vec![trial] }, status })
}

//! The options that choose a backend and a client, shared by the commands that run trials.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rust_decimal::Decimal;

use super::terminal;
use crate::backend::{ANTHROPIC, Budget, DEFAULT_BUDGET, Upstream};
use crate::claude::{CliChoice, Credential, FIRST_PARTY};
use crate::pricing::{Prices, dollars};
use crate::runner::{Backend, Options};
use crate::scenario::{Auth, CUSTOM_HEADERS, Scenario};
use crate::sim::Profile;
use crate::trial::{Run, Shard};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum BackendKind {
    /// The script behind a model of the CLI: needs nothing, and every figure is modelled
    #[default]
    Sim,
    /// The script behind the real CLI: real behaviour and requests, modelled tokens and time
    Mock,
    /// A recorded run behind the real CLI
    Replay,
    /// The Anthropic API or a relay: measured, recorded and paid for
    Live,
}

#[derive(clap::Args, Clone, Debug)]
pub struct ClientArgs {
    /// The Claude Code CLI: a path, or a version to fetch through npm [default: a recording's version, or `claude` on PATH]
    #[arg(long, value_name = "PATH|VERSION")]
    pub claude: Option<CliChoice>,
}

#[derive(clap::Args, Clone, Debug)]
pub struct LiveArgs {
    /// The API or a relay, with its path prefix [default: $ANTHROPIC_BASE_URL, or the Anthropic API]
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// The most dollars to spend. It can be passed by 10% or by one call [default: 1]
    #[arg(long, value_name = "USD", value_parser = amount)]
    budget: Option<Decimal>,
}

#[derive(clap::Args, Clone, Debug)]
pub struct BackendArgs {
    /// What answers as the model
    #[arg(long, value_enum, default_value_t)]
    pub backend: BackendKind,
    #[command(flatten)]
    client: ClientArgs,
    /// Run only this variant (repeatable)
    #[arg(long = "variant", value_name = "NAME")]
    pub variants: Vec<String>,
    /// Trials of each variant [default: 1, or as many as a recording has]
    #[arg(long, value_name = "N")]
    trials: Option<NonZeroU32>,
    /// Trials at once [default: 1 when live, otherwise by the number of cores]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Do one of N parts of the work: trials for `report` to merge, or the points of a sweep
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// The run to replay [default: the scenario's recording/]
    #[arg(long, value_name = "RUN")]
    from: Option<PathBuf>,
    /// Store the text of requests too, and not only their sizes and hashes
    #[arg(long)]
    keep_requests: bool,
    /// Copy the CLI's own stream-json and transcripts to this folder
    #[arg(long, value_name = "DIR")]
    keep_logs: Option<PathBuf>,
    #[command(flatten)]
    live: LiveArgs,
}

fn amount(text: &str) -> Result<Decimal, &'static str> {
    text.trim_start_matches('$')
        .parse()
        .ok()
        .filter(|usd| *usd > Decimal::ZERO)
        .ok_or("give an amount of dollars above 0, such as 0.50")
}

impl ClientArgs {
    /// Options with this client, which Ctrl-C interrupts.
    pub fn options(&self, backend: Backend, prices: Prices) -> Result<Options> {
        Ok(Options {
            claude: self.claude.clone(),
            prices,
            binary: std::env::current_exe()?,
            interrupt: super::signals::interrupt()?,
            ..Options::new(backend)
        })
    }
}

impl LiveArgs {
    /// The live backend, with the credential of the environment. It states the budget.
    pub fn backend(&self, auth: Option<Auth>, prices: &Prices) -> Result<Backend> {
        // A relay's key must not be sent to another host.
        let usual = std::env::var("ANTHROPIC_BASE_URL").ok().filter(|url| !url.is_empty());
        let url = self.upstream.clone().or(usual).unwrap_or_else(|| ANTHROPIC.to_owned());
        let upstream = Upstream::new(&url, Credential::from_environment(auth)?)?
            .with_headers(&std::env::var(CUSTOM_HEADERS).unwrap_or_default())?
            .assumed_direct(std::env::var(FIRST_PARTY).is_ok_and(|value| matches!(&*value, "1" | "true")));
        let budget = Budget::new(self.budget.unwrap_or(DEFAULT_BUDGET), prices.clone());
        let (host, variable) = (upstream.host(), upstream.credential.kind.variable());
        terminal::say(format_args!(
            "Live on {host} with {variable}, under a budget of {} (--budget).",
            dollars(budget.limit)
        ));
        Ok(Backend::Live(Arc::new(upstream), Arc::new(budget)))
    }
}

impl BackendArgs {
    pub fn options(&self, scenario: &Scenario, prices: Prices) -> Result<Options> {
        ensure!(self.from.is_none() || self.backend == BackendKind::Replay, "--from goes with --backend replay");
        let backend = match self.backend {
            BackendKind::Sim => Backend::Sim(Arc::new(Profile::of(match &self.client.claude {
                Some(CliChoice::Version(version)) => Some(version),
                Some(_) => bail!("sim runs no CLI: give --claude the version of a profile, or use --backend mock"),
                None => None,
            })?)),
            BackendKind::Mock => Backend::Mock,
            BackendKind::Replay => replay_of(&self.from.clone().unwrap_or_else(|| scenario.recording()))?,
            BackendKind::Live => {
                let mut asked = scenario.variants.iter().filter_map(|variant| variant.settings.auth);
                let auth = asked.next();
                ensure!(
                    asked.all(|other| Some(other) == auth),
                    "a live run has one credential, but the variants differ in `auth`: choose with --variant"
                );
                self.live.backend(auth, &prices)?
            }
        };
        let (trials, jobs) = (self.trials.map(Into::into), self.jobs.map(Into::into));
        Ok(Options {
            trials,
            jobs,
            shard: self.shard,
            keep_requests: self.keep_requests,
            keep_logs: self.keep_logs.clone(),
            ..self.client.options(backend, prices)?
        })
    }
}

fn replay_of(folder: &Path) -> Result<Backend> {
    let recording =
        Run::open(folder).context("there is nothing to replay: record a run with --out, on --backend mock or live")?;
    Ok(Backend::Replay(Arc::new(recording)))
}

/// Says what a live command has spent.
pub fn say_spent(options: &Options) {
    if let Backend::Live(_, budget) = &options.backend {
        let kept =
            options.out.as_ref().map(|folder| format!(" The run is in {}.", folder.display())).unwrap_or_default();
        let reached = if budget.is_reached() { " The budget is reached: raise --budget to go on." } else { "" };
        terminal::say(format_args!("Spent {} of {}.{kept}{reached}", dollars(budget.spent()), dollars(budget.limit)));
    }
}

//! The backend and the other options of a run.

use std::path::PathBuf;
use std::sync::Arc;

use rust_decimal::Decimal;

use super::Interrupt;
use crate::Error;
use crate::backend::{Budget, Upstream};
use crate::claude::{CliChoice, Credential, CredentialKind};
use crate::pricing::Prices;
use crate::sim::Profile;
use crate::trial::{METHOD, Provenance, Run, Shard, Source};

/// What answers as the model.
#[derive(Clone)]
pub enum Backend {
    /// The script, behind a model of the CLI.
    Sim(Arc<Profile>),
    /// The script, behind the real client.
    Mock,
    /// A run recorded on `mock` or `live`, behind the real client.
    Replay(Arc<Run>),
    /// The Anthropic API or a relay, behind the real client. [`Backend::live`] makes it.
    #[non_exhaustive]
    Live(Arc<Upstream>, Arc<Budget>),
}

impl Backend {
    /// The live backend at `url`, such as `https://api.anthropic.com`. It reads no credential from the environment.
    ///
    /// All runs on it and on its clones share `budget_usd`, counted at `prices`. Spending can pass the budget by 10%
    /// or by one call, whichever is more.
    pub fn live(url: &str, api_key: &str, budget_usd: Decimal, prices: &Prices) -> Result<Self, Error> {
        if api_key.trim().is_empty() || budget_usd <= Decimal::ZERO {
            return Err(anyhow::anyhow!("a live run needs an API key and a budget above 0").into());
        }
        let upstream = Upstream::new(url, Credential::new(CredentialKind::ApiKey, api_key))?;
        Ok(Self::Live(Arc::new(upstream), Arc::new(Budget::new(budget_usd, prices.clone()))))
    }

    /// The dollars counted against the budget so far. Only the live backend spends any.
    pub fn spent_usd(&self) -> Decimal {
        match self {
            Self::Live(_, budget) => budget.spent(),
            _ => Decimal::ZERO,
        }
    }

    /// What a run's provenance says of its backend.
    pub(crate) fn provenance(&self) -> Provenance {
        let (source, recording, upstream) = match self {
            Self::Sim(_) => (Source::Sim, None, None),
            Self::Mock => (Source::Mock, None, None),
            Self::Replay(recording) => (Source::Replay, Some(Box::new(recording.provenance.clone())), None),
            Self::Live(upstream, _) => (Source::Live, None, Some(upstream.host().to_owned())),
        };
        let client = if let Self::Sim(profile) = self { Some(profile.claude.clone()) } else { None };
        Provenance { method: METHOD, client, source, recording, upstream, ..Provenance::default() }
    }
}

/// How to run a scenario.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// What answers as the model.
    pub backend: Backend,
    /// Left out, a replay uses the version of its recording, and anything else the `claude` on PATH.
    pub claude: Option<CliChoice>,
    /// Trials of each variant. Left out, one, or as many as a recording has.
    pub trials: Option<u32>,
    /// Trials at once. Left out, one when live, since they would share a cache and a rate limit.
    pub jobs: Option<usize>,
    /// The part of the trials to run. Left out, all.
    pub shard: Option<Shard>,
    /// Where the run is stored, and resumed from.
    pub out: Option<PathBuf>,
    /// Store the text of requests in `out` too, and not only their sizes and hashes.
    pub keep_requests: bool,
    /// Where the CLI's own stream-json and transcripts are copied.
    pub keep_logs: Option<PathBuf>,
    /// Further folders that the command writes to, which are no input even if they lie in a workspace.
    pub(crate) other_outputs: Vec<PathBuf>,
    /// A replay in the user's own folder gives the recorded tool calls to a prompt that has changed, too.
    pub(crate) allow_changed_prompts: bool,
    /// The `agentfare` binary, which the shim of a scenario with `command` runs.
    pub binary: PathBuf,
    /// The prices for expectations on cost.
    pub prices: Prices,
    /// Raising it stops the run.
    pub interrupt: Interrupt,
}

impl Options {
    /// The default options, with the built-in prices. Nothing is stored.
    pub fn new(backend: Backend) -> Self {
        Self {
            backend,
            claude: None,
            trials: None,
            jobs: None,
            shard: None,
            out: None,
            keep_requests: false,
            keep_logs: None,
            other_outputs: Vec::new(),
            allow_changed_prompts: false,
            binary: "agentfare".into(),
            prices: Prices::built_in().clone(),
            interrupt: Interrupt::default(),
        }
    }

    pub(crate) fn is_out_of_money(&self) -> bool {
        matches!(&self.backend, Backend::Live(_, budget) if budget.is_reached())
    }

    /// The CLI to run: the one asked for, or else that of the recording, or else the one on PATH.
    pub(super) fn cli_choice(&self) -> CliChoice {
        let recorded = match &self.backend {
            Backend::Replay(recording) => recording.provenance.client.clone().map(CliChoice::Version),
            _ => None,
        };
        self.claude.clone().or(recorded).unwrap_or_default()
    }
}

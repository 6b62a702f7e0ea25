//! Running trials in order: workspaces, jobs, shards, resuming and interrupts.

mod blocking;
mod interrupt;
mod plan;
mod preflight;
mod program;
mod resume;
mod schedule;
mod snapshots;

mod trial;
mod trial_gateway;

use std::path::PathBuf;
use std::sync::Arc;

pub use interrupt::Interrupt;
pub use program::{CommandOutcome, wrap};
pub use schedule::{Finished, OnProgress, Progress, default_folder, run};

use crate::backend::{Budget, Upstream};
use crate::claude::CliChoice;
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
    Replay(Arc<Run>),
    Live(Arc<Upstream>, Arc<Budget>),
}

impl Backend {
    /// What a run's provenance says of its backend.
    pub fn provenance(&self) -> Provenance {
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
pub struct Options {
    pub backend: Backend,
    /// Left out, a replay uses the version of its recording, and anything else the `claude` on PATH.
    pub claude: Option<CliChoice>,
    /// Trials of each variant. Left out, one, or as many as a recording has.
    pub trials: Option<u32>,
    /// Trials at once. Left out, one when live, since they would share a cache and a rate limit.
    pub jobs: Option<usize>,
    pub shard: Option<Shard>,
    /// Where the run is stored, and resumed from.
    pub out: Option<PathBuf>,
    pub keep_requests: bool,
    /// Where the CLI's own stream-json and transcripts are copied.
    pub keep_logs: Option<PathBuf>,
    /// Further folders that the command writes to, which are no input even if they lie in a workspace.
    pub other_outputs: Vec<PathBuf>,
    /// A replay in the user's own folder gives the recorded tool calls to a prompt that has changed, too.
    pub allow_changed_prompts: bool,
    /// The `agentfare` binary, which the shim of a scenario with `command` runs.
    pub binary: PathBuf,
    pub prices: Prices,
    pub interrupt: Interrupt,
}

impl Options {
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

    pub fn is_out_of_money(&self) -> bool {
        matches!(&self.backend, Backend::Live(_, budget) if budget.is_reached())
    }

    fn wanted(&self) -> CliChoice {
        let recorded = match &self.backend {
            Backend::Replay(recording) => recording.provenance.client.clone().map(CliChoice::Version),
            _ => None,
        };
        self.claude.clone().or(recorded).unwrap_or_default()
    }
}

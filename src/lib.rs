//! What each subagent strategy costs on your task with Claude Code, in dollars, seconds and result messages.
//!
//! A Rust test can run a scenario and hold it to its expectations:
//!
//! ```
//! use agentfare::analysis::Metrics;
//! use agentfare::runner::{self, Backend, Options};
//! use agentfare::scenario::Scenario;
//! use agentfare::sim::Profile;
//!
//! # #[tokio::main]
//! # async fn main() -> anyhow::Result<()> {
//! let scenario = Scenario::load("scenarios/orders", &[])?;
//! // For the real CLI, use `Backend::Mock` and set `claude`.
//! let options = Options::new(Backend::Sim(Profile::of(None)?.into()));
//! let finished = runner::run(&scenario, &options, &|_| {}).await?;
//! assert!(finished.passed());
//!
//! let cost = |variant| finished.run.trials_of(variant).next().map(|trial| Metrics::of(trial, &options.prices).cost.known);
//! assert!(cost("solo") < cost("background"));
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | run a scenario | [`scenario::Scenario::load`], then [`runner::run`] on a [`runner::Backend`] |
//! | read logs and transcripts | [`import::import`] |
//! | read a stored run | [`trial::Run::open`], then [`analysis::Metrics::of`] with [`pricing::Prices`] |
//!
//! The library never prints, installs a signal handler or exits. Use [`runner::Interrupt`] to stop a run.

#![warn(missing_docs)]

// Each module uses only those above it, and the blank lines keep rustfmt from sorting them. `missing_docs` is allowed
// where it would flag what `internals` exports.

mod error;

mod fs;

#[allow(missing_docs)]
mod api;

pub mod pricing;

#[allow(missing_docs)]
mod tokens;

pub mod scenario;

pub mod trial;

mod model;

#[allow(missing_docs)]
mod claude;

mod gateway;

mod backend;

pub mod sim;

pub mod import;

pub mod analysis;

mod calibrate;

mod whatif;

pub mod runner;

mod check;

mod sweep;

#[allow(missing_docs)]
mod report;

#[doc(hidden)]
pub mod cli;

pub use error::{Error, ErrorKind};

/// What this crate's benchmarks and integration tests need besides the public API. It can change in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::analysis::{
        breakdown::Breakdown,
        causes::{Cause, causes},
        timing::CriticalPath,
    };
    pub use crate::api::{
        Assembler, Block, BlockKind, Fact, Marker, Outcome, Progress, Reader, RequestView, Size, Usage, chain, emit,
        hash, label,
    };
    pub use crate::check::{compare, find_scenarios};
    pub use crate::claude::ClaudeCli;
    pub use crate::sim::{agents::Detail, probes::measure_profile, simulator::Simulator};
    pub use crate::tokens::{Cache, Meter, Prefix};
    pub use crate::trial::{
        call::{Disconnect, Request, Response, ResponseBlock},
        record::SubagentEnd,
        run::METHOD,
        store::Store,
    };

    pub mod report {
        pub use crate::report::{Format, Report, chart, formats, import, render};
    }
}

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
//! Each module uses only those listed before it in the source.

mod error;

pub mod fs;

pub mod api;

pub mod pricing;

pub mod tokens;

pub mod scenario;

pub mod trial;

pub mod model;

pub mod claude;

pub mod gateway;

pub mod backend;

pub mod sim;

pub mod import;

pub mod analysis;

mod calibrate;

pub mod runner;

pub mod check;

pub mod sweep;

pub mod report;

pub mod cli;

pub use error::{Error, ErrorKind};

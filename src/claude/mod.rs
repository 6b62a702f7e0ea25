//! The Claude Code CLI: finding, configuring and driving it or a user's program, and reading its stream-json.

mod adapter;
mod connection;
mod credential;
mod drive;
mod event;
mod fixtures;
mod install;
mod launch;
pub mod pause;
mod process;
mod prompt_hook;
mod sandbox;
mod scratch;
pub mod settings_files;
pub mod shim;
mod shim_plan;
pub mod stream_json;
mod workspace;

pub use connection::{Connection, FIRST_PARTY};
pub use credential::{Credential, CredentialKind};
pub use drive::drive;
pub use event::{ClientEvent, ClientEvents};
pub use fixtures::fixture_routes;
pub use install::{ClaudeCli, CliChoice, ensure_supported};
pub use launch::Launch;
pub use process::ProcessGroup;
pub use prompt_hook::HeldPrompt;
pub use sandbox::Sandbox;
pub use scratch::TempFolder;
pub use workspace::{Origin, git};

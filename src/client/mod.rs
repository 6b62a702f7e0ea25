//! What runs the agent loop: finding, configuring and driving the CLI or a user's program, and serving its fixture tools.

mod adapter;
mod connection;
mod drive;
mod fixtures;
mod install;
mod launch;
mod process;
mod sandbox;
mod scratch;
pub mod settings_files;
pub mod shim;
mod workspace;

pub use connection::{Connection, FIRST_PARTY};
pub use drive::drive;
pub use fixtures::fixture_routes;
pub use install::{Claude, Wanted, cache_folder, ensure_supported};
pub use launch::Launch;
pub use process::Group;
pub use sandbox::Sandbox;
pub use scratch::Scratch;
pub use workspace::{Origin, git};

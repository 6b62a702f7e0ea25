//! What runs the agent loop: finding, configuring and driving the CLI or a user's program, and serving its fixture tools.

mod adapter;
mod drive;
mod fixtures;
mod install;
mod launch;
mod process;
mod sandbox;
pub mod shim;

pub use drive::drive;
pub use fixtures::fixture_routes;
pub use install::{Claude, Wanted, cache_folder};
pub use launch::{Launch, gateway_environment};
pub use process::Group;
pub use sandbox::Sandbox;

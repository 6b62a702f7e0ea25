//! What goes wrong around a live run: signals, the disk, the CLI's download and the upstream.

mod disk;
mod download;
mod kills;
pub mod upstreams;

use std::process::{Child, Command, Stdio};

pub fn start(command: &mut Command) -> Child {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

pub fn ended(child: Child) -> crate::support::Ran {
    child.wait_with_output().unwrap().into()
}

//! Tests on real recordings, which are not part of the project. `AGENTFARE_SAMPLES` names their folder.

mod api;
mod calibrate;
#[path = "../cli/desk.rs"]
mod desk;
mod import;
mod meter;
mod pairs;
#[path = "../cli/support.rs"]
mod support;
#[path = "../cli/upstream.rs"]
mod upstream;
mod whatif;

use std::path::PathBuf;

fn sample(name: &str) -> PathBuf {
    let folder = std::env::var_os("AGENTFARE_SAMPLES").expect("AGENTFARE_SAMPLES must name the samples' folder");
    let path = support::root().join(folder).join(name);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

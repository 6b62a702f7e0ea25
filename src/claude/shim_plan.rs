//! The instructions that agentfare leaves for the shim, which runs as a process of its own.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::launch::Launch;

/// What the shim is to do.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ShimPlan {
    /// The real CLI, if one was found.
    pub claude: Option<PathBuf>,
    pub launch: Launch,
    pub prompt_suffix: Option<String>,
    /// The variables that the program was given from settings files, each with the value that it had before.
    pub replaced: BTreeMap<String, Option<String>>,
    /// The index of the prompt that gets the suffix.
    pub task_turn: usize,
}

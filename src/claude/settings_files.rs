//! The variables of Claude Code's settings files that choose a model.
//!
//! The switch that keeps a settings file from sending calls around the gateway also makes the CLI ignore these, so
//! agentfare reads them and sets them in the CLI's environment.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::api::unquoted;
use crate::fs::read_text;
use crate::scenario::{CUSTOM_HEADERS, SettingSource, Variables, is_model_variable};

pub const ALL_SOURCES: [SettingSource; 3] = [SettingSource::User, SettingSource::Project, SettingSource::Local];

/// The folder of the user's own settings, for a CLI that has this process's environment.
pub fn user_folder() -> Option<PathBuf> {
    std::env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".claude")))
}

/// The model variables that a CLI in the folder `project` would load from `sources`. Local settings beat the project's,
/// which beat the user's.
pub fn model_variables(user: Option<&Path>, project: &Path, sources: &[SettingSource]) -> Variables {
    let mut variables = Variables::new();
    for source in ALL_SOURCES.iter().filter(|source| sources.contains(source)) {
        let file = match source {
            SettingSource::User => user.map(|folder| folder.join("settings.json")),
            SettingSource::Project => Some(project.join(".claude/settings.json")),
            SettingSource::Local => Some(project.join(".claude/settings.local.json")),
        };
        // The CLI passes over a file that it cannot parse, too.
        if let Some(settings) = file.and_then(|file| serde_json::from_str(&read_text(&file).ok()?).ok()) {
            variables.extend(model_variables_in(&settings));
        }
    }
    variables
}

/// The model variables in the `env` of one set of settings, and the custom headers, which the CLI ignores there as
/// well.
pub fn model_variables_in(settings: &Value) -> Variables {
    let all = settings["env"].as_object().into_iter().flatten();
    let ignored = all.filter(|(name, _)| is_model_variable(name) || *name == CUSTOM_HEADERS);
    ignored.map(|(name, value)| (name.clone(), unquoted(value.clone()))).collect()
}

//! A trial's identity: the settings that reach its client or its backend, and the files that they name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde_json::{Value, json};

use super::files::FileHasher;
use crate::api::{hash, hash_of};
use crate::claude::{CliChoice, Origin, git};
use crate::runner::{Backend, Options};
use crate::scenario::{CUSTOM_HEADERS, Scenario, Settings, Variant, without_nulls};
use crate::trial::Identity;

/// Keys that only evaluate or describe a trial. `workspace` is hashed by its content instead.
const NOT_INPUTS: [&str; 6] = ["question", "finding", "expect", "tolerance", "timeout_s", "workspace"];
/// The keys that only the scripted model reads.
const SCRIPTED: [&str; 4] = ["script", "latency", "calibration", "warm_start"];
/// The keys whose values can be command lines.
const COMMANDS: [&str; 6] = ["command", "setup", "hooks", "mcp", "args", "env"];
/// The words that mark a variable whose value can change without changing the work, as a renewed token does.
const ACCESS: [&str; 8] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "AUTH", "CREDENTIALS", "SOCK", "PROXY"];

/// The identity of the scenario's trials as it stands now. `earlier` tells which files are logs.
pub(super) fn identity(scenario: &Scenario, options: &Options, earlier: &Identity) -> Result<Identity> {
    let own = [scenario.file.clone(), scenario.beside("baseline.toml")];
    let outputs = options.out.iter().chain(&options.keep_logs).chain(&options.other_outputs).chain(&own);
    let mut files = FileHasher::new(outputs, &earlier.logs);
    let mut variants = BTreeMap::new();
    for variant in &scenario.variants {
        let mut inputs = settings(&variant.settings, matches!(options.backend, Backend::Sim(_) | Backend::Mock));
        // The version of a program's CLI is known only after a trial, so the provenance cannot be compared before one.
        if let Some(CliChoice::Version(version)) = &options.claude
            && variant.settings.command.is_some()
        {
            inputs.insert("the CLI's version".to_owned(), hash(version));
        }
        match Origin::of(variant)? {
            Some(Origin::Folder(folder)) => {
                if let Some(commit) = git::head(&folder) {
                    inputs.insert("the workspace's commit".to_owned(), hash(commit));
                }
                inputs.extend(files.folder("the workspace", &folder, None)?);
            }
            Some(Origin::Commit { commit, .. }) => {
                let folder = &json!(variant.settings.workspace)["git"];
                inputs.insert("the workspace's commit".to_owned(), hash_of(&(commit, folder)));
            }
            None => {}
        }
        for plugin in &variant.settings.plugins {
            inputs.extend(files.folder(
                &format!("the plugin {}", plugin.display()),
                &variant.folder.join(plugin),
                None,
            )?);
        }
        for path in named_paths(variant) {
            let name = |path: &Path| match path.strip_prefix(&variant.folder) {
                Ok(inside) => {
                    Path::new("$AGENTFARE_SCENARIO").join(inside).components().as_path().display().to_string()
                }
                Err(_) => path.file_name().unwrap_or_default().display().to_string(),
            };
            match path.parent().zip(path.extension()) {
                _ if path.is_dir() => inputs.extend(files.folder(&name(&path), &path, None)?),
                // A program may import the source files in and below its folder, so they are inputs too.
                Some((folder, kind)) if path.starts_with(&variant.folder) && is_source(kind) => {
                    inputs.extend(files.folder(&name(folder), folder, Some(kind))?);
                }
                _ => {}
            }
            if path.is_file()
                && let Some((name, content)) = files.file(name(&path), &path)?
            {
                inputs.insert(name, content);
            }
        }
        variants.insert(variant.name.clone(), inputs);
    }
    Ok(Identity { variants, logs: files.into_logs() })
}

fn is_source(extension: &std::ffi::OsStr) -> bool {
    ["py", "js", "mjs", "cjs", "ts", "mts", "sh", "rb"].iter().any(|known| extension == *known)
}

/// A hash of each setting that is not at its default, so that a key which a later release adds changes no identity.
fn settings(settings: &Settings, is_scripted: bool) -> BTreeMap<String, u64> {
    let (given, defaults) = (without_nulls(settings), without_nulls(&Settings::default()));
    let counts = |key: &str| !NOT_INPUTS.contains(&key) && (is_scripted || !SCRIPTED.contains(&key));
    let mut inputs = BTreeMap::new();
    for (key, value) in given.as_object().into_iter().flatten() {
        if counts(key) && defaults[key] != *value {
            inputs.insert(format!("`{key}`"), hash_of(value));
        }
    }
    if let Some(calibration) = settings.calibrated.as_ref().filter(|_| is_scripted) {
        inputs.insert("`calibration`".to_owned(), hash_of(calibration));
    }
    // A script writes files and places `prompt_suffix` on every backend.
    let written = settings.written_files().into_iter().filter(|(path, _)| !settings.files.contains_key(path));
    let written: Vec<_> = written.map(|(path, text)| (path, text.bytes())).collect();
    if !is_scripted && (settings.task_turn() > 0 || !written.is_empty()) {
        inputs.insert("`script`".to_owned(), hash_of(&(settings.task_turn(), written)));
    }
    for name in &settings.pass_env {
        let grants_access =
            name == CUSTOM_HEADERS || name.split('_').any(|word| ACCESS.contains(&&*word.to_uppercase()));
        if let Some(value) = std::env::var_os(name).filter(|_| !grants_access) {
            inputs.insert(format!("${name}"), hash(value.as_encoded_bytes()));
        }
    }
    inputs
}

/// The files, and the folders of the scenario, that the variant's commands name and do not write to.
/// A relative path is in the working folder, unless a command has changed to a folder that it names.
fn named_paths(variant: &Variant) -> Vec<PathBuf> {
    static WRITTEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?:>+|\btee(?: -a)? )\s*(?:"[^"]*"|[^\s;&|"])+"#).expect("a valid pattern"));
    let mut settings = variant.settings.clone();
    for server in settings.mcp.values_mut() {
        server.tools.clear();
    }
    let settings = without_nulls(&settings);
    let mut words = Vec::new();
    for text in COMMANDS.iter().flat_map(|key| strings(&settings[key])) {
        let read = WRITTEN.replace_all(text, " ").replace([';', '(', ')', '<'], " ");
        words.push(text.to_owned());
        words.extend(shlex::split(&read).unwrap_or_default());
    }
    let scenario = variant.folder.to_string_lossy();
    let expand = |word: &String| {
        let value = word.rsplit('=').next().unwrap_or(word);
        PathBuf::from(value.replace("${AGENTFARE_SCENARIO}", &scenario).replace("$AGENTFARE_SCENARIO", &scenario))
    };
    let words: Vec<_> = words.iter().map(expand).collect();
    let mut paths = Vec::new();
    for word in words.iter().filter(|word| word.is_absolute()) {
        if word.is_file() || word.is_dir() && word.starts_with(&variant.folder) {
            paths.push(word.clone());
        } else if word.is_dir() {
            paths.extend(words.iter().map(|other| word.join(other)).filter(|path| path.is_file()));
        }
    }
    // A script on PATH is the user's own program. An interpreter there is part of the machine.
    let program = variant.settings.command.as_ref().and_then(|command| which::which(command.program()?).ok());
    if let Some(program) = program
        && super::files::is_script(&program)
    {
        paths.push(program);
    }
    paths
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

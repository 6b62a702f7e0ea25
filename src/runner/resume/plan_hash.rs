//! Recognising a run of agentfare 0.1.0, which has one hash of its whole plan in place of an identity.

use std::collections::BTreeSet;

use anyhow::Result;

use walkdir::WalkDir;

use super::files::RUNS;
use crate::api::{chain, hash, hash_of};
use crate::scenario::{Scenario, Settings, Variant};
use crate::trial::Run;

/// Whether `run` was made from `scenario`, or from one that differs only in keys that are no input.
pub(super) fn matches(scenario: &Scenario, run: &Run) -> Result<bool> {
    let as_stored = |variant: &Variant| {
        let (question, finding) = (run.provenance.question.clone(), run.provenance.finding.clone());
        let now = Settings { question, finding, ..variant.settings.clone() };
        // A variant that has not run yet has stored nothing, but mostly inherits the same time limit.
        let Some(own) = run.trials_of(&variant.name).next() else {
            return Settings { timeout_s: run.trials.first().and_then(|trial| trial.settings.timeout_s), ..now };
        };
        Settings {
            timeout_s: own.settings.timeout_s,
            tolerance: own.settings.tolerance,
            expect: own.settings.expect(),
            ..now
        }
    };
    let files = workspace_files(scenario)?;
    let plan = |settings: &dyn Fn(&Variant) -> Settings| {
        let variants =
            scenario.variants.iter().map(|variant| hash_of(&(&variant.name, with_old_defaults(settings(variant)))));
        variants.chain(files.iter().copied()).fold(0, chain)
    };
    Ok([plan(&|variant| variant.settings.clone()), plan(&as_stored)].contains(&run.provenance.plan))
}

/// That release wrote its default sizes into the settings.
fn with_old_defaults(mut settings: Settings) -> Settings {
    if let Some(script) = &mut settings.script {
        script.brief_tokens.get_or_insert(70);
        script.report_tokens.get_or_insert(280);
        script.answer_tokens.get_or_insert(140);
        script.reply_tokens.get_or_insert(120);
    }
    settings
}

fn workspace_files(scenario: &Scenario) -> Result<Vec<u64>> {
    let mut hashes = Vec::new();
    for folder in scenario.variants.iter().filter_map(Variant::workspace_folder).collect::<BTreeSet<_>>() {
        let entries = WalkDir::new(&folder).sort_by_file_name().into_iter();
        let is_input = |name: &std::ffi::OsStr| name != ".git" && name != RUNS;
        for entry in entries.filter_entry(|entry| is_input(entry.file_name()) && !Run::is_at(entry.path())) {
            let entry = entry?;
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(&folder)?.as_os_str().as_encoded_bytes();
                hashes.push(chain(hash(name), hash(std::fs::read(entry.path())?)));
            }
        }
    }
    Ok(hashes)
}

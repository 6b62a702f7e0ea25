//! `check` on a recording and a baseline that an agentfare with an earlier method of measuring has made.

use std::fs;
use std::process::Command;

use crate::support::{Exits, Folder, NEW, Ran, agentfare, claude, root};

const BASELINE: [&str; 1] = ["baseline.toml"];
const RECORDING: [&str; 2] = ["recording/run.json", "recording/trials/0001.json"];
const CHANGED: &str = "agentfare has changed";

/// The stored scenario with `files`. Each edit of those stands for a way in which the two methods could differ.
fn stored(files: &[&str], edits: &[(&str, &str)]) -> Folder {
    claude(NEW);
    let read = |name: &str| fs::read_to_string(root().join("tests/method-0").join(name)).unwrap();
    let folder = Folder::with_scenario(&read("scenario.toml"));
    for (old, _) in edits {
        assert!(files.iter().any(|name| read(name).contains(old)), "no file has {old}");
    }
    for name in files {
        folder.write(name, edits.iter().fold(read(name), |text, (old, new)| text.replace(old, new)));
    }
    folder
}

fn check(folder: &Folder) -> Command {
    let mut command = agentfare();
    command.current_dir(folder).args(["check", ".", "--format", "json"]);
    command
}

/// Runs the command that a failed check has named. After it the check passes, and blames an edit on the scenario.
fn mend(folder: &Folder, failed: &Ran) {
    let next = failed.says(CHANGED).says("not the scenario").column("next");
    let (_, arguments) = next[0].as_str().unwrap().split_once(": agentfare ").unwrap();
    agentfare().current_dir(folder).args(arguments.split(' ')).exits(0);
    check(folder).exits(0);
    let scenario = fs::read_to_string(folder.join("scenario.toml")).unwrap();
    folder.write("scenario.toml", format!("history_tokens = 9000\n{scenario}"));
    assert!(!check(folder).exits(1).stdout.contains(CHANGED));
}

#[test]
fn an_unchanged_scenario_passes_or_is_told_how_to_mend_it() {
    for files in [&BASELINE[..], &RECORDING] {
        let folder = stored(files, &[]);
        let ran = Ran::from(check(&folder).output().unwrap());
        if ran.code != Some(0) {
            mend(&folder, &ran.exited(1));
        }
    }
}

#[test]
fn every_kind_of_difference_from_an_earlier_method_is_put_down_to_agentfare() {
    let cases = [
        (&BASELINE[..], ("cache_write_5m = 3513", "cache_write_5m = 0"), "the cost rose"),
        (&BASELINE, ("api_calls = 4", "api_calls = 5"), "API calls went from 5 to 4"),
        (&BASELINE, ("claude-sonnet-5-5", "claude-opus-5-5"), "another model"),
        (&RECORDING, ("claude-sonnet-5-5", "claude-opus-5-5"), "another model"),
    ];
    for (files, edit, problem) in cases {
        let folder = stored(files, &[edit]);
        mend(&folder, check(&folder).exits(1).says(problem));
    }
}

#[test]
fn a_live_recording_of_an_earlier_method_that_cannot_be_followed_is_to_be_recorded_again() {
    let edits = [("\"source\": \"mock\"", "\"source\": \"live\""), ("\"outcome\":\"done\"", "\"outcome\":\"refused\"")];
    let ran = check(&stored(&RECORDING, &edits)).exits(1);
    ran.says("left its recording").says(CHANGED);
    ran.says("mv ./recording ./recording.old && agentfare run . --backend live --variant default --claude 2.1.358 --out ./recording");
}

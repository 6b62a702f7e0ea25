//! What a new user meets: `init`, help, completions, the schema, and the commands in the manual.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::{Exits, Folder, NEW, agentfare, claude, mock, root};
use crate::upstream::{KEY, Upstream, says};

#[test]
fn init_writes_a_scenario_that_runs_on_sim_and_on_mock_and_overwrites_nothing() {
    let folder = Folder::new();
    let demo = folder.join("demo");
    agentfare().arg("init").arg(&demo).exits(0);
    assert_eq!(
        agentfare().arg("run").arg(&demo).args(["--format", "json"]).exits(0).column("results"),
        json!([1, 1, 4, 4])
    );
    assert_eq!(mock(&demo, NEW).exits(0).column("results"), json!([1, 1, 4, 4]));
    folder.write("demo/scenario.toml", "mine");
    agentfare().arg("init").arg(&demo).exits(2).says("exists already");
    assert_eq!(fs::read_to_string(demo.join("scenario.toml")).unwrap(), "mine");
}

#[test]
fn every_command_has_an_example_and_a_completion() {
    let completions = agentfare().args(["completions", "bash"]).exits(0);
    for command in
        ["init", "run", "report", "check", "compare", "sweep", "record", "replay", "serve", "import", "profile"]
    {
        agentfare().args([command, "--help"]).exits(0).says(&format!("  agentfare {command} "));
        completions.says(&format!("agentfare,{command})"));
    }
}

#[test]
fn no_color_leaves_no_escape_in_the_help() {
    let help = |name: &str| agentfare().env("CLICOLOR_FORCE", "1").env(name, "1").arg("--help").exits(0).stdout;
    assert!(help("OTHER").contains('\x1b'));
    assert!(!help("NO_COLOR").contains('\x1b'));
}

#[test]
fn the_manual_has_every_key_of_the_schema() {
    let schema = agentfare().arg("schema").exits(0).json();
    let manual = fs::read_to_string(root().join("docs/scenarios.md")).unwrap();
    let words: Vec<_> = manual.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let tables = schema["$defs"].as_object().unwrap().values().chain([&schema]);
    let keys: Vec<_> =
        tables.filter_map(|table| table["properties"].as_object()).flat_map(|keys| keys.keys()).collect();
    assert!(keys.len() > 100);
    let missing: Vec<_> = keys.iter().filter(|key| !words.contains(&key.as_str())).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

/// The fenced blocks of one language in the README and the manual.
fn blocks(language: &str) -> Vec<(String, Vec<String>)> {
    let mut pages: Vec<_> = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path()).collect();
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    let of_page = |page: &Path| {
        let text = fs::read_to_string(page).unwrap();
        let fenced =
            text.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(&format!("{language}\n")));
        (page.display().to_string(), fenced.map(str::to_owned).collect())
    };
    pages.iter().chain([&root().join("README.md")]).map(|page| of_page(page)).collect()
}

#[test]
fn the_scenarios_in_the_manual_run() {
    let scenarios: Vec<_> = blocks("toml")
        .into_iter()
        .flat_map(|(_, blocks)| blocks)
        .filter(|block| block.contains("\nprompt = ") || block.starts_with("prompt = "))
        .collect();
    assert!(!scenarios.is_empty());
    for folder in scenarios.iter().map(|scenario| Folder::with_scenario(scenario)) {
        mock(&folder, NEW).exits(0);
    }
}

/// Blocks fenced as `sh` are run, page by page, against a stand-in for the API. Those fenced as `bash` build or
/// test the project itself, or need a program of the reader's, so only their options are held against `--help`.
#[test]
fn the_commands_in_the_manual_run() {
    let (upstream, cli) = (Upstream::start(|_| says("The parser is faster.")), claude(NEW));
    let binaries = Path::new(env!("CARGO_BIN_EXE_agentfare")).parent().unwrap();
    for (page, blocks) in blocks("sh").into_iter().filter(|(_, blocks)| !blocks.is_empty()) {
        let folder = Folder::new();
        Command::new("cp").arg("-R").arg(root().join("scenarios")).arg(&*folder).exits(0);
        let mut shell = Command::new("/bin/sh");
        shell
            .env_clear()
            .envs(agentfare().get_envs().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned()))));
        shell.env("PATH", format!("{}:{}:/usr/bin:/bin", binaries.display(), cli.parent().unwrap().display()));
        shell.env("ANTHROPIC_BASE_URL", &upstream.url).env("ANTHROPIC_API_KEY", KEY).env("HOME", &*folder);
        shell.current_dir(&*folder).args(["-exc", &format!("# {page}\n{}", blocks.concat())]).exits(0);
    }
    for line in blocks("bash").iter().flat_map(|(_, blocks)| blocks).flat_map(|block| block.lines()) {
        let mut words = line
            .split(' ')
            .skip_while(|word| *word != "agentfare")
            .skip(1)
            .take_while(|word| !["--", "#", "|"].contains(word));
        let Some(command) = words.next() else { continue };
        let help = agentfare().args([command, "--help"]).exits(0);
        for option in words.filter(|word| word.starts_with("--")) {
            assert!(help.stdout.contains(option), "{line}");
        }
    }
}

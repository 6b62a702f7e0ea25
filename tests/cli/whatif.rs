//! `agentfare whatif` and `init --from`. With `MODEL`, a million tokens cost $0.30 to read, and $3.75 or $6 to write.

use std::process::Command;

use serde_json::{Value, json};

use crate::import::logs::*;
use crate::support::{Exits, NEW, agentfare, mock};

fn whatif(folder: &Folder, args: &[&str]) -> Command {
    let mut command = agentfare();
    command.current_dir(folder).env("HOME", folder.join("home")).arg("whatif").args(args);
    command
}

fn findings(folder: &Folder, args: &[&str]) -> Value {
    whatif(folder, args).arg("--format=json").exits(0).json()
}

fn rows(findings: &Value) -> &[Value] {
    findings["rows"].as_array().unwrap()
}

#[track_caller]
fn row<'a>(findings: &'a Value, variant: &str) -> &'a Value {
    rows(findings).iter().find(|row| row["variant"] == variant).unwrap_or_else(|| panic!("no {variant}: {findings}"))
}

fn cost(row: &Value) -> f64 {
    row["cost_usd"].as_f64().unwrap()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, share: f64, what: &str) {
    assert!((found / expected - 1.0).abs() <= share, "{what}: {found} is not within {share} of {expected}");
}

/// A call that reads and writes so many thousand tokens, and says 100.
fn cached(id: &str, second: u32, read: u64, written: u64, ttl: &str) -> Value {
    let usage = json!({
        "input_tokens": 0, "output_tokens": 100, "cache_read_input_tokens": read * 1000,
        "cache_creation_input_tokens": written * 1000,
        "cache_creation": {format!("ephemeral_{ttl}_input_tokens"): written * 1000},
    });
    saying(call(id, second, 0, 0), json!({"usage": usage}))
}

/// Three prompts, of which the last comes after ten minutes.
fn with_pause(ttl: &str, (read, written): (u64, u64)) -> Folder {
    let lines = [
        prompt("Go.", 0),
        cached("m1", 2, 0, 100, ttl),
        prompt("More.", 60),
        cached("m2", 62, 100, 10, ttl),
        prompt("More.", 660),
        cached("m3", 662, read, written, ttl),
    ];
    let folder = Folder::new();
    folder.log("s.jsonl", &transcript("s", lines.map(|line| with(line, json!({"cwd": "/code/shop"})))));
    folder
}

/// The cost of `with_pause` under each lifetime, with $0.0045 of output.
const SHORT_USD: f64 = (230.0 * 3.75 + 100.0 * 0.3) / 1000.0 + 0.0045;
const LONG_USD: f64 = (120.0 * 6.0 + 210.0 * 0.3) / 1000.0 + 0.0045;

#[test]
fn a_longer_lifetime_saves_what_expired_in_a_pause_and_is_advised_for_the_project() {
    let found = findings(&with_pause("5m", (0, 120)), &["."]);
    assert_eq!(Vec::from_iter(rows(&found).iter().map(|row| &row["variant"])), ["as-run", "cache-1h"]);
    let long = row(&found, "cache-1h");
    assert_near(cost(&rows(&found)[0]), SHORT_USD, 1e-9, "as-run");
    assert_near(cost(long), LONG_USD, 1e-9, "cache-1h");
    assert_eq!(long["cost_range"], json!([long["cost_usd"], long["cost_usd"]]));
    assert_eq!(fields(long, ["cost_verdict", "basis", "modelled"]), json!(["cheaper", "same_calls", true]));
    assert_eq!(fields(&found["advice"][0], ["projects", "setting"]), json!([["shop"], r#""promptCacheTtl": "1h""#]));
}

#[test]
fn a_shorter_lifetime_writes_again_after_a_pause_and_is_not_advised() {
    let found = findings(&with_pause("1h", (110, 10)), &["."]);
    assert_near(cost(&rows(&found)[0]), LONG_USD, 1e-9, "as-run");
    assert_near(cost(row(&found, "cache-5m")), SHORT_USD, 1e-9, "cache-5m");
    assert_eq!((&row(&found, "cache-5m")["cost_verdict"], &found["advice"]), (&json!("dearer"), &json!([])));
}

/// A lead that starts a subagent of this type, and ten minutes later another. Each reads the file that the lead has read.
fn with_subagents(agent_type: &str) -> Folder {
    let reading = |line, tool| using(line, tool, "Read", json!({"file_path": "/code/SECRET.txt"}));
    let text = |tool, second| {
        let mut line = returned(tool, second, None);
        line["message"]["content"][0]["content"] = "SECRET ".repeat(1500).into();
        line
    };
    let done = |tool, agent, second| {
        with(returned(tool, second, None), json!({"toolUseResult": {"status": "completed", "agentId": agent}}))
    };
    let lead = [
        prompt("SECRET", 0),
        reading(cached("m1", 4, 0, 30, "5m"), "r1"),
        text("r1", 4),
        spawning(cached("m2", 8, 30, 4, "5m"), "t1", agent_type, "SECRET"),
        done("t1", "a1", 20),
        cached("m3", 24, 34, 1, "5m"),
        prompt("SECRET", 600),
        spawning(cached("m4", 604, 0, 36, "5m"), "t2", agent_type, "SECRET"),
        done("t2", "a2", 620),
        cached("m5", 624, 36, 1, "5m"),
    ];
    let folder = Folder::new();
    folder.log("p/s.jsonl", &transcript("s", lead));
    for (agent, tool, start) in [("a1", "r2", 8), ("a2", "r3", 604)] {
        let lines = [
            prompt("SECRET", start),
            reading(cached(&format!("{agent}-1"), start + 4, 0, 20, "5m"), tool),
            text(tool, start + 4),
            cached(&format!("{agent}-2"), start + 8, 20, 4, "5m"),
        ];
        folder.log(&format!("p/s/subagents/agent-{agent}.jsonl"), &subagent("s", agent, lines));
    }
    folder
}

#[test]
fn subagents_that_ran_one_after_another_stay_so_and_every_row_has_its_range() {
    let found = findings(&with_subagents("reviewer"), &["p"]);
    assert_near(found["conversations"][0]["rerun_cost_usd"].as_f64().unwrap(), cost(&rows(&found)[0]), 0.03, "rerun");
    for variant in ["foreground", "concurrency-1", "fresh", "sonnet-subagents", "cache-5m", "delegate-reading"] {
        assert!(found["unchanged"].as_array().unwrap().contains(&variant.into()), "{variant}");
    }
    for row in rows(&found) {
        for (figure, range) in [("cost_usd", "cost_range"), ("time_s", "time_range")] {
            let ordered = [&row[range][0], &row[figure], &row[range][1]].map(|value| value.as_f64().unwrap());
            assert!(ordered.is_sorted(), "{row}");
        }
    }
    assert!(row(&found, "background")["time_s"].as_f64() >= rows(&found)[0]["time_s"].as_f64());
    // Alone, the lead needs neither spawn, report nor second read: only its first read and its two answers.
    assert_eq!(fields(row(&found, "solo"), ["api_calls", "subagents", "cost_verdict"]), json!([3, 0, "cheaper"]));
    // The logs do not show how much of the set-up the second could have read, so that is only in the range.
    let long = row(&found, "subagent-cache-1h");
    assert_near(long["cost_change_usd"].as_f64().unwrap(), 48.0 * (6.0 - 3.75) / 1000.0, 1e-6, "writes");
    assert_eq!(long["cost_verdict"], "cannot_tell");
}

#[test]
fn another_model_is_advised_for_an_agent_type_with_its_quality_unknown() {
    let folder = with_subagents("reviewer");
    let ran = whatif(&folder, &["p", "--variant", "haiku-subagents"]).exits(0);
    ran.says("for reviewer subagents").says("model: haiku").says("quality unknown").says("--backend live");
    let found = findings(&folder, &["p", "--variant", "haiku-subagents", "--set", "agents.reviewer.model=haiku"]);
    assert_eq!((rows(&found).len(), cost(row(&found, "custom"))), (3, cost(row(&found, "haiku-subagents"))));
}

#[test]
fn a_long_stretch_of_reading_goes_to_a_subagent_and_saves_on_later_calls() {
    let mut lines = vec![prompt("Go.", 0)];
    for step in 0..60_u64 {
        let (id, second) = (format!("t{step}"), 4 * step as u32 + 4);
        let context = |step: u64| 20 + 20 * step.min(4) + step;
        let read = step.checked_sub(1).map_or(0, context);
        let line = cached(&format!("m{step}"), second, read, context(step) - read, "5m");
        lines
            .extend([using(line, &id, if step < 4 { "Grep" } else { "Bash" }, json!({})), returned(&id, second, None)]);
    }
    let folder = Folder::new();
    let found = findings(folder.log("s.jsonl", &transcript("s", lines)), &["."]);
    let delegated = row(&found, "delegate-reading");
    assert!(delegated["subagents"] == 1 && cost(delegated) < 0.85 * cost(&rows(&found)[0]), "{delegated}");
}

#[test]
fn without_a_path_it_reads_the_projects_folder() {
    let (source, folder) = (with_pause("5m", (0, 120)), Folder::new());
    whatif(&folder, &[]).exits(2).says(".claude/projects is not there");
    folder.write("home/.claude/projects/p/s.jsonl", std::fs::read(source.join("s.jsonl")).unwrap());
    whatif(&folder, &[]).exits(0).says("cache-1h");
    whatif(&folder, &[]).env("CLAUDE_CONFIG_DIR", folder.join("other")).exits(2).says("other/projects is not there");
    whatif(&folder, &["--since", "2026-12-05"]).exits(2).says("no conversation");
}

#[test]
fn bad_options_are_refused() {
    let folder = with_subagents("reviewer");
    for (option, message) in [
        ("--variant=sollo", "`solo`"),
        ("--set=script.items=3", "can change only"),
        ("--set=prompt_cache_ttl=2h", "`5m`"),
        ("--set=max_concurrent=0", "from 1"),
        ("--set=model=hiku", "no price"),
        ("--set=agents.reviwer.model=haiku", "`reviewer`"),
    ] {
        whatif(&folder, &["p", option]).exits(2).says(message);
    }
}

#[test]
fn a_model_without_a_price_gives_no_figure_and_no_verdict() {
    let folder = with_pause("5m", (0, 120));
    let log = std::fs::read_to_string(folder.join("s.jsonl")).unwrap();
    folder.write("s.jsonl", log.replace(MODEL, "other-model"));
    let found = findings(&folder, &["."]);
    let long = row(&found, "cache-1h");
    assert_eq!(fields(long, ["cost_usd", "cost_range", "cost_verdict"]), json!([null, null, "cannot_tell"]));
    assert!(long["notes"][0].as_str().unwrap().contains("no price") && found["advice"] == json!([]));
}

#[test]
fn names_stay_text_and_csv_marks_the_modelled_rows() {
    let folder = with_subagents("<b>|x");
    for format in ["html", "markdown"] {
        let page = whatif(&folder, &["p", "--format", format]).exits(0).stdout;
        assert!(page.contains("x subagents") && !page.contains("<b>"), "{format}");
    }
    let text = whatif(&folder, &["p", "--format", "csv"]).exits(0).stdout;
    let lines: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
    assert_eq!([&lines[0]["modelled"], &lines[1]["modelled"]], ["false", "true"]);
    assert!(lines[1]["cost_range_low"].parse::<f64>().unwrap() < lines[1]["cost_range_high"].parse().unwrap());
}

/// Runs `work` on `mock` under each strategy, and holds what `whatif` makes of the foreground's logs to the others.
fn predicts_mock(work: &str, solo_ratio: std::ops::Range<f64>) {
    let folder = Folder::with_scenario(&format!(
        "prompt = 'Check these.'\nsubagents = 'foreground'\n{work}
        [variants]
        foreground = {{}}
        solo.subagents = 'none'
        background.subagents = 'background'
        concurrency-1.max_concurrent = 1
        fork.start = 'fork'"
    ));
    let ran = mock(&folder, NEW).arg("--keep-logs").arg(folder.join("logs")).exits(0).json();
    let date = ran["price_date"].as_str().unwrap();
    let found = findings(&folder, &["logs/foreground-1/projects", "--price-date", date]);
    let as_run = cost(&rows(&ran)[0]);
    assert!(solo_ratio.contains(&(cost(row(&ran, "solo")) / as_run)), "{ran}");
    for real in &rows(&ran)[1..] {
        let predicted = row(&found, real["variant"].as_str().unwrap());
        assert_near(cost(predicted), cost(real), 0.1, &predicted.to_string());
        let verdict = if cost(real) < as_run { "cheaper" } else { "dearer" };
        let is_close = (cost(real) / as_run - 1.0).abs() < 0.1;
        assert!(
            predicted["cost_verdict"] == verdict || is_close && predicted["cost_verdict"] == "cannot_tell",
            "{predicted}"
        );
    }
}

#[test]
fn it_predicts_mock_where_subagents_cost_several_times_as_much() {
    let work = "model = 'claude-sonnet-5-5'\nallowed_tools = ['Bash']
        script = { items = 8, steps = [{ tool = 'Bash', result_tokens = 100 }] }";
    predicts_mock(work, 0.0..0.35);
}

#[test]
fn it_predicts_mock_where_subagents_save_half() {
    let work = "model = 'claude-opus-4-7'\ntools = ['Agent', 'Read']
        script = { items = 6, steps = [{ tool = 'Read', result_tokens = 1000, repeat = 20 }] }";
    predicts_mock(work, 2.0..4.0);
}

#[test]
fn a_stored_run_is_input_too() {
    let folder = Folder::with_scenario(
        "prompt = 'Go.'\nsubagents = 'foreground'\nscript = { items = 4, steps = [{ tool = 'Read' }] }",
    );
    let run =
        |args: &[&str]| agentfare().current_dir(&folder).args(["run", ".", "--format=json"]).args(args).exits(0).json();
    let (stored, solo) = (run(&["--out", "run"]), run(&["--set", "subagents=none"]));
    let found = findings(&folder, &["run"]);
    assert_eq!(fields(&rows(&found)[0], ["cost_usd", "modelled"]), json!([rows(&stored)[0]["cost_usd"], true]));
    assert_near(cost(row(&found, "solo")), cost(&rows(&solo)[0]), 0.1, "solo");
    whatif(&folder, &["run", "--since", "2026-01-01"]).exits(2).says("stored run");
}

#[test]
fn init_writes_a_conversation_without_its_text_that_runs_alike_on_sim_and_mock() {
    let folder = with_subagents("plugin:reviewer");
    let command = |args: &[&str]| agentfare().current_dir(&folder).args(args).exits(0);
    command(&["init", "mine", "--from", "p"]);
    let text = std::fs::read_to_string(folder.join("mine/scenario.toml")).unwrap();
    assert!(text.contains("plugin-reviewer") && !text.contains("SECRET") && !text.contains("/code"), "{text}");
    let real = folder.json(&["p"]).json();
    let (on_sim, on_mock) = (command(&["run", "mine", "--format=json"]), mock(folder.join("mine"), NEW).exits(0));
    assert_near(cost(&rows(&on_sim.json())[0]), cost(&rows(&real)[0]), 0.03, "as-run");
    for field in ["api_calls", "subagents"] {
        assert_eq!(on_sim.column(field), on_mock.column(field), "{field}");
        assert_eq!(on_sim.column(field)[0], rows(&real)[0][field]);
    }
    command(&["sweep", "mine", "--set", "script.item_count=1..3"]).says("solo");
    agentfare().current_dir(&folder).args(["init", "other", "--from", "missing"]).exits(2);
    assert!(!folder.join("other").exists());
}

//! `agentfare calibrate`, on logs whose figures are known.

use std::process::Command;

use serde_json::{Value, json};

use crate::desk::Desk;
use crate::import::logs::*;
use crate::support::{Exits, NEW, Ran, agentfare};
use crate::upstream::{self, Reply, Upstream, says};

fn calibrate(folder: &Folder, path: &str) -> Command {
    let mut command = agentfare();
    command.current_dir(folder).args(["calibrate", path, "--out", "fit.toml"]);
    command
}

fn figure(ran: &Ran, key: &str) -> Value {
    ran.json()["rows"].as_array().unwrap().iter().find(|row| row["figure"] == key).expect(key).clone()
}

/// Conversations of 25 calls that wait 2 s and write 50 tokens a second, each followed by a command of 3 s.
fn conversations(count: u32, response: Value) -> Folder {
    let folder = Folder::new();
    for session in 0..count {
        let (mut lines, mut second) = (vec![prompt("Go.", 0)], 0);
        for number in 0..25 {
            let (id, seconds) = (format!("m{session}-{number}"), 1 + number % 5);
            second += 2 + seconds;
            let answer = saying(call(&id, second, 10, u64::from(seconds) * 50), response.clone());
            lines.extend([using(answer, &id, "Bash", json!({})), returned(&id, second + 3, None)]);
            second += 3;
        }
        folder.log(&format!("logs/{session}.jsonl"), &transcript(&format!("s{session}"), lines));
    }
    folder
}

#[test]
fn a_known_latency_is_found_and_a_scenario_runs_on_the_file() {
    let folder = conversations(4, json!({}));
    let ran = calibrate(&folder, "logs").arg("--format=json").exits(0);
    for (key, right) in [
        ("models.claude-sonnet-4-6.first_token_ms", 2000.0),
        ("models.claude-sonnet-4-6.output_tokens_per_s", 50.0),
        ("tools.Bash.duration_ms", 3000.0),
        ("work.calls_per_response", 1.0),
    ] {
        assert_eq!(
            fields(&figure(&ran, key), ["value", "calls", "error", "source"]),
            json!([right, 100, 0.0, "fitted"])
        );
    }
    assert_eq!(figure(&ran, "work.brief_tokens")["source"], "default");
    let family = figure(&ran, "models.sonnet.output_tokens_per_s");
    assert_eq!(fields(&family, ["value", "calls", "source"]), json!([50.0, 0, "assumed"]));
    for (format, text) in [("table", "Fitted to 100 calls in 4"), ("csv", "tools.Bash.duration_ms,fitted,3000")] {
        calibrate(&folder, "logs").args(["--format", format]).exits(0).says(text);
    }

    agentfare().arg("init").arg(folder.join("demo")).exits(0);
    let run = || {
        let mut command = agentfare();
        command.arg("run").arg(folder.join("demo")).arg("--format=json");
        command
    };
    std::fs::rename(folder.join("fit.toml"), folder.join("demo/fit.toml")).unwrap();
    assert_ne!(run().arg("--set=calibration=fit.toml").exits(0).column("time_s"), run().exits(0).column("time_s"));
    folder.write("demo/fit.toml", "models.opus.output_tokens_per_s = inf");
    run().arg("--set=calibration=fit.toml").exits(2).says("models.opus.output_tokens_per_s");
}

#[test]
fn placeholders_and_too_few_calls_keep_the_defaults() {
    let key = "models.claude-sonnet-4-6.output_tokens_per_s";
    let placeholders = calibrate(&conversations(4, json!({"stop_reason": null})), "logs").arg("--format=json").exits(0);
    assert_eq!(placeholders.json()["inexact_calls"], 100);
    let sources =
        [key, "work.output_tokens", "tools.Bash.duration_ms"].map(|key| figure(&placeholders, key)["source"].take());
    assert_eq!(sources, ["default", "default", "fitted"]);

    let few = calibrate(&conversations(1, json!({})), "logs").arg("--format=json").exits(0);
    assert_eq!(figure(&few, key)["source"], "default");
    assert_eq!(fields(&figure(&few, "tools.Bash.duration_ms"), ["source", "error"]), json!(["fitted", null]));
}

#[test]
fn a_stored_import_gives_the_file_of_its_logs_and_a_modelled_run_is_refused() {
    let folder = conversations(3, json!({"model": "glm-4.6"}));
    folder.json(&["logs", "--out", "run"]);
    let [of_logs, of_run] = ["logs", "run"].map(|path| {
        calibrate(&folder, path).exits(0);
        std::fs::read_to_string(folder.join("fit.toml")).unwrap()
    });
    assert!(of_logs == of_run && of_logs.contains("[models.\"glm-4.6\"]"), "{of_logs}{of_run}");
    agentfare().args(["run", "scenarios/orders", "--out"]).arg(folder.join("sim")).exits(0);
    calibrate(&folder, "sim").exits(2).says("its figures are modelled");
}

#[test]
fn a_live_run_gives_its_sizes() {
    let desk = Desk::new();
    let upstream = Upstream::start(|asked| match asked.turn() {
        turn @ ..10 => Reply::Says(Vec::from_iter(
            (0..2).map(|half| upstream::call("Bash", json!({"command": format!("echo {turn} {half}; seq 1000 1199")}))),
        )),
        _ => says("Done."),
    });
    upstream.live(&desk.scenario(), NEW, &desk.run()).args(["--trials=2", "--budget=9"]).exits(0);
    let ran = calibrate(&Folder::new(), desk.run().to_str().unwrap()).arg("--format=json").exits(0);
    assert_eq!(fields(&figure(&ran, "work.calls_per_response"), ["value", "calls"]), json!([2.0, 20]));
    let result = figure(&ran, "tools.Bash.result_tokens");
    assert!(result["calls"] == 40 && (400.0..800.0).contains(&result["value"].as_f64().unwrap()), "{result}");
}

#[test]
fn only_a_calibration_is_overwritten() {
    let folder = conversations(3, json!({}));
    std::fs::write(folder.join("fit.toml"), "prompt = 'Mine.'").unwrap();
    calibrate(&folder, "logs").exits(2).says("exists and is not a calibration");
    assert_eq!(std::fs::read_to_string(folder.join("fit.toml")).unwrap(), "prompt = 'Mine.'");
}

//! `run` on the real CLI, with the scripted model.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Exits, Folder, NEW, OLD, Ran, agentfare, claude, mock};

const ORDERS: &str = "scenarios/orders";

fn figures(ran: &Ran, field: &str) -> Vec<f64> {
    ran.column(field).as_array().unwrap().iter().map(|figure| figure.as_f64().unwrap()).collect()
}

#[test]
fn orders_costs_what_the_cli_itself_counts_whatever_the_number_of_jobs() {
    let ran = mock(ORDERS, NEW).args(["--jobs", "1"]).exits(0);
    assert_eq!(ran.column("variant"), json!(["solo", "foreground", "background", "concurrency-1"]));
    assert_eq!(ran.column("results"), json!([1, 1, 4, 4]));
    assert_eq!(ran.column("subagents"), json!([0, 3, 3, 3]));
    assert_eq!(ran.column("cost_usd"), ran.column("client_cost_usd"));
    assert_eq!(mock(ORDERS, NEW).args(["--jobs", "4"]).exits(0).stdout, ran.stdout);
}

#[test]
fn orders_on_the_older_cli_is_within_a_tenth_of_the_published_measurement() {
    let ran = mock(ORDERS, OLD).exits(0);
    assert_eq!(ran.column("results"), json!([1, 1, 4, 4]));
    for (field, published) in [("time_s", [10.4, 19.9]), ("client_cost_usd", [0.0145, 0.0484])] {
        for (ours, theirs) in figures(&ran, field).into_iter().zip(published) {
            assert!((ours / theirs - 1.0).abs() < 0.1, "{field}: {ours} against {theirs}");
        }
    }
}

#[test]
fn five_items_of_three_steps_in_the_foreground_are_22_calls() {
    let sets = ["--set", "script.item_count=5", "--set", "script.step_count=3", "--variant", "foreground"];
    assert_eq!(mock(ORDERS, NEW).args(sets).exits(0).column("api_calls"), json!([22]));
}

const READING: &str = r#"
prompt = "Review each module."
model = "claude-sonnet-5-5"
system_prompt = "You lead reviews."
tools = ["Agent", "Read"]
agents.reviewer = { description = "Reviews one module.", prompt = "Review it.", tools = ["Read"] }
script.items = 12
script.steps = [{ tool = "Read", input = { file_path = "{workspace}/{item}.rs" } }]
"#;

fn reading(more: &str) -> Folder {
    let folder = Folder::with_scenario(&format!("{READING}{more}"));
    (1..=12).for_each(|item| drop(folder.write(&format!("workspace/item-{item}.rs"), format!("// module {item}\n"))));
    folder
}

#[test]
fn a_dozen_items_under_a_cap_of_three_are_all_read() {
    let folder = reading(
        "max_concurrent = 3\n\
         expect = { subagents = 12, peak_concurrency = 3, agents.reviewer = { called = ['Read'], sent = ['// module'] } }\n\
         variants = { foreground.subagents = 'foreground', background.subagents = 'background' }",
    );
    assert_eq!(mock(&folder, NEW).exits(0).column("subagents"), json!([12, 12]));
}

#[test]
fn work_that_cannot_be_done_never_passes_for_cheap() {
    let folder = reading("");
    fs::remove_file(folder.join("workspace/item-2.rs")).unwrap();
    mock(&folder, NEW)
        .args(["--set", "script.items=2"])
        .exits(1)
        .says("reviewer can use Read")
        .says("returned an error for {\"file_path\":\"${agentfare:workspace}/item-2.rs\"}");
}

#[test]
fn a_workspaces_settings_cannot_send_calls_around_the_gateway() {
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    other.set_nonblocking(true).unwrap();
    let url = format!("http://{}", other.local_addr().unwrap());
    let folder = reading("subagents = 'foreground'\n");
    let env = json!({"ANTHROPIC_BASE_URL": url, "HTTP_PROXY": url, "http_proxy": url, "NO_PROXY": "", "no_proxy": ""});
    for name in ["settings.json", "settings.local.json"] {
        folder.write(&format!("workspace/.claude/{name}"), json!({"env": env}).to_string());
    }
    for version in [NEW, OLD] {
        assert_eq!(mock(&folder, version).args(["--set", "script.items=1"]).exits(0).column("api_calls"), json!([4]));
    }
    assert_eq!(other.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn a_git_revision_and_a_setup_command_make_the_workspace() {
    let folder = reading(
        "workspace = { git = 'workspace', revision = 'HEAD' }\nsetup = 'echo set up >> item-1.rs'\nsubagents = 'none'\n\
         expect.agents.lead = { sent = ['module 1', 'set up'], not_sent = ['uncommitted'] }",
    );
    let git = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a";
    std::process::Command::new("sh").args(["-c", git]).current_dir(folder.join("workspace")).exits(0);
    folder.write("workspace/item-1.rs", "uncommitted");
    mock(&folder, NEW).args(["--set", "script.items=1"]).exits(0);
    assert_eq!(fs::read_to_string(folder.join("workspace/item-1.rs")).unwrap(), "uncommitted");
}

#[test]
fn a_model_without_a_price_is_unknown_until_a_price_file_names_it() {
    let folder = Folder::new();
    let run = || {
        let mut command = agentfare();
        command.args(["run", ORDERS, "--variant", "solo", "--set", "model=claude-novel-9", "--format", "json"]);
        command
    };
    assert_eq!(run().exits(0).column("cost_usd"), json!([null]));
    let prices = folder.write("prices.toml", "[[model]]\nid = 'claude-novel-9'\ninput = 0\noutput = 1\ncache_read = 0");
    let ran = run().arg("--prices").arg(prices).exits(0);
    assert_eq!(figures(&ran, "cost_usd")[0], ran.json()["rows"][0]["tokens"]["output"].as_f64().unwrap() / 1e6);
}

#[test]
fn a_missing_cli_is_named_with_the_way_out() {
    let run = || {
        let mut command = agentfare();
        command.env("PATH", "/nowhere").args(["run", ORDERS, "--backend", "mock"]);
        command
    };
    run().exits(2).says("no `claude` on PATH").says("--claude 2.1.358");
    run().args(["--claude", "/nowhere/claude"]).exits(2).says("no program at /nowhere/claude");
    let cache = Folder::new();
    run().env("XDG_CACHE_HOME", &*cache).args(["--claude", "2.1.358"]).exits(2).says("needs `npm`");
}

/// A CLI that is the real one for the variant `solo`, and otherwise runs `script`.
fn breaking_cli(folder: &Folder, script: &str) -> std::process::Command {
    let real = claude(NEW).display().to_string();
    let cli =
        folder.program("cli", &format!("case $AGENTFARE_VARIANT in solo | '') exec '{real}' \"$@\";; esac\n{script}"));
    let mut command = agentfare();
    command
        .args(["run", ORDERS, "--backend", "mock", "--jobs", "1", "--claude"])
        .arg(cli)
        .arg("--out")
        .arg(folder.join("run"));
    command
}

fn stored_rows(folder: &Folder) -> Value {
    let ran = agentfare().arg("report").arg(folder.join("run")).args(["--format", "json"]).exits(0);
    json!([ran.column("results"), ran.column("failed")])
}

/// A script that starts a child and waits. Both hold `pipe` open, so its end shows that both are gone.
fn hanging(pipe: &Path) -> String {
    std::process::Command::new("mkfifo").arg(pipe).exits(0);
    format!("exec 9> '{}'\necho '{{}}'\nsleep 600 &\nwait", pipe.display())
}

#[test]
fn a_cli_that_dies_is_quoted_and_finished_trials_are_kept() {
    let folder = Folder::new();
    breaking_cli(&folder, "echo out of memory >&2; exit 7").exits(3).says("exit status: 7").says("out of memory");
    assert_eq!(stored_rows(&folder), json!([[1, null, null, null], [0, 1, 0, 0]]));
}

#[test]
fn a_cli_that_hangs_times_out_and_leaves_no_process() {
    let folder = Folder::new();
    let pipe = folder.join("pipe");
    let mut command = breaking_cli(&folder, &hanging(&pipe));
    let reader = std::thread::spawn(|| fs::read(pipe).unwrap());
    command.args(["--variant", "foreground", "--set", "timeout_s=2"]).exits(3).says("timed out after 2 s");
    assert!(reader.join().unwrap().is_empty());
}

#[test]
fn ctrl_c_keeps_finished_trials_and_leaves_no_process() {
    let folder = Folder::new();
    let pipe = folder.join("pipe");
    let child = breaking_cli(&folder, &hanging(&pipe)).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut held = fs::File::open(&pipe).unwrap();
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    Ran::from(child.wait_with_output().unwrap()).exited(3).says("interrupted");
    assert_eq!(std::io::copy(&mut held, &mut std::io::sink()).unwrap(), 0);
    assert_eq!(stored_rows(&folder), json!([[1, null, null, null], [0, 1, 0, 0]]));
}

#[test]
fn a_stored_run_holds_no_request_text_unless_asked_to() {
    let folder = Folder::new();
    let holds_environment = |flags: &[&str], name: &str| {
        mock(ORDERS, NEW).args(["--variant", "solo", "--out"]).arg(folder.join(name)).args(flags).exits(0);
        let files = walkdir::WalkDir::new(folder.join(name)).into_iter().map(|entry| entry.unwrap().into_path());
        files.filter_map(|path| fs::read_to_string(path).ok()).any(|text| text.contains("/home/user/project"))
    };
    assert!(!holds_environment(&[], "plain"));
    assert!(holds_environment(&["--keep-requests"], "kept"));
}

#[test]
fn a_plugin_costs_the_same_wherever_its_scenario_lies() {
    let elsewhere = Folder::new();
    let copy = elsewhere.join("a-folder-with-a-rather-long-name");
    std::process::Command::new("cp").arg("-R").arg(crate::support::root().join("scenarios")).arg(&copy).exits(0);
    let tokens = |scenarios: &Path| mock(scenarios.join("plugins"), NEW).exits(0).column("tokens");
    assert_eq!(tokens(&copy), tokens(Path::new("scenarios")));
}

//! The example programs on the real SDKs. `.ci/sdk` installs those, and names their folder in `AGENTFARE_SDKS`.

#[path = "../cli/desk.rs"]
mod desk;
#[path = "../cli/support.rs"]
mod support;
#[path = "../cli/upstream.rs"]
mod upstream;

use std::path::PathBuf;
use std::sync::Arc;

use desk::{Desk, repeats, trials};
use serde_json::json;
use support::{Exits, NEW, OLD, agentfare, claude, mock};
use tokio::sync::Barrier;
use upstream::{Part, Reply, Upstream, call, says, spawn, text};

const SHOPS: [&str; 3] = ["Lisbon", "Oslo", "Quito"];

fn installed(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("AGENTFARE_SDKS").expect("run these tests through .ci/sdk")).join(path)
}

/// A lead whose three clerks each use the program's own tool, and report together once the lead has fallen idle.
fn upstream() -> Upstream {
    let together = Part::Meet(Arc::new(Barrier::new(SHOPS.len() + 1)));
    Upstream::start(move |asked| {
        let brief = |shop: &str| format!("Check {shop}.");
        Reply::Says(match (SHOPS.into_iter().find(|shop| asked.opens_with(&brief(shop))), asked.turn()) {
            (Some(shop), 0) => vec![call("mcp__stock__count", json!({"shop": shop}))],
            (Some(shop), _) => vec![together.clone(), Part::WaitMs(500), text(format!("{shop} is counted."))],
            (None, 0) => SHOPS.map(|shop| spawn("clerk", &brief(shop))).into(),
            (None, 1) => vec![together.clone(), text("They are counting.")],
            (None, _) => return says("Nineteen."),
        })
    })
}

fn is_recorded_and_replayed(program: [PathBuf; 2], version: &str) {
    claude(version);
    let (desk, upstream) = (Desk::new(), upstream());
    let mut record = upstream.record(&desk.run());
    record.env("HOME", desk.path("")).current_dir(desk.path(""));
    let recorded = record.args(["--claude", version, "--"]).args(&program).exits(0);
    recorded.says("Nineteen.");
    let report = agentfare().arg("report").arg(desk.run()).arg("--format=json").exits(0);
    assert_eq!(report.column("cost_usd"), json!([upstream.bill()]));
    assert_eq!(report.column("results"), json!([recorded.stdout.lines().count()]));
    let trial = trials(&desk.run()).remove(0);
    assert_eq!((trial.notices.len(), trial.tools.len()), (3, 6));
    assert!(trial.tools.iter().all(|tool| tool.outcome.is_some_and(|outcome| !outcome.is_error())));
    drop(upstream);

    for _ in 0..repeats(3) {
        let (elsewhere, mut replay) = (Desk::new(), agentfare());
        replay.env("HOME", elsewhere.path("")).current_dir(elsewhere.path("")).arg("replay").arg(desk.run());
        assert_eq!(replay.arg("--").args(&program).exits(0).stdout, recorded.stdout);
    }
}

#[test]
fn a_program_on_the_python_sdk_is_recorded_and_replayed() {
    is_recorded_and_replayed([installed("python/bin/python3"), support::root().join("examples/python/agent.py")], OLD);
}

#[test]
fn a_program_on_the_typescript_sdk_is_recorded_and_replayed() {
    is_recorded_and_replayed([which::which("node").unwrap(), installed("typescript/agent.js")], NEW);
}

#[test]
fn a_program_is_compared_under_the_four_variants() {
    let (desk, path) = (Desk::new(), installed("python/bin"));
    let ran = mock("examples/python", NEW).env("PATH", &path).arg("--out").arg(desk.run()).exits(0);
    assert_eq!(ran.column("variant"), json!(["solo", "foreground", "background", "concurrency-1"]));
    assert_eq!(ran.column("subagents"), json!([0, 3, 3, 3]));
    assert_eq!(ran.column("peak_concurrency"), json!([0, 3, 3, 1]));
    assert_eq!(ran.column("results"), json!([1, 1, 4, 4]));
    assert_eq!(ran.column("cost_usd"), ran.column("client_cost_usd"));

    let mut replay = agentfare();
    replay.env("PATH", path).args(["run", "examples/python", "--backend=replay", "--format=json", "--from"]);
    let replayed = replay.arg(desk.run()).exits(0);
    for field in ["cost_usd", "results", "api_calls", "time_s"] {
        assert_eq!(replayed.column(field), ran.column(field), "{field}");
    }
}

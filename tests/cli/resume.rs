//! Which changes let a live run resume, and which make its trials stale.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::desk::{Desk, ask};
use crate::support::{Exits, Folder, NEW, agentfare, claude, root};
use crate::upstream::{KEY, Reply, Upstream, says};
use crate::workspace::{GIT, sh};

/// A scenario whose program makes one call.
fn scenario(keys: &str) -> Folder {
    let folder = Folder::with_scenario(&format!("command = 'sh \"$AGENTFARE_SCENARIO/agent.sh\"'\n{keys}"));
    folder.write("agent.sh", ask("Go.") + " -f");
    folder
}

fn edit(folder: &Folder, old: &str, new: &str) {
    folder.write("scenario.toml", fs::read_to_string(folder.join("scenario.toml")).unwrap().replace(old, new));
}

/// A live command in the scenario's folder, without `--out`.
fn live(command: &str, upstream: &Upstream, folder: &Folder) -> Command {
    claude(NEW);
    let mut live = agentfare();
    live.env("ANTHROPIC_API_KEY", KEY).current_dir(folder);
    live.args([command, ".", "--backend=live", "--format=json", "--claude", NEW, "--upstream", &upstream.url]);
    live
}

/// An upstream whose credit runs out at call number `at`, for that call only.
fn failing_once(at: usize) -> Upstream {
    let calls = AtomicUsize::new(0);
    Upstream::start(move |_| match calls.fetch_add(1, Ordering::Relaxed) == at {
        true => Reply::Refusal(400, "Your credit balance is too low."),
        false => says("Twelve."),
    })
}

fn runs(folder: &Folder) -> usize {
    fs::read_dir(folder.join("agentfare-runs")).unwrap().count()
}

#[test]
fn a_sweep_without_a_folder_resumes() {
    let (folder, upstream) = (scenario(""), failing_once(2));
    let sweep = || {
        let mut sweep = live("sweep", &upstream, &folder);
        sweep.arg("--set=max_turns=1..3");
        sweep
    };
    sweep().exits(3);
    sweep().exits(0);
    assert_eq!((upstream.calls().len(), runs(&folder)), (4, 1));
}

#[test]
fn what_does_not_reach_the_client_can_change_and_the_trials_are_judged_again() {
    let keys = "workspace = '.'\nfinding = 'Old.'\ntimeout_s = 60\nexpect.answer_contains = ['Eleven']";
    let (folder, upstream) = (scenario(keys), failing_once(1));
    folder.write(".gitignore", "build/\n");
    folder.write("server.log", "Started.\n");
    let run = |output: &str| {
        let mut run = live("run", &upstream, &folder);
        run.arg("--trials=2").stderr(fs::File::create(folder.join(output)).unwrap());
        run
    };
    run("first.txt").exits(3);
    for (old, new) in [("Old.", "New."), ("60", "90"), ("Eleven", "Twelve")] {
        edit(&folder, old, new);
    }
    folder.write("build/output", "Ignored.");
    folder.write("server.log", "Started.\nStill running.\n");
    run("second.txt").exits(0);
    assert_eq!((upstream.calls().len(), runs(&folder)), (3, 1));
    let stored = fs::read_dir(folder.join("agentfare-runs")).unwrap().next().unwrap().unwrap().path();
    let report = agentfare().arg("report").arg(stored).exits(0);
    assert!(!report.stdout.contains("Eleven"), "{}", report.stdout);
}

#[test]
fn a_text_that_a_finished_trial_was_not_searched_for_is_unknown() {
    let (folder, upstream) = (scenario(""), Upstream::start(|_| says("Twelve.")));
    live("run", &upstream, &folder).arg("--out=run").exits(0);
    for _ in 0..2 {
        live("run", &upstream, &folder)
            .args(["--out=run", "--set=expect.agents.lead.not_sent=['Go']"])
            .exits(1)
            .says("unknown");
    }
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn variants_can_be_added_to_a_run_and_left_out_of_it() {
    let (folder, upstream) = (scenario("[variants.a]\n[variants.b]"), Upstream::start(|_| says("Twelve.")));
    let run = |more: &[&str]| live("run", &upstream, &folder).arg("--out=run").args(more).exits(0).column("variant");
    assert_eq!(
        [run(&["--variant=a"]), run(&[]), run(&["--variant=b"])],
        [json!(["a"]), json!(["a", "b"]), json!(["b"])]
    );
    assert_eq!(upstream.calls().len(), 2);
}

#[test]
fn a_change_to_anything_that_a_trial_is_made_from_is_named_before_more_is_spent() {
    let cases = [
        (
            "workspace = { git = 'repo', revision = 'HEAD' }",
            "cd repo; echo 2 > a; git commit -qam 2",
            "the workspace's commit",
        ),
        ("workspace = 'repo'", "cd repo; git commit --allow-empty -qm 2", "the workspace's commit"),
        ("workspace = 'repo'", "echo 2 > repo/a", "a in the workspace"),
        ("workspace = 'repo'", "echo other > repo/input.log", "input.log in the workspace"),
        ("plugins = ['repo']", "echo 2 > repo/a", "a in the plugin repo"),
        ("", "echo ' -s' >> agent.sh", "agent.sh"),
        ("", "echo true > imported.sh", "imported.sh"),
        ("setup = 'cat $AGENTFARE_SCENARIO/repo/a'", "echo 2 > repo/a", "repo/a"),
        ("prompt_suffix = 'One.'", "sed -i.old s/One/Two/ scenario.toml", "`prompt_suffix`"),
    ];
    for (keys, change, named) in cases {
        let (folder, upstream) = (scenario(keys), failing_once(1));
        sh(
            &folder,
            &format!("{GIT} mkdir repo; cd repo; git init -q; echo 1 | tee a input.log; git add .; git commit -qm 1"),
        );
        let run = || {
            let mut run = live("run", &upstream, &folder);
            run.arg("--trials=2");
            run
        };
        run().exits(3);
        sh(&folder, &format!("{GIT} {change}"));
        let first = fs::read_dir(folder.join("agentfare-runs")).unwrap().next().unwrap().unwrap().path();
        run().arg("--out").arg(first).exits(2).says(named);
        assert_eq!(upstream.calls().len(), 2, "{change}");
        run().exits(0).says("Starting a new run").says(named);
        assert_eq!((upstream.calls().len(), runs(&folder)), (4, 2), "{change}");
    }
}

#[test]
fn a_commit_during_a_run_reaches_none_of_its_trials() {
    let line =
        format!("{GIT} grep 1 a && cd $AGENTFARE_SCENARIO/repo && echo 2 > a && git commit --allow-empty -qam 2");
    let folder =
        Folder::with_scenario(&format!("command = '''{line}'''\nworkspace = {{ git = 'repo', revision = 'HEAD' }}"));
    sh(&folder, &format!("{GIT} mkdir repo; cd repo; git init -q; echo 1 > a; git add .; git commit -qm 1"));
    let upstream = Upstream::start(|_| says("Twelve."));
    assert_eq!(live("run", &upstream, &folder).arg("--trials=2").exits(0).column("failed"), json!([0]));
}

#[test]
fn a_trial_that_the_api_failed_is_superseded_by_its_rerun() {
    let (desk, upstream) = (Desk::with("", "[variants.a]\n[variants.b]"), failing_once(1));
    upstream.live(&desk.scenario(), NEW, &desk.run()).exits(3);
    let ran = upstream.live(&desk.scenario(), NEW, &desk.run()).exits(0);
    assert_eq!((ran.column("trials"), ran.column("failed")), (json!([1, 1]), json!([0, 0])));
    ran.says("1 trial stopped and run again");
    assert!(!agentfare().arg("report").arg(desk.run()).exits(0).stdout.contains("not ranked"));
}

#[test]
fn an_unfinished_run_of_the_first_release_resumes_with_a_longer_time_limit() {
    let (folder, upstream) = (Folder::new(), Upstream::start(|_| says("Twelve.")));
    Command::new("cp").arg("-R").arg(root().join("tests/unfinished-run/.")).arg(&*folder).exits(0);
    let run =
        |set: &str, code| live("run", &upstream, &folder).args(["--out=run", "--trials=2", "--set", set]).exits(code);
    run("max_turns=3", 2).says("differs in a setting");
    assert_eq!(run("timeout_s=60", 0).column("failed"), json!([0]));
    run("timeout_s=90", 0);
    assert_eq!(upstream.calls().len(), 1);
}

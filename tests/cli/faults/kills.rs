//! Killing a live run, and resuming it.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use agentfare::trial::{Count, Ending, Trial};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::json;

use super::{ended, start};
use crate::desk::{Desk, LOOK, ask, repeats, shell, trials};
use crate::support::{Exits, NEW, agentfare, claude};
use crate::upstream::{KEY, Part, Reply, Upstream, call, text};

fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

/// A CLI that holds the desk's pipe `alive` open, as does everything that it starts.
fn tethered_cli(desk: &Desk) -> PathBuf {
    Command::new("mkfifo").arg(desk.path("alive")).exits(0);
    let (alive, cli) = (desk.path("alive"), claude(NEW));
    let script = format!("#!/bin/sh\nexec '{}' \"$@\" 9<>'{}'\n", cli.display(), alive.display());
    std::fs::write(desk.path("cli"), script).unwrap();
    std::fs::set_permissions(desk.path("cli"), std::fs::Permissions::from_mode(0o755)).unwrap();
    desk.path("cli")
}

/// Returns once nothing holds the pipe any more.
fn assert_no_client_is_left(desk: &Desk) {
    let (done, waited) = std::sync::mpsc::channel();
    // Opening for reading alone would wait for a writer.
    let writer = std::fs::File::options().read(true).write(true).open(desk.path("alive")).unwrap();
    let mut reader = std::fs::File::open(desk.path("alive")).unwrap();
    drop(writer);
    std::thread::spawn(move || done.send(reader.read_to_end(&mut Vec::new())));
    waited.recv_timeout(Duration::from_secs(30)).expect("a client has outlived agentfare").unwrap();
}

#[test]
fn a_run_killed_at_random_moments_loses_nothing_and_pays_for_no_trial_twice() {
    let upstream = Upstream::start(|asked| {
        Reply::Says(vec![Part::WaitMs(40), if asked.turn() == 0 { call(LOOK, json!({})) } else { text("Twelve.") }])
    });
    let (desk, kills) = (Desk::new(), repeats(5));
    let (cli, wanted) = (tethered_cli(&desk), kills + 2);
    let run = || {
        let mut command = agentfare();
        command.env("ANTHROPIC_API_KEY", KEY).env("TMPDIR", desk.path("")).current_dir(desk.path(""));
        command.args(["run", ".", "--backend=live", "--budget=100", "--upstream", &upstream.url, "--claude"]);
        command.arg(&cli).arg(format!("--trials={wanted}"));
        command
    };
    let folder = || std::fs::read_dir(desk.path("agentfare-runs")).unwrap().map(|entry| entry.unwrap().path());
    let (mut random, mut kept) = (ChaCha8Rng::seed_from_u64(1), Vec::<Trial>::new());
    for round in 0..kills {
        let (before, child) = (upstream.calls().len(), start(&mut run()));
        let how = [Signal::SIGKILL, Signal::SIGTERM, Signal::SIGKILL, Signal::SIGINT][round % 4];
        // A shell's background job ignores SIGINT until it has a handler, so that signal waits for a call.
        let least = usize::from(round == 0 || how == Signal::SIGINT);
        // The moment is counted from a call, so that it falls in the same part of the run on any machine.
        upstream.wait_for_calls(before + least.max(random.next_u32() as usize % 3));
        std::thread::sleep(Duration::from_millis(random.next_u64() % 80));
        signal(&child, how);
        let ran = ended(child);
        assert!(matches!(ran.code, None | Some(3)), "round {round} ended with {:?}: {}", ran.code, ran.stderr);
        assert_no_client_is_left(&desk);

        let now = trials(&folder().next().unwrap());
        assert!(kept.iter().all(|trial| now.contains(trial)), "round {round} lost or changed a trial");
        assert!(now.iter().map(|trial| trial.calls.len()).sum::<usize>() >= upstream.calls().len());
        kept = now;
    }
    run().exits(0);
    assert_eq!(folder().count(), 1);
    let all = trials(&folder().next().unwrap());
    let finished: Vec<_> = all.iter().filter(|trial| trial.is_complete()).map(|trial| trial.number as usize).collect();
    assert_eq!(finished, (1..=wanted).collect::<Vec<_>>());
}

#[test]
fn a_call_in_flight_is_of_unknown_cost_and_counts_against_the_resumed_budget() {
    let (desk, upstream) = (Desk::new(), Upstream::start(|_| Reply::Says(vec![Part::Hang])));
    let run = || upstream.live(&desk.scenario(), NEW, &desk.run());
    let child = start(run().env("TMPDIR", desk.path("")));
    upstream.wait_for_calls(1);
    run().exits(2).says("another agentfare command is writing");
    signal(&child, Signal::SIGKILL);
    ended(child);
    let trial = trials(&desk.run()).remove(0);
    assert_eq!((&trial.ending, &trial.calls[0].count), (&Ending::Interrupted, &Count::Unknown));
    let report = agentfare().arg("report").arg(desk.run()).arg("--format=json").output().unwrap();
    assert_eq!(crate::support::Ran::from(report).column("cost_usd"), json!([null]));
    run().arg("--budget=0.001").exits(3).says("The budget is reached");
    run().arg("--set=prompt=Other.").exits(2).says("another scenario");
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn a_killed_run_leaves_no_temporary_folder() {
    let (desk, upstream) = (Desk::new(), Upstream::start(|_| Reply::Says(vec![Part::Hang])));
    for folder in ["tmp", "workspace"] {
        std::fs::create_dir(desk.path(folder)).unwrap();
    }
    let child = start(upstream.live(&desk.scenario(), NEW, &desk.run()).env("TMPDIR", desk.path("tmp")));
    upstream.wait_for_calls(1);
    let folders = || std::fs::read_dir(desk.path("tmp")).unwrap().count();
    assert!(folders() > 0);
    signal(&child, Signal::SIGKILL);
    ended(child);
    // Nothing but the folders themselves tells when another process has removed them.
    let began = std::time::Instant::now();
    while folders() > 0 {
        assert!(began.elapsed() < Duration::from_secs(30), "a folder has outlived agentfare");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_recorded_command_and_its_children_end_with_agentfare() {
    for (how, code) in [(Signal::SIGKILL, None), (Signal::SIGTERM, Some(3))] {
        let (desk, upstream) = (Desk::new(), Upstream::start(|_| Reply::Says(vec![Part::Hang])));
        let line = format!("mkfifo alive; exec 9<>alive >/dev/null 2>&1; trap '' TERM; sleep 300 & {}", ask("Go."));
        let mut record = upstream.record(&desk.run());
        let child = start(record.env("TMPDIR", desk.path("")).current_dir(desk.path("")).args(shell(&line)));
        upstream.wait_for_calls(1);
        signal(&child, how);
        assert_eq!(ended(child).code, code);
        assert_no_client_is_left(&desk);
        assert_eq!(trials(&desk.run())[0].calls.len(), 1);
    }
}

//! A disk that fills, a folder that cannot be written, and a reader that has gone.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::desk::{Desk, alone, ask, shell, trials};
use crate::support::{Exits, NEW};
use crate::upstream::{Upstream, says};

/// `command` with other words in place of its program.
fn through(words: &[&str], command: &Command) -> Command {
    let mut wrapped = Command::new(words[0]);
    wrapped.args(&words[1..]).args(command.get_args()).env_clear();
    wrapped.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    wrapped
}

#[test]
fn a_full_disk_stops_the_spending_and_leaves_a_run_that_opens() {
    let (desk, upstream) = (Desk::new(), Upstream::start(|_| says("Words. ".repeat(200))));
    let mut record = upstream.record(&desk.run());
    record.args(shell(&format!("for i in $(seq 50); do {}; done > /dev/null", ask("Go."))));
    // A limit on the size of files fails writes as a full disk does, and needs no privilege.
    let limited = ["/bin/sh", "-c", "trap '' XFSZ; ulimit -f 16; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_agentfare")];
    through(&limited, &record).exits(3).says("cannot write").says("Spent $");
    let paid = upstream.calls().len();
    assert!((1..50).contains(&paid));
    assert_eq!(trials(&desk.run())[0].calls.len(), paid);
}

#[test]
fn a_read_only_folder_is_refused_before_anything_is_spent() {
    let (desk, upstream) = (Desk::new(), Upstream::start(alone));
    let mut record = upstream.record(&desk.run());
    // Nothing is read-only to root, who therefore runs a copy as another user.
    Command::new("cp").arg(env!("CARGO_BIN_EXE_agentfare")).arg(desk.path("agentfare")).exits(0);
    let mut record = through(&[desk.path("agentfare").to_str().unwrap()], record.args(shell(&ask("Go."))));
    if std::fs::metadata(desk.path("")).unwrap().uid() == 0 {
        record.uid(65534);
    }
    let permit = |mode| std::fs::set_permissions(desk.path(""), std::fs::Permissions::from_mode(mode)).unwrap();
    permit(0o555);
    record.exits(2).says("cannot write a run to").says("Permission denied");
    permit(0o755);
    assert!(upstream.asked().is_empty());
}

#[test]
fn a_closed_pipe_costs_no_trial() {
    let (desk, upstream) = (Desk::new(), Upstream::start(alone));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    upstream.live(&desk.scenario(), NEW, &desk.run()).stdout(writer.try_clone().unwrap()).stderr(writer).exits(0);
    assert!(trials(&desk.run())[0].is_complete());
}

//! Fetching the CLI through an `npm` that fails, is killed or is wanted twice.

use std::process::Command;

use super::{ended, start};
use crate::desk::{Desk, shell};
use crate::support::Exits;
use crate::upstream::record;

/// Packs a CLI that prints "whole", and then does as `THEN` says.
const NPM: &str = r#"#!/bin/sh
echo fetched >> "$XDG_CACHE_HOME/fetches"
mkdir package && printf '#!/bin/sh\necho whole\n' > package/claude && chmod +x package/claude
tar czf cli.tgz package && rm -r package && eval "$THEN"
"#;

fn desk() -> Desk {
    let desk = Desk::new();
    Command::new("sh").args(["-c", "printf %s \"$0\" > npm; chmod +x npm", NPM]).current_dir(desk.path("")).exits(0);
    desk
}

/// A command that needs the CLI, and makes no call.
fn wanting(desk: &Desk, run: &str, then: &str) -> Command {
    let mut command = record("http://127.0.0.1:9", &desk.path(run));
    command.env("PATH", format!("{}:/usr/bin:/bin", desk.path("").display())).env("XDG_CACHE_HOME", desk.path(""));
    command.env("THEN", then).arg("--claude=9.9.9").args(shell("$AGENTFARE_CLAUDE --version"));
    command
}

#[test]
fn a_download_that_breaks_off_leaves_no_cli_and_the_next_one_works() {
    let desk = desk();
    wanting(&desk, "run", "echo code ETARGET, no such version >&2; exit 1").exits(2).says("no such version");
    wanting(&desk, "run", "echo code ECONNREFUSED >&2; exit 1").exits(3).says("cannot be downloaded now");
    wanting(&desk, "run", "head -c 60 cli.tgz > cut; mv cut cli.tgz").exits(3).says("cannot unpack");
    assert_eq!(ended(start(&mut wanting(&desk, "run", "kill -KILL $PPID"))).code, None);
    assert!(!desk.path("agentfare/claude/9.9.9").exists());
    wanting(&desk, "run", "").exits(0).says("whole");
}

#[test]
fn a_download_that_several_commands_want_at_once_happens_once() {
    let desk = desk();
    for command in ["a", "b", "c", "d"].map(|run| start(&mut wanting(&desk, run, "sleep 0.3"))) {
        ended(command).exited(0).says("whole");
    }
    assert_eq!(std::fs::read_to_string(desk.path("fetches")).unwrap(), "fetched\n");
}

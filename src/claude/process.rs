//! A process group that cannot outlive agentfare.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::process::{Child, Command};

/// How long a client gets to stop what it has started in groups of its own.
const GRACE: Duration = Duration::from_secs(2);
/// A watchdog waits on a pipe from agentfare. That closes even on SIGKILL, and the watchdog then ends its target.
const WATCHDOG: &str = "trap '' TERM INT HUP; read -r _; kill -TERM $1; sleep 1; kill -KILL $1";

/// Dropping it kills what it holds.
#[derive(Debug)]
pub struct ProcessGroup {
    /// A process, or as a negative number a whole group.
    target: Pid,
    _watchdog: Child,
}

impl ProcessGroup {
    /// Starts `command` in a new process group, which its watchdog leads.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let watchdog = watchdog(0)?;
        let id = id_of(&watchdog)?;
        let group = Self { target: Pid::from_raw(-id), _watchdog: watchdog };
        Ok((group, command.process_group(id).spawn()?))
    }

    /// Starts `command` in agentfare's own process group, so that only the command itself is held.
    pub fn watch(command: &mut Command) -> io::Result<(Self, Child)> {
        let child = command.spawn()?;
        let id = id_of(&child)?;
        Ok((Self { target: Pid::from_raw(id), _watchdog: watchdog(id)? }, child))
    }

    /// Asks it to end, and gives `child` a moment to do so before the rest is killed.
    pub async fn stop(self, child: &mut Child) {
        if child.id().is_some() {
            let _ = kill(self.target, Signal::SIGTERM);
            let _ = tokio::time::timeout(GRACE, child.wait()).await;
        }
        let _ = child.kill().await;
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // A group's leader has not been waited for, so its id cannot have passed on. A single process's can.
        if self.target.as_raw() < 0 {
            let _ = kill(self.target, Signal::SIGKILL);
        }
    }
}

/// To `kill`, 0 is the caller's own group.
fn watchdog(target: i32) -> io::Result<Child> {
    let mut watchdog = Command::new("/bin/sh");
    watchdog.args(["-c", WATCHDOG, "agentfare-watchdog", &target.to_string()]).env_clear().env("PATH", "/usr/bin:/bin");
    watchdog
        .process_group(0)
        .kill_on_drop(true)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}

fn id_of(child: &Child) -> io::Result<i32> {
    Ok(child.id().and_then(|id| i32::try_from(id).ok()).ok_or(io::ErrorKind::NotFound)?)
}

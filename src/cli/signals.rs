//! Turning the process's signals into an interrupt.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

use crate::runner::Interrupt;

/// An interrupt that Ctrl-C, SIGTERM and a closed terminal raise. It must be made inside a Tokio runtime.
pub fn interrupt() -> io::Result<Interrupt> {
    let interrupt = Interrupt::default();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let (mut signals, interrupt) = (signal(kind)?, interrupt.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                // A second Ctrl-C ends the process at once. The journals and the watchdogs make that safe.
                if interrupt.raise() && kind == SignalKind::interrupt() {
                    let _ = nix::sys::signal::raise(nix::sys::signal::Signal::SIGKILL);
                }
            }
        });
    }
    Ok(interrupt)
}

//! Stopping a run from outside.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

/// Once raised, trials under way end as interrupted and no more begin. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(watch::Sender<bool>);

impl Interrupt {
    /// One that Ctrl-C, SIGTERM and a closed terminal raise. It must be made inside a Tokio runtime.
    pub fn by_signals() -> io::Result<Self> {
        let interrupt = Self::default();
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let (mut signals, interrupt) = (signal(kind)?, interrupt.clone());
            tokio::spawn(async move {
                while signals.recv().await.is_some() {
                    // Whoever asks twice will not wait. The journals and the watchdogs make that safe.
                    if interrupt.raise() && kind == SignalKind::interrupt() {
                        let _ = nix::sys::signal::raise(nix::sys::signal::Signal::SIGKILL);
                    }
                }
            });
        }
        Ok(interrupt)
    }

    /// Returns whether it had been raised before.
    pub fn raise(&self) -> bool {
        self.0.send_replace(true)
    }

    pub fn is_raised(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn raised(&self) {
        // `self` holds the sender, so this can only end by being raised.
        let _ = self.0.subscribe().wait_for(|raised| *raised).await;
    }
}

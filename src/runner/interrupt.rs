//! Stopping a run from outside.

use tokio::sync::watch;

/// Once raised, trials under way end as interrupted and no more begin. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(watch::Sender<bool>);

impl Interrupt {
    /// Stops the runs that have it. Returns whether it had been raised before.
    pub fn raise(&self) -> bool {
        self.0.send_replace(true)
    }

    pub(crate) fn is_raised(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) async fn raised(&self) {
        // `self` holds the sender, so this can only end by being raised.
        let _ = self.0.subscribe().wait_for(|raised| *raised).await;
    }
}

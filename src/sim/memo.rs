//! Sizes and blocks that have been worked out before. A sweep meets the same few in trial after trial.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::scope::Unmodelled;
use crate::api::{Block, Outcome};

/// Past this many entries a memo starts afresh.
const MOST: usize = 1 << 15;

/// Values by a hash of everything that they depend on.
#[derive(Debug)]
pub(super) struct Memo<V>(RefCell<FxHashMap<(u64, u64), V>>);

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<V: Clone> Memo<V> {
    pub fn get(&self, key: (u64, u64), work_out: impl FnOnce() -> V) -> V {
        if let Some(known) = self.0.borrow().get(&key) {
            return known.clone();
        }
        let (value, mut known) = (work_out(), self.0.borrow_mut());
        if known.len() >= MOST {
            known.clear();
        }
        known.insert(key, value.clone());
        value
    }
}

#[derive(Debug, Default)]
pub(super) struct Memos {
    /// The scenario's texts, and the definitions of its fixtures.
    pub blocks: Memo<Block>,
    /// What fixtures and `Read` return.
    pub results: Memo<Result<(Block, Outcome), Unmodelled>>,
}

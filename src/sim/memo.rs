//! Caches of computed sizes and blocks, which a sweep reuses across its trials.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::scope::Unmodelled;
use crate::api::{Block, Outcome};

/// A memo is cleared when it reaches this many entries.
const MOST: usize = 1 << 15;

/// A cache whose key is a hash of everything that the value depends on.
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

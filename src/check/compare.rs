//! Two sets of trials of one variant, side by side.

use indexmap::IndexSet;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

use crate::analysis::{Change, Digest, changes};
use crate::pricing::{Cost, Prices};
use crate::trial::Run;

#[derive(Clone, Debug)]
pub struct Comparison {
    pub variant: String,
    /// `None` where that side has no complete trial.
    pub old: Option<Digest>,
    pub new: Option<Digest>,
    pub changes: Vec<Change>,
}

impl Comparison {
    pub fn new(variant: &str, old: Option<Digest>, new: Option<Digest>, prices: &Prices) -> Self {
        let changes = old.as_ref().zip(new.as_ref()).map(|(old, new)| changes(old, new, prices)).unwrap_or_default();
        Self { variant: variant.to_owned(), old, new, changes }
    }

    /// The old cost and the new.
    pub fn costs(&self, prices: &Prices) -> Option<[Cost; 2]> {
        Some([self.old.as_ref()?, self.new.as_ref()?].map(|digest| digest.cost(prices)))
    }

    /// The new cost over the old, less one, if both are exact.
    pub fn rise(&self, prices: &Prices) -> Option<f64> {
        let [old, new] = self.costs(prices)?;
        rise(old.if_exact()?, new.if_exact()?)
    }
}

pub(super) fn rise(old: Decimal, new: Decimal) -> Option<f64> {
    if old == new { Some(0.0) } else { (new - old).checked_div(old)?.to_f64() }
}

/// Pairs the variants of two runs by name. Two runs of one row each are paired whatever those are called.
pub fn compare(old: &Run, new: &Run, prices: &Prices) -> Vec<Comparison> {
    let digest = |run: &Run, variant: &str| Digest::of(run, variant, prices);
    if let ([then], [now]) = (old.provenance.variants.as_slice(), new.provenance.variants.as_slice()) {
        return vec![Comparison::new(now, digest(old, then), digest(new, now), prices)];
    }
    let names: IndexSet<_> = new.provenance.variants.iter().chain(&old.provenance.variants).collect();
    names.into_iter().map(|name| Comparison::new(name, digest(old, name), digest(new, name), prices)).collect()
}

//! The figures of a row: what was run, plus the row's difference.

use rust_decimal::prelude::ToPrimitive;

use crate::pricing::Prices;
use crate::trial::Run;
use crate::whatif::{Estimate, VariantRow, WhatIf};

pub const AS_RUN: &str = "as-run";

pub struct Findings<'a> {
    pub whatif: &'a WhatIf<'a>,
    pub run: &'a Run,
    pub prices: &'a Prices,
}

impl Findings<'_> {
    pub(super) fn as_run_usd(&self) -> Option<f64> {
        self.whatif.cost.figure()?.to_f64()
    }

    pub(super) fn cost_usd(&self, row: &VariantRow) -> Option<Estimate> {
        let as_run = self.as_run_usd()?;
        Some(row.difference.as_ref()?.cost_usd.map(|more| (as_run + more).max(0.0)))
    }

    pub(super) fn time_s(&self, row: &VariantRow) -> Option<Estimate> {
        let as_run = self.whatif.time_s?;
        Some(row.difference.as_ref()?.time_s.map(|more| (as_run + more).max(0.0)))
    }

    /// The numbers of API calls and of subagents, as they were run.
    pub(super) fn counts(&self) -> (usize, usize) {
        let all = || self.whatif.conversations.iter().map(|conversation| &conversation.as_run);
        (all().map(|as_run| as_run.calls).sum(), all().map(|as_run| as_run.subagents).sum())
    }
}

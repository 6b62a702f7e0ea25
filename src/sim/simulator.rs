//! The way in: one variant after another, on one profile.

use anyhow::Context;

use super::agents::{Detail, Sim};
use super::memo::Memos;
use super::profile::Profile;
use super::scope::{Unmodelled, Unsupported, ensure_modelled};
use crate::model::ResponseCache;
use crate::pricing::Prices;
use crate::scenario::{Script, Variant};
use crate::trial::Trial;

/// It remembers what it has worked out, so that trials which are alike cost little. That never changes a figure.
#[derive(Debug)]
pub struct Simulator<'a> {
    pub(super) profile: &'a Profile,
    pub(super) prices: &'a Prices,
    pub(super) detail: Detail,
    pub(super) memos: Memos,
    phrasebook: ResponseCache,
}

impl<'a> Simulator<'a> {
    pub fn new(profile: &'a Profile, prices: &'a Prices, detail: Detail) -> Self {
        Self { profile, prices, detail, memos: Memos::default(), phrasebook: ResponseCache::default() }
    }

    /// An error is [`Unsupported`] if the variant is refused at any size, and [`Unmodelled`] if a limit was met on the
    /// way, which a smaller task may be within.
    pub fn run(&mut self, variant: &Variant) -> anyhow::Result<Trial> {
        let context = || format!("in the variant `{}`", variant.name);
        let aliases = &self.profile.aliases;
        ensure_modelled(variant, |alias| aliases.contains_key(alias)).map_err(Unsupported).with_context(context)?;
        let script = variant.script()?;
        self.simulate(variant, script).with_context(context)
    }

    fn simulate(&mut self, variant: &Variant, script: &Script) -> Result<Trial, Unmodelled> {
        let phrasebook = std::mem::take(&mut self.phrasebook);
        let (trial, phrasebook) = Sim::new(self, variant, script, phrasebook)?.run()?;
        self.phrasebook = phrasebook;
        Ok(trial)
    }
}

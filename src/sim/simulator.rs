//! The entry point of `sim`.

use std::sync::Arc;

use anyhow::Context;

use super::agents::{Detail, Sim};
use super::compose::Composer;
use super::memo::Memos;
use super::profile::Profile;
use super::scope::{Unmodelled, Unsupported, ensure_modelled};
use crate::model::{Compiler, Workload};
use crate::pricing::Prices;
use crate::scenario::{Turn, Variant};
use crate::trial::Trial;

/// Simulates variants on one profile. It caches sizes and steps between trials, which never changes a figure.
#[derive(Debug)]
pub struct Simulator<'a> {
    profile: &'a Profile,
    prices: &'a Prices,
    detail: Detail,
    memos: Memos,
    compiler: Compiler,
}

impl<'a> Simulator<'a> {
    pub fn new(profile: &'a Profile, prices: &'a Prices, detail: Detail) -> Self {
        Self { profile, prices, detail, memos: Memos::default(), compiler: Compiler::default() }
    }

    /// Simulates one trial of `variant`. The error is [`Unsupported`] if the variant is refused at any size, and
    /// [`Unmodelled`] if the trial reached a limit that a smaller task may stay within.
    pub fn run(&mut self, variant: &Variant) -> anyhow::Result<Trial> {
        let context = || format!("in the variant `{}`", variant.name);
        let aliases = &self.profile.aliases;
        ensure_modelled(variant, |alias| aliases.contains_key(alias)).map_err(Unsupported).with_context(context)?;
        let workload = self.compiler.compile(&variant.settings, variant.script()?);
        self.simulate(variant, workload.into(), variant.settings.turns()).with_context(context)
    }

    /// Runs `workload` under the settings of `variant`, ignoring the variant's own script and prompts.
    pub fn simulate(&self, variant: &Variant, workload: Arc<Workload>, turns: Vec<Turn>) -> Result<Trial, Unmodelled> {
        let composer = Composer::new(variant, self.profile, &self.memos)?;
        Sim::new(composer, self.prices, self.detail, workload, turns).run()
    }
}

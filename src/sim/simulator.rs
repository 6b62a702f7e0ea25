//! The way in: one variant after another, on one profile.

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

/// It remembers what it has worked out, so that trials which are alike cost little. That never changes a figure.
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

    /// An error is [`Unsupported`] if the variant is refused at any size, and [`Unmodelled`] if a limit was met on the
    /// way, which a smaller task may be within.
    pub fn run(&mut self, variant: &Variant) -> anyhow::Result<Trial> {
        let context = || format!("in the variant `{}`", variant.name);
        let aliases = &self.profile.aliases;
        ensure_modelled(variant, |alias| aliases.contains_key(alias)).map_err(Unsupported).with_context(context)?;
        let workload = self.compiler.compile(&variant.settings, variant.script()?);
        self.simulate(variant, workload.into(), variant.settings.turns()).with_context(context)
    }

    /// Runs `workload` under the settings of `variant`, whose own script and prompts are not looked at.
    pub fn simulate(&self, variant: &Variant, workload: Arc<Workload>, turns: Vec<Turn>) -> Result<Trial, Unmodelled> {
        let composer = Composer::new(variant, self.profile, &self.memos)?;
        Sim::new(composer, self.prices, self.detail, workload, turns).run()
    }
}

//! Making sure, before any trial is paid for, that the key can use each model and that each has a price.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::snapshots::Snapshots;
use super::{Backend, Options, trial};
use crate::backend::{Budget, Probe, Upstream, unpriced};
use crate::claude::{ClaudeCli, CredentialKind};
use crate::error::Unavailable;
use crate::scenario::{CUSTOM_HEADERS, Scenario, Script, Settings, Subagents, Variant, names_model};
use crate::trial::{Provenance, Store};

/// A model as a variant names it. `None` is the CLI's default.
type ModelName = Option<String>;

pub(super) struct Preflight<'a> {
    pub options: &'a Options,
    pub claude: Option<&'a ClaudeCli>,
    pub snapshots: &'a Snapshots,
    pub upstream: &'a Upstream,
    pub budget: &'a Budget,
}

impl Preflight<'_> {
    /// What the check costs is added to `provenance`, and stored, as it is spent.
    pub async fn run(&self, scenario: &Scenario, provenance: &mut Provenance, store: Option<&Store>) -> Result<()> {
        let Self { upstream, budget, .. } = self;
        let models = self.models(scenario).await?;
        for model in models.keys() {
            ensure!(budget.has_price(model), unpriced(model));
        }
        // The API takes a subscription's token from the CLI only, so the first trial has to be the check.
        if upstream.credential.kind == CredentialKind::Subscription {
            return Ok(());
        }
        for (model, (named, variant)) in &models {
            if budget.is_reached() || upstream.has_served(model) {
                continue;
            }
            let headers = variant.settings.env.get(CUSTOM_HEADERS).map_or("", String::as_str);
            let mut charges =
                match upstream.probe(model, headers).await.context(Unavailable("the upstream cannot be used"))? {
                    Probe::Usable(charges) => charges,
                    Probe::Missing(message) => {
                        bail!(missing_model(model, named, &variant.name, upstream.host(), &message))
                    }
                };
            // A charge without a price would use up the budget of every later attempt, so it counts as the model asked for.
            let mut other_name = None;
            for charge in charges.iter_mut().filter(|charge| !budget.has_price(&charge.model)) {
                other_name = Some(std::mem::replace(&mut charge.model, model.into()));
            }
            budget.count(&charges);
            provenance.preflight.extend(charges);
            if let Some(store) = store {
                store.write_header(provenance)?;
            }
            if let Some(name) = other_name {
                bail!("{} answers for {model} as {name}. {}", upstream.host(), unpriced(&name));
            }
            upstream.note_served(model);
        }
        Ok(())
    }

    /// Each model that the variants use, with the name and the variant of its first use.
    async fn models<'s>(&self, scenario: &'s Scenario) -> Result<BTreeMap<String, (ModelName, &'s Variant)>> {
        let (mut models, mut resolved) = (BTreeMap::new(), BTreeMap::new());
        for variant in &scenario.variants {
            let settings = &variant.settings;
            // A user's program chooses its own model unless the variant does.
            let lead = if settings.command.is_some() && settings.model.is_none() {
                None
            } else {
                self.resolve(variant, &settings.model, &mut resolved).await?
            };
            let mut used = vec![(settings.model.clone(), lead.clone())];
            let subagents = settings.agents.values().filter(|_| settings.subagents != Some(Subagents::None));
            for named in subagents.filter_map(|agent| agent.model.clone()).collect::<Vec<_>>() {
                // An alias of the lead's own family gives a subagent the lead's model.
                if named != "inherit" && !lead.as_ref().is_some_and(|lead| names_model(&named, lead)) {
                    let named = Some(named);
                    used.push((named.clone(), self.resolve(variant, &named, &mut resolved).await?));
                }
            }
            for (named, model) in used {
                if let Some(model) = model {
                    models.entry(model).or_insert((named, variant));
                }
            }
        }
        Ok(models)
    }

    /// What the CLI sends for a name. Only it knows its aliases, so it is run once against the script, for free.
    /// `resolved` remembers the answers.
    async fn resolve(
        &self,
        variant: &Variant,
        named: &ModelName,
        resolved: &mut BTreeMap<u64, ModelName>,
    ) -> Result<ModelName> {
        if let Some(id) = named.as_ref().filter(|named| named.starts_with("claude-")) {
            return Ok(Some(id.trim_end_matches("[1m]").to_owned()));
        }
        let Some(claude) = self.claude else { return Ok(None) };
        let own = variant.settings.clone();
        let settings = Settings {
            prompt: Some("Hello.".to_owned()),
            model: named.clone(),
            tools: Some(Vec::new()),
            script: Some(Script::default()),
            env: own.env,
            pass_env: own.pass_env,
            auth: Some(self.upstream.credential.kind.auth()),
            workspace: own.workspace,
            files: own.files,
            setting_sources: own.setting_sources,
            ..Settings::default()
        };
        let key = crate::api::hash_of(&settings);
        if let Some(known) = resolved.get(&key) {
            return Ok(known.clone());
        }
        let mock_options = Options { backend: Backend::Mock, keep_logs: None, ..self.options.clone() };
        let probe = Variant::new(&variant.name, &variant.folder, settings);
        let (trial, _) = trial::run(&mock_options, Some(claude), &probe, self.snapshots.of(variant), 1, None).await?;
        ensure!(trial.is_complete(), "asking the CLI what its model names stand for {}", trial.explained_ending());
        let of_lead = trial.calls.iter().find(|call| trial.agents[call.agent].role == crate::trial::Role::Lead);
        Ok(resolved.entry(key).or_insert(of_lead.map(|call| call.model.to_string())).clone())
    }
}

fn missing_model(model: &str, named: &ModelName, variant: &str, host: &str, message: &str) -> String {
    let alias = named.as_ref().filter(|named| *named != model);
    let meaning = alias.map(|alias| format!(", which the alias `{alias}` stands for")).unwrap_or_default();
    let redirect = alias.map(|alias| {
        format!("\n  - point the alias elsewhere: env.ANTHROPIC_DEFAULT_{}_MODEL = \"…\"", alias.to_uppercase())
    });
    format!(
        "the key cannot use {model}{meaning} in the variant `{variant}`. {host} says: {message}\nNo trial has run. You can:\
         \n  - name a model that the key has, by its full id\n  - give a subagent model = \"inherit\"{}\
         \n  - leave the variant out with --variant",
        redirect.unwrap_or_default()
    )
}

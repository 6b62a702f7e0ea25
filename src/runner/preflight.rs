//! Making sure, before any trial is paid for, that the key can use each model and that each has a price.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::{Backend, Options, trial};
use crate::backend::{Budget, Probe, Unreachable, Upstream, unpriced};
use crate::client::Claude;
use crate::scenario::{Scenario, Script, Settings, Variant, names_model};
use crate::trial::{Provenance, Store};

/// A model as a variant names it. `None` is the CLI's default.
type Named = Option<String>;

/// What the check costs is added to `provenance`, and stored, as it is spent.
pub(super) async fn check(
    options: &Options,
    claude: Option<&Claude>,
    scenario: &Scenario,
    live: (&Upstream, &Budget),
    provenance: &mut Provenance,
    store: Option<&Store>,
) -> Result<()> {
    let (upstream, budget) = live;
    let models = models(options, claude, scenario).await?;
    for model in models.keys() {
        ensure!(budget.has_price(model), unpriced(model));
    }
    for (model, (named, variant)) in &models {
        if budget.is_reached() || provenance.preflight.iter().any(|charge| charge.model == *model) {
            continue;
        }
        match upstream.probe(model).await.context(Unreachable)? {
            Probe::Usable(cost) => {
                budget.count(&cost);
                provenance.preflight.extend(cost);
                store.iter().try_for_each(|store| store.describe(provenance))?;
            }
            Probe::Missing(said) => {
                let alias = named.as_ref().filter(|named| *named != model);
                let meaning = alias.map(|alias| format!(", which the alias `{alias}` stands for")).unwrap_or_default();
                let redirect = alias.map(|alias| {
                    format!(
                        "\n  - point the alias elsewhere: env.ANTHROPIC_DEFAULT_{}_MODEL = \"…\"",
                        alias.to_uppercase()
                    )
                });
                bail!(
                    "the key cannot use {model}{meaning} in the variant `{variant}`. {} says: {said}\nNo trial has run. You can:\
                     \n  - name a model that the key has, by its full id\n  - give a subagent model = \"inherit\"{}\
                     \n  - leave the variant out with --variant",
                    upstream.host(),
                    redirect.unwrap_or_default()
                );
            }
        }
    }
    Ok(())
}

/// Each model that the variants use, with the name and the variant of its first use.
async fn models<'a>(
    options: &Options,
    claude: Option<&Claude>,
    scenario: &'a Scenario,
) -> Result<BTreeMap<String, (Named, &'a str)>> {
    let mut resolved = BTreeMap::new();
    let mut resolve = async |variant: &Variant, named: &Named| -> Result<Option<String>> {
        let key = (named.clone(), format!("{:?}", (&variant.settings.env, &variant.settings.pass_env)));
        if !resolved.contains_key(&key) {
            resolved.insert(key.clone(), ask(options, claude, variant, named).await?);
        }
        Ok(resolved[&key].clone())
    };
    let mut models = BTreeMap::new();
    for variant in &scenario.variants {
        let settings = &variant.settings;
        // A user's program chooses its own model unless the variant does.
        let lead = if settings.command.is_some() && settings.model.is_none() {
            None
        } else {
            resolve(variant, &settings.model).await?
        };
        let mut used = vec![(settings.model.clone(), lead.clone())];
        let delegates = settings.subagents != Some(crate::scenario::Subagents::None);
        // An alias of the lead's own family gives a subagent the lead's model.
        let is_own =
            |named: &&String| *named != "inherit" && !lead.as_ref().is_some_and(|lead| names_model(named, lead));
        for named in
            settings.agents.values().filter_map(|agent| agent.model.as_ref()).filter(is_own).filter(|_| delegates)
        {
            let named = Some(named.clone());
            used.push((named.clone(), resolve(variant, &named).await?));
        }
        for (named, model) in used {
            if let Some(model) = model {
                models.entry(model).or_insert((named, variant.name.as_str()));
            }
        }
    }
    Ok(models)
}

/// What the CLI sends for a name. Only it knows its aliases, so it is run once against the script, for free.
async fn ask(options: &Options, claude: Option<&Claude>, variant: &Variant, named: &Named) -> Result<Option<String>> {
    if let Some(id) = named.as_ref().filter(|named| named.starts_with("claude-")) {
        return Ok(Some(id.trim_end_matches("[1m]").to_owned()));
    }
    let Some(claude) = claude else { return Ok(None) };
    let own = variant.settings.clone();
    let settings = Settings {
        prompt: Some("Hello.".to_owned()),
        model: named.clone(),
        tools: Some(Vec::new()),
        script: Some(Script::default()),
        env: own.env,
        pass_env: own.pass_env,
        auth: if let Backend::Live(upstream, _) = &options.backend {
            Some(upstream.credential.kind.auth())
        } else {
            own.auth
        },
        workspace: own.workspace,
        files: own.files,
        setting_sources: own.setting_sources,
        ..Settings::default()
    };
    let free = Options { backend: Backend::Mock, keep_logs: None, ..options.clone() };
    let (trial, _) =
        trial::run(&free, Some(claude), &Variant::new(&variant.name, &variant.folder, settings), 1, None).await?;
    ensure!(trial.is_complete(), "asking the CLI what its model names stand for {}", trial.ending);
    Ok(trial.calls.last().map(|call| call.model.to_string()))
}

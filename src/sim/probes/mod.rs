//! Measures a profile. Each probe runs on the real CLI and in `sim`, and the difference in size is an overhead.

mod locations;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::agents::Detail;
use super::profile::{Lifetimes, ModelProfile, Profile, PromptLayout};
use super::scope::PROFILED_TOOLS;
use super::simulator::Simulator;
use crate::api::{AGENT_TOOL, BlockKind, Size};
use crate::pricing::Prices;
use crate::scenario::{Document, Scenario, Subagents, Variant};

use crate::model::SEARCH_TOOL;
use crate::trial::{METHOD, Role, Run, Trial};
use locations::{OVERHEADS, RequestPart, sent};

const ALIASES: [&str; 4] = ["", "haiku", "opus", "sonnet"];
/// Stands for every model that the CLI does not know.
const UNKNOWN_MODEL: &str = "claude-unknown";

/// A word, and how often it is repeated.
const LONG_DESCRIPTION: (&str, usize) = ("word ", 8000);

struct Prober<R> {
    probes: Scenario,
    run_on_cli: R,
    version: Option<String>,
}

/// Measures a CLI. `run_on_cli` runs each variant of a scenario once on it, with the `mock` backend.
pub async fn measure_profile(run_on_cli: impl AsyncFn(&Scenario) -> Result<Run>) -> Result<Profile> {
    let empty = tempfile::tempdir()?;
    let probes = Document::of_text("probes", empty.path(), include_str!("probes.toml")).parse()?.resolve(&[])?;
    let mut prober = Prober { probes, run_on_cli, version: None };
    let mut profile = prober.defaults().await?;

    let models: Vec<_> = Prices::built_in().models().into_iter().chain([UNKNOWN_MODEL]).collect();
    let asked = models
        .iter()
        .flat_map(|model| ["preset-agents", "long", "unlisted-solo"].map(|probe| prober.probe(probe, model)))
        .collect();
    let trials = prober.run(asked).await?;
    let mut wordings = Vec::new();
    for (model, [(_, opening), (_, long), (_, unlisted)]) in models.iter().zip(trials.as_chunks().0) {
        let searches = unlisted.new_blocks(0).iter().any(|block| block.label == SEARCH_TOOL);
        let hash = opening.new_blocks(0).iter().find(|block| block.label == AGENT_TOOL).map_or(0, |block| block.hash);
        // The system prompt contains the model's name, so its size is rounded to keep the name from counting as another
        // wording.
        let wording = (
            hash,
            searches,
            sent(opening, 0, 1, RequestPart::Messages),
            sent(opening, 0, 0, RequestPart::System).1 / 32,
        );
        // The CLI replaces some retired models with their successors.
        profile.aliases.extend(
            opening
                .calls
                .first()
                .filter(|call| call.model != *model)
                .map(|call| ((*model).to_owned(), call.model.to_string())),
        );
        let layout = wordings.iter().position(|known| *known == wording).unwrap_or(wordings.len());
        let found = ModelProfile {
            layout,
            compacts_at: compaction_threshold(long),
            opening: sent(opening, 0, 0, RequestPart::Messages),
        };
        profile.models.insert(if *model == UNKNOWN_MODEL { String::new() } else { (*model).to_owned() }, found);
        if layout == wordings.len() {
            wordings.push(wording);
            let fitted = prober.layout(model, hash, &profile).await?;
            profile.layouts.push(PromptLayout { opening: found.opening, ..fitted });
        }
    }
    profile.claude = prober.version.context("the CLI does not give its version")?;
    Ok(profile)
}

/// Estimates the threshold as the midpoint of the last two contexts before the first compaction. Returns `None` if a
/// rejection by the API caused that compaction.
fn compaction_threshold(trial: &Trial) -> Option<u64> {
    let first = trial.calls.iter().position(|call| call.compaction)?;
    let [.., passed, compacted] = &trial.calls[..first] else { return None };
    (!compacted.failed()).then(|| passed.tokens().prompt().midpoint(compacted.tokens().prompt()))
}

impl<R: AsyncFn(&Scenario) -> Result<Run>> Prober<R> {
    fn probe(&self, name: &str, model: &str) -> Variant {
        let mut probe =
            self.probes.variants.iter().find(|probe| probe.name == name).expect("probes.toml has it").clone();
        probe.settings.model = Some(model.to_owned()).filter(|model| !model.is_empty());
        // A variant cannot unset an inherited key in TOML, so these are unset here.
        probe.settings.system_prompt.take_if(|_| name.starts_with("preset"));
        probe.settings.tools.take_if(|_| name.contains("unlisted"));
        probe
    }

    async fn run(&mut self, probes: Vec<Variant>) -> Result<Vec<(Variant, Trial)>> {
        let unique = probes
            .iter()
            .zip(1..)
            .map(|(probe, number)| Variant { name: format!("{} {number}", probe.name), ..probe.clone() });
        let scenario = Scenario { variants: unique.collect(), ..self.probes.clone() };
        let run = (self.run_on_cli)(&scenario).await?;
        for trial in run.trials.iter().filter(|trial| !trial.variant.starts_with("long")) {
            ensure!(trial.is_complete(), "the probe `{}` {}", trial.variant, trial.ending);
        }
        self.version = run.provenance.client;
        Ok(probes.into_iter().zip(run.trials).collect())
    }

    async fn defaults(&mut self) -> Result<Profile> {
        let named = ALIASES.map(|alias| self.probe("alone", alias));
        let probe = |name| self.probe(name, "sonnet");
        let described = |name| {
            let mut long = probe(name);
            long.settings.mcp[0].tools[0].description = LONG_DESCRIPTION.0.repeat(LONG_DESCRIPTION.1);
            [probe(name), long]
        };
        let others = ["crowd", "nested", "subscription", "subscription-fork"].map(probe).into_iter();
        let probes = others.chain(described("alone")).chain(described("preset-unlisted")).chain(named).collect();
        let trials: Vec<_> = self.run(probes).await?.into_iter().map(|(_, trial)| trial).collect();
        let (crowd, nested) = (&trials[0], &trials[1]);
        let is_long = |trial: &Trial, role| {
            trial.calls.iter().any(|call| trial.agents[call.agent].role == role && call.tokens().cache_write_1h > 0)
        };
        let kept = |pair: &[Trial], call, part| {
            let whole = LONG_DESCRIPTION.0.repeat(LONG_DESCRIPTION.1);
            let described = sent(&pair[1], 0, call, part).without(sent(&pair[0], 0, call, part)).1;
            let characters = whole.len() * described as usize / Size::of(&whole).1 as usize;
            Some(characters).filter(|kept| (1..whole.len() * 9 / 10).contains(kept))
        };
        Ok(Profile {
            method: METHOD,
            max_description: kept(&trials[4..], 0, RequestPart::Tools),
            max_found_description: kept(&trials[6..], 1, RequestPart::Results),
            max_concurrent: crowd.cap_met(),
            max_depth: nested.depth(nested.agents.len() - 1),
            subscription: Lifetimes {
                lead: is_long(&trials[2], Role::Lead),
                subagent: is_long(&trials[2], Role::Fresh),
                fork: is_long(&trials[3], Role::Fork),
            },
            aliases: ALIASES
                .iter()
                .zip(&trials[8..])
                .filter_map(|(alias, trial)| Some(((*alias).to_owned(), trial.calls.last()?.model.to_string())))
                .collect(),
            ..Profile::default()
        })
    }

    async fn layout(&mut self, model: &str, hash: u64, defaults: &Profile) -> Result<PromptLayout> {
        let names: std::collections::BTreeSet<_> =
            OVERHEADS.iter().map(|(_, (probe, ..))| *probe).chain(["shell-beside-search"]).collect();
        let with_tool = PROFILED_TOOLS.map(|tool| {
            let mut probe = self.probe("alone", model);
            (probe.name, probe.settings.tools) = (tool.to_owned(), Some(vec![tool.to_owned()]));
            probe.settings.subagents = Some(Subagents::Foreground);
            probe
        });
        let ran = self.run(names.iter().map(|name| self.probe(name, model)).chain(with_tool).collect()).await?;
        let ran: BTreeMap<_, _> = ran.iter().map(|(probe, trial)| (probe.name.as_str(), (probe, trial))).collect();

        let gain = |tool: &str, part| sent(ran[tool].1, 0, 0, part).without(sent(ran["alone"].1, 0, 0, part));
        let tools = PROFILED_TOOLS
            .iter()
            .map(|tool| ((*tool).to_owned(), (gain(tool, RequestPart::Tool(tool)), gain(tool, RequestPart::Messages))))
            .collect();
        let offered = |agent: usize| {
            let trial = ran["unlisted-named"].1;
            let first = trial.calls.iter().position(|call| call.agent == agent);
            let blocks = first.into_iter().flat_map(|call| trial.new_blocks(call));
            blocks
                .filter(|block| block.kind == BlockKind::Tool && !block.label.starts_with("mcp__"))
                .map(|tool| tool.label.to_string())
                .collect()
        };
        let layout = PromptLayout {
            hash,
            tools,
            shell_beside_search: sent(ran["shell-beside-search"].1, 0, 0, RequestPart::Tool("Bash")),
            shortens_rereads: sent(ran["reread"].1, 0, 1, RequestPart::Results)
                != sent(ran["reread"].1, 0, 2, RequestPart::Results),
            shown_unlisted: offered(0),
            known_unlisted: offered(1),
            ..PromptLayout::default()
        };
        let only = ModelProfile::default();
        let mut profile = Profile { models: [(String::new(), only)].into(), layouts: vec![layout], ..defaults.clone() };
        // Each is measured twice, since `sim` adds some of the user's text only once the overhead around it exists.
        for (overhead, (name, agent, call, part)) in OVERHEADS.into_iter().flat_map(|fit| [fit, fit]) {
            let (probe, real) = ran[name];
            let modelled = Simulator::new(&profile, Prices::built_in(), Detail::Whole).run(probe)?;
            let size = profile.layouts[0].overheads.entry(overhead).or_default();
            *size = (*size + sent(real, agent, call, part)).without(sent(&modelled, agent, call, part));
        }
        Ok(profile.layouts.remove(0))
    }
}

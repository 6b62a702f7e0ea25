//! The blocks that the CLI would put in a request, from a profile's sizes and the scenario's own texts.

use std::rc::Rc;

use compact_str::CompactString;
use serde_json::json;

use super::blocks::{block, with_overhead};
use super::memo::Memos;
use super::profile::{Overhead, Profile};
use super::scope::{READ, Unmodelled, loads_project, refuse_if};
use super::setup::{AgentSetup, Offered};
use super::tools::workspace_file;
use super::toolset::{AgentKind, OTHER_TOOLS, Toolset};
use crate::api::{AGENT_TOOL, Block, BlockKind, Facts, GENERAL_PURPOSE, Size, chain, hash, hash_of, label, seen};
use crate::backend::tool_kind;
use crate::scenario::{AgentDefinition, Auth, Fixture, PaddedText, Settings, Subagents, Variant, names_model};
use crate::tokens::context_window;

type SetupKey = (AgentKind, bool, CompactString, CompactString);

pub(super) struct Composer<'a> {
    pub variant: &'a Variant,
    settings: &'a Settings,
    pub profile: &'a Profile,
    pub memos: &'a Memos,
    watched: Vec<CompactString>,
    /// A hash of `watched`, which the facts of every block depend on.
    pub watch: u64,
    /// Each fixture's definition.
    fixtures: Vec<(Block, &'a Fixture, u64)>,
    memory: Option<String>,
    /// The setups built so far, by the agent's kind, whether it may delegate, its model and its type.
    setups: Vec<(SetupKey, Rc<AgentSetup<'a>>)>,
}

impl<'a> Composer<'a> {
    pub fn new(variant: &'a Variant, profile: &'a Profile, memos: &'a Memos) -> Result<Self, Unmodelled> {
        let settings = &variant.settings;
        let memory = if loads_project(settings) { workspace_file(variant, "CLAUDE.md".as_ref())? } else { None };
        let imports = memory.iter().flat_map(|text| text.split_whitespace()).any(|word| word.starts_with('@'));
        refuse_if(imports, || "an @import in CLAUDE.md".to_owned())?;
        let (watched, memory) = (settings.watched(), memory.filter(|text| !text.trim().is_empty()));
        let (watch, fixtures, setups) = (hash_of(&watched), Vec::new(), Vec::new());
        let mut composer = Self { variant, settings, profile, memos, watched, watch, fixtures, memory, setups };
        let define = |(name, _, fixture): (String, _, _)| {
            let content = chain(watch, hash_of(fixture));
            (composer.definition(&name, (fixture, content), profile.max_description), fixture, content)
        };
        composer.fixtures = settings.fixtures().map(define).collect();
        Ok(composer)
    }

    /// A fixture's definition, with at most `kept` characters of its description.
    pub fn definition(&self, name: &str, (fixture, content): (&Fixture, u64), kept: Option<usize>) -> Block {
        let kept = kept.unwrap_or(usize::MAX);
        self.memos.blocks.get((content, chain(hash(name), kept as u64)), || {
            let description: String = fixture.description.chars().take(kept).collect();
            let text = json!({"name": name, "description": description, "input_schema": fixture.schema()}).to_string();
            self.text(BlockKind::Tool, name, &text)
        })
    }

    /// Finds the watched texts in `text`, which comes from the scenario. `sim` does not have the CLI's own text.
    pub fn seen(&self, text: &str) -> Facts {
        seen(text, &self.watched).collect()
    }

    /// A block of the scenario's `text`.
    pub fn text(&self, kind: BlockKind, label: &str, text: &str) -> Block {
        let content = hash(text);
        let known = self.memos.blocks.get((content, self.watch), || Block {
            facts: self.seen(text),
            ..block(kind, "", content, Size::of(text))
        });
        Block { kind, label: label.into(), ..known }
    }

    pub fn words(&self, kind: BlockKind, label: &'static str, text: &PaddedText) -> Block {
        let content = chain(hash(&*text.head), text.size().1.into());
        Block { facts: self.seen(&text.head), ..block(kind, CompactString::const_new(label), content, text.size()) }
    }

    /// Resolves a model's name to an id. For a subagent, an alias of its parent's family means the parent's model.
    pub fn model(&self, named: Option<&str>, parent: Option<&CompactString>) -> CompactString {
        match (named, parent) {
            (None | Some("inherit"), Some(parent)) => parent.clone(),
            (Some(named), Some(parent)) if names_model(named, parent) => parent.clone(),
            (named, _) => {
                let named = named.filter(|named| *named != "default").unwrap_or_default().trim_end_matches("[1m]");
                let redirected = self.settings.env.get(&format!("ANTHROPIC_DEFAULT_{}_MODEL", named.to_uppercase()));
                redirected.or(self.profile.aliases.get(named)).map_or(named, String::as_str).into()
            }
        }
    }

    pub fn agent_setup(
        &mut self,
        depth: usize,
        kind: AgentKind,
        model: CompactString,
        agent_type: &str,
    ) -> Rc<AgentSetup<'a>> {
        let max_depth = self.settings.max_depth.map_or(self.profile.max_depth, |depth| depth.get() as usize);
        let key = (kind, depth < max_depth, model, agent_type.into());
        if let Some((_, setup)) = self.setups.iter().find(|(known, _)| *known == key) {
            return setup.clone();
        }
        let setup = Rc::new(self.compose(key.clone()));
        self.setups.push((key, setup.clone()));
        setup
    }

    fn compose(&self, (kind, may_delegate, model, agent_type): SetupKey) -> AgentSetup<'a> {
        let (settings, found) = (self.settings, self.profile.model(&model));
        let (layout, is_subagent) = (&self.profile.layouts[found.layout], kind != AgentKind::Lead);
        let definition = settings.agents.get(agent_type.as_str()).filter(|_| is_subagent);
        let fixtures = self.fixtures.iter().map(|(definition, ..)| definition);
        let Toolset { shown: mut opening, deferred } =
            Toolset::of(settings, layout, fixtures, (kind, definition), may_delegate);
        let tools = opening.iter().chain(&deferred).map(|tool| self.offered(&tool.label)).collect();
        let offers = |tool: &str| opening.iter().any(|block| block.label == tool);
        let (delegates, has_others) = (offers(AGENT_TOOL), offers(OTHER_TOOLS));
        let is_preset = !is_subagent && settings.system_prompt.is_none();
        let (prompt, overhead) = match definition {
            Some(agent) => (agent.prompt.clone(), layout.overhead(Overhead::SubagentPrompt)),
            // Each type has a prompt of its own, and so an entry of its own in the cache.
            None if is_subagent && agent_type != GENERAL_PURPOSE => {
                (agent_type.to_string(), layout.overhead(Overhead::SubagentPrompt))
            }
            None if is_subagent => (String::new(), layout.overhead(Overhead::GeneralPurposePrompt)),
            None => {
                let own = settings.system_prompt.iter().chain(&settings.append_system_prompt).map(String::as_str);
                let gains = layout.overhead_if(delegates, Overhead::PresetOnAgents)
                    + layout.overhead_if(has_others, Overhead::PresetOnOthers);
                let preset = if is_preset { layout.overhead(Overhead::Preset) + gains } else { Size::default() };
                (own.collect::<Vec<_>>().join("\n\n"), preset)
            }
        };
        let for_tools = layout
            .tools
            .iter()
            .filter(|(name, _)| offers(name))
            .fold(Size::default(), |sum, (_, (_, context))| sum + *context);
        let for_others = match kind {
            AgentKind::Lead if settings.subagents == Some(Subagents::None) => Overhead::OtherContextOfSoloLead,
            AgentKind::Lead => Overhead::OtherContextOfLead,
            AgentKind::Foreground => Overhead::OtherContextInForeground,
            AgentKind::Background => Overhead::OtherContextInBackground,
        };
        let context = layout.overhead(if is_subagent { Overhead::SubagentContext } else { Overhead::LeadContext })
            + layout.overhead_if(is_preset, Overhead::PresetContext)
            + layout.overhead_if(has_others, for_others)
            + layout.overhead_if(
                has_others && settings.auth == Some(Auth::Subscription),
                Overhead::OtherContextOnSubscription,
            )
            + for_tools;
        let context = (context + found.opening).without(layout.opening);
        let deferred: String = deferred.iter().flat_map(|tool| [&tool.label, "\n"]).collect();
        let has_files =
            settings.tools.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool == READ || tool == "Edit"));
        let list = |overhead| {
            let overhead = layout.overhead(overhead) + layout.overhead_if(has_files, Overhead::AgentListOnFiles);
            with_overhead(self.text(BlockKind::Context, label::AGENTS, &self.agent_list()), overhead)
        };
        // With its own system prompt, the CLI sets no breakpoint on the first block, so no other agent can read that
        // block from the cache.
        let identity = block(BlockKind::System, label::SYSTEM, u64::from(is_preset), Size::default());
        opening.push(with_overhead(identity, layout.overhead(Overhead::Identity)));
        opening.push(with_overhead(self.text(BlockKind::System, label::SYSTEM, &prompt), overhead));
        let system_end = opening.len() - 1;
        opening.push(Block {
            opens: true,
            ..with_overhead(self.text(BlockKind::Context, label::ENVIRONMENT, &deferred), context)
        });
        let memory = self.memory.iter().map(|text| self.text(BlockKind::Context, label::MEMORY, text.trim()));
        opening.extend(memory.map(|text| with_overhead(text, layout.overhead(Overhead::Memory))));
        opening.extend((delegates && !is_subagent).then(|| list(Overhead::AgentList)));
        let late = (delegates && is_subagent).then(|| list(Overhead::LateAgentList));
        let is_long = settings.model.as_ref().is_some_and(|named| named.ends_with("[1m]"));
        let (window, compacts_at) = (context_window(&model, is_long), found.compacts_at.filter(|_| !is_long));
        AgentSetup { model, layout, window, compacts_at, opening, system_end, tools, late }
    }

    fn offered(&self, name: &CompactString) -> Offered<'a> {
        let fixture = self
            .fixtures
            .iter()
            .find(|(definition, ..)| definition.label == *name)
            .map(|&(_, fixture, content)| (fixture, content));
        Offered { name: name.clone(), overlaps: tool_kind(self.settings, name).overlaps, fixture }
    }

    /// The lines that the scenario's agents add to the CLI's list.
    fn agent_list(&self) -> String {
        let line = |(name, agent): (&String, &AgentDefinition)| {
            let tools = match (&agent.tools, &agent.disallowed_tools) {
                (Some(tools), _) => tools.join(", "),
                (None, Some(except)) => format!("All tools except {}", except.join(", ")),
                (None, None) => "All tools".to_owned(),
            };
            format!("- {name}: {} (Tools: {tools})\n", agent.description)
        };
        self.settings.agents.iter().map(line).collect()
    }
}

//! The blocks that the CLI would put in a request, from a profile's sizes and the scenario's own texts.

use std::rc::Rc;

use serde_json::json;
use smol_str::SmolStr;

use super::memo::Memos;
use super::scope::{READ, Unmodelled, loads_project, names, refuse_if};
use super::tools::workspace_file;
use super::{Frame, Profile, Shape};
use crate::backend::tool_kind;
use crate::scenario::{AgentDefinition, Fixture, Padded, Settings, Start, Subagents, Variant, names_model};
use crate::wire::{AGENT_TOOL, Block, Facts, Kind, Size, chain, hash, hash_of, label, seen};

/// What an agent of one type, on one model, starts with.
pub(super) struct Kit<'a> {
    pub model: SmolStr,
    pub shape: &'a Shape,
    pub context_limit: u64,
    /// The tools, the two system blocks, and what the CLI puts before the first prompt.
    pub opening: Vec<Block>,
    /// The index of the last system block.
    pub system_end: usize,
    pub tools: Vec<Offered<'a>>,
    /// What it gets after its first round of tools.
    pub late: Option<Block>,
}

/// A tool that an agent can call.
pub(super) struct Offered<'a> {
    pub name: SmolStr,
    /// It may run beside others.
    pub overlaps: bool,
    /// With a hash of everything but the input that its results depend on.
    pub fixture: Option<(&'a Fixture, u64)>,
}

impl<'a> Kit<'a> {
    pub fn tool(&self, name: &str) -> Option<&Offered<'a>> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// A frame that points to a subagent's transcript, which only an agent that can read files gets.
    pub fn for_reader(&self, frame: Frame) -> Size {
        if self.tool(READ).or(self.tool("Bash")).is_some() { self.shape.frame(frame) } else { Size::default() }
    }
}

pub(super) struct Composer<'a> {
    settings: &'a Settings,
    profile: &'a Profile,
    memos: &'a Memos,
    watched: Vec<SmolStr>,
    /// A hash of `watched`, which the facts of every block depend on.
    pub watch: u64,
    /// Each fixture's definition.
    fixtures: Vec<(Block, &'a Fixture, u64)>,
    memory: Option<String>,
    /// The one agent type that the script delegates to, if the scenario defines it.
    pub delegate: Option<&'a AgentDefinition>,
    /// By whether it is for a subagent, whether that may delegate, and the model.
    kits: Vec<((bool, bool, SmolStr), Rc<Kit<'a>>)>,
}

/// A block whose content is told apart from others by `content`, a hash.
pub(super) fn block(kind: Kind, label: impl Into<SmolStr>, content: u64, size: Size) -> Block {
    Block { kind, label: label.into(), exact: content, hash: content, size, opens: false, facts: Facts::new() }
}

/// `inner` inside the CLI's `frame`.
pub(super) fn framed(inner: Block, frame: Size) -> Block {
    let size = inner.size + frame;
    let content = chain(inner.hash, size.1.into());
    Block { exact: content, hash: content, size, ..inner }
}

impl<'a> Composer<'a> {
    pub fn new(variant: &'a Variant, profile: &'a Profile, memos: &'a Memos) -> Result<Self, Unmodelled> {
        let settings = &variant.settings;
        let memory = if loads_project(settings) { workspace_file(variant, "CLAUDE.md".as_ref())? } else { None };
        let imports = memory.iter().flat_map(|text| text.split_whitespace()).any(|word| word.starts_with('@'));
        refuse_if(imports, || "an @import in CLAUDE.md".to_owned())?;
        let (watched, memory) = (settings.watched(), memory.filter(|text| !text.trim().is_empty()));
        let (watch, fixtures, kits) = (hash_of(&watched), Vec::new(), Vec::new());
        let delegate = settings.script.as_ref().and_then(|script| settings.agents.get(&script.delegate_to));
        let mut composer = Self { settings, profile, memos, watched, watch, fixtures, memory, delegate, kits };
        composer.fixtures = settings.fixtures().map(|(name, _, fixture)| composer.define(&name, fixture)).collect();
        Ok(composer)
    }

    fn define(&self, name: &str, fixture: &'a Fixture) -> (Block, &'a Fixture, u64) {
        let content = chain(self.watch, hash_of(fixture));
        let definition = self.memos.blocks.get((content, hash(name)), || {
            let kept = self.profile.max_description.unwrap_or(usize::MAX);
            let description: String = fixture.description.chars().take(kept).collect();
            let text = json!({"name": name, "description": description, "input_schema": fixture.schema()}).to_string();
            self.text(Kind::Tool, name, &text)
        });
        (definition, fixture, content)
    }

    /// The watched texts that a text of the scenario's holds. The CLI's own text is not known here.
    pub fn seen(&self, text: &str) -> Facts {
        seen(text, &self.watched).collect()
    }

    /// A block of the scenario's `text`.
    pub fn text(&self, kind: Kind, label: &str, text: &str) -> Block {
        let content = hash(text);
        let known = self.memos.blocks.get((content, self.watch), || Block {
            facts: self.seen(text),
            ..block(kind, "", content, Size::of(text))
        });
        Block { kind, label: label.into(), ..known }
    }

    pub fn words(&self, kind: Kind, label: &'static str, text: &Padded) -> Block {
        let content = chain(hash(&*text.head), text.size().1.into());
        Block { facts: self.seen(&text.head), ..block(kind, SmolStr::new_static(label), content, text.size()) }
    }

    /// The id that a name stands for. For a subagent, an alias of its parent's family is the parent's model.
    pub fn model(&self, named: Option<&str>, parent: Option<&SmolStr>) -> SmolStr {
        match (named, parent) {
            (None | Some("inherit"), Some(parent)) => parent.clone(),
            (Some(named), Some(parent)) if names_model(named, parent) => parent.clone(),
            (named, _) => {
                let named = named.unwrap_or_default().trim_end_matches("[1m]");
                let redirected = self.settings.env.get(&format!("ANTHROPIC_DEFAULT_{}_MODEL", named.to_uppercase()));
                redirected.or(self.profile.aliases.get(named)).map_or(named, String::as_str).into()
            }
        }
    }

    pub fn kit(&mut self, depth: usize, model: SmolStr) -> Rc<Kit<'a>> {
        let max_depth = self.settings.max_depth.map_or(self.profile.max_depth, |depth| depth.get() as usize);
        let key = (depth > 0, depth < max_depth, model);
        if let Some((_, kit)) = self.kits.iter().find(|(known, _)| *known == key) {
            return kit.clone();
        }
        let kit = Rc::new(self.compose(key.0, key.1, key.2.clone()));
        self.kits.push((key, kit.clone()));
        kit
    }

    fn compose(&self, is_subagent: bool, may_delegate: bool, model: SmolStr) -> Kit<'a> {
        let (settings, found) = (self.settings, self.profile.model(&model));
        let shape = &self.profile.shapes[found.shape];
        let definition = self.delegate.filter(|_| is_subagent);
        let mut opening = self.tools(shape, definition, may_delegate);
        let tools = opening.iter().map(|tool| self.offered(&tool.label)).collect();
        let offers = |tool: &str| opening.iter().any(|block| block.label == tool);
        let delegates = offers(AGENT_TOOL);
        let frame_if = |applies: bool, frame| if applies { shape.frame(frame) } else { Size::default() };
        let is_preset = !is_subagent && settings.system_prompt.is_none();

        let (prompt, frame) = match definition {
            Some(agent) => (agent.prompt.clone(), shape.frame(Frame::SubagentPrompt)),
            None if is_subagent => (String::new(), shape.frame(Frame::GeneralPurposePrompt)),
            None => {
                let own = settings.system_prompt.iter().chain(&settings.append_system_prompt).map(String::as_str);
                (
                    own.collect::<Vec<_>>().join("\n\n"),
                    frame_if(is_preset, Frame::Preset) + frame_if(is_preset && delegates, Frame::PresetOnAgents),
                )
            }
        };
        let for_tools = shape
            .tools
            .iter()
            .filter(|(name, _)| offers(name))
            .fold(Size::default(), |sum, (_, (_, context))| sum + *context);
        let context = shape.frame(if is_subagent { Frame::SubagentContext } else { Frame::LeadContext })
            + frame_if(is_preset, Frame::PresetContext);
        let on_files = frame_if(
            settings.tools.iter().flatten().any(|tool| tool == READ || tool == "Edit"),
            Frame::AgentListOnFiles,
        );
        let list =
            |frame| framed(self.text(Kind::Context, label::AGENTS, &self.agent_list()), shape.frame(frame) + on_files);
        opening.push(framed(self.text(Kind::System, label::SYSTEM, ""), shape.frame(Frame::Identity)));
        opening.push(framed(self.text(Kind::System, label::SYSTEM, &prompt), frame));
        let system_end = opening.len() - 1;
        opening.push(Block {
            opens: true,
            ..framed(self.text(Kind::Context, label::ENVIRONMENT, ""), context + for_tools)
        });
        opening.extend(
            self.memory
                .iter()
                .map(|text| framed(self.text(Kind::Context, label::MEMORY, text.trim()), shape.frame(Frame::Memory))),
        );
        opening.extend((delegates && !is_subagent).then(|| list(Frame::AgentList)));
        let late = (delegates && is_subagent).then(|| list(Frame::LateAgentList));
        Kit { model, shape, context_limit: found.context_limit, opening, system_end, tools, late }
    }

    fn offered(&self, name: &SmolStr) -> Offered<'a> {
        let fixture = self
            .fixtures
            .iter()
            .find(|(definition, ..)| definition.label == *name)
            .map(|&(_, fixture, content)| (fixture, content));
        Offered { name: name.clone(), overlaps: tool_kind(self.settings, name).overlaps, fixture }
    }

    fn tools(&self, shape: &Shape, agent: Option<&AgentDefinition>, may_delegate: bool) -> Vec<Block> {
        let settings = self.settings;
        let agent_tool = match (settings.subagents == Some(Subagents::Foreground), settings.start == Start::Fork) {
            (false, false) => Frame::AgentTool,
            (true, false) => Frame::ForegroundAgentTool,
            (false, true) => Frame::ForkAgentTool,
            (true, true) => Frame::ForegroundForkAgentTool,
        };
        let delegates = may_delegate && settings.subagents != Some(Subagents::None);
        let built_in = delegates.then(|| (AGENT_TOOL, shape.frame(agent_tool))).into_iter();
        let runs_jobs = |name: &str| name == "Bash" && settings.subagents != Some(Subagents::Foreground);
        let on_jobs = |name: &str| if runs_jobs(name) { shape.frame(Frame::BackgroundShell) } else { Size::default() };
        let built_in =
            built_in.chain(shape.tools.iter().map(|(name, (size, _))| (name.as_str(), *size + on_jobs(name))));
        let listed = built_in.filter(|(name, _)| names(settings.tools.as_deref().unwrap_or_default(), name));
        let fixtures =
            self.fixtures.iter().map(|(definition, ..)| framed(definition.clone(), shape.frame(Frame::FixtureTool)));
        let mut tools: Vec<_> =
            listed.map(|(name, size)| block(Kind::Tool, name, hash(name), size)).chain(fixtures).collect();
        let (only, except) =
            agent.map_or((None, None), |agent| (agent.tools.as_ref(), agent.disallowed_tools.as_ref()));
        tools.retain(|tool| {
            let is_in = |rules: &Vec<String>| names(rules, &tool.label);
            !is_in(&settings.disallowed_tools) && only.is_none_or(is_in) && !except.is_some_and(is_in)
        });
        // An agent gets its tools in the order of its own list, and the order decides whose cache it can share.
        tools.sort_by_key(|tool| {
            only.and_then(|rules| rules.iter().position(|rule| names(std::slice::from_ref(rule), &tool.label)))
        });
        tools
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

//! The blocks that the CLI would put in a request, from a profile's sizes and the scenario's own texts.

use std::rc::Rc;

use serde_json::json;
use smol_str::SmolStr;

use super::scope::{GENERAL_PURPOSE, READ, Unmodelled, loads_project, names, refuse_if};
use super::tools::workspace_file;
use super::{Frame, Profile, Shape};
use crate::scenario::{AgentDefinition, Padded, Settings, Start, Subagents, Variant, names_model};
use crate::wire::{AGENT_TOOL, Block, Fact, Kind, Size, chain, hash, label, seen};

/// What an agent of one type, on one model, starts with.
pub(super) struct Kit<'a> {
    pub model: SmolStr,
    pub shape: &'a Shape,
    pub context_limit: u64,
    /// The tools, the two system blocks, and what the CLI puts before the first prompt.
    pub opening: Vec<Block>,
    /// What it gets after its first round of tools.
    pub late: Option<Block>,
}

impl Kit<'_> {
    pub fn offers(&self, tool: &str) -> bool {
        self.opening.iter().any(|block| block.kind == Kind::Tool && block.label == tool)
    }

    /// A frame that points to a subagent's transcript, which only an agent that can read files gets.
    pub fn for_reader(&self, frame: Frame) -> Size {
        if self.offers(READ) || self.offers("Bash") { self.shape.frame(frame) } else { Size::default() }
    }

    /// The index of the last system block.
    pub fn system_end(&self) -> usize {
        self.opening.iter().rposition(|block| block.kind == Kind::System).unwrap_or(0)
    }
}

pub(super) struct Composer<'a> {
    settings: &'a Settings,
    profile: &'a Profile,
    watched: Vec<SmolStr>,
    memory: Option<String>,
    /// By whether it is for a subagent, whether that may delegate, and the model.
    kits: Vec<((bool, bool, SmolStr), Rc<Kit<'a>>)>,
}

/// A block whose content is told apart from others by `content`, a hash.
pub(super) fn block(kind: Kind, label: impl Into<SmolStr>, content: u64, size: Size) -> Block {
    Block { kind, label: label.into(), exact: content, hash: content, size, opens: false, facts: Vec::new() }
}

impl<'a> Composer<'a> {
    pub fn new(variant: &'a Variant, profile: &'a Profile) -> Result<Self, Unmodelled> {
        let settings = &variant.settings;
        let memory = if loads_project(settings) { workspace_file(variant, "CLAUDE.md".as_ref())? } else { None };
        let imports = memory.iter().flat_map(|text| text.split_whitespace()).any(|word| word.starts_with('@'));
        refuse_if(imports, || "an @import in CLAUDE.md".to_owned())?;
        Ok(Self {
            settings,
            profile,
            watched: settings.watched(),
            memory: memory.filter(|text| !text.trim().is_empty()),
            kits: Vec::new(),
        })
    }

    /// The watched texts that a text of the scenario's holds. The CLI's own text is not known here.
    pub fn seen(&self, text: &str) -> Vec<Fact> {
        seen(text, &self.watched).collect()
    }

    /// A block of the scenario's `text` inside the CLI's `frame`.
    fn framed(&self, kind: Kind, label: &str, text: &str, frame: Size) -> Block {
        let size = Size::of(text) + frame;
        Block { facts: self.seen(text), ..block(kind, label, chain(hash(text), size.1.into()), size) }
    }

    pub fn words(&self, kind: Kind, label: &'static str, text: &Padded) -> Block {
        let content = chain(hash(&text.head), text.size().1.into());
        Block { facts: self.seen(&text.head), ..block(kind, SmolStr::new_static(label), content, text.size()) }
    }

    pub fn brief(&self, text: &str, frame: Size) -> Block {
        self.framed(Kind::Prompt, label::PROMPT, text, frame)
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

    /// The one agent type that the script delegates to, if the scenario defines it.
    pub fn delegate(&self) -> Option<&'a AgentDefinition> {
        self.settings.agents.get(self.settings.script.as_ref().map_or(GENERAL_PURPOSE, |script| &script.delegate_to))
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
        let definition = self.delegate().filter(|_| is_subagent);
        let mut opening = self.tools(shape, definition, may_delegate);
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
        let list = |frame| self.framed(Kind::Context, label::AGENTS, &self.agent_list(), shape.frame(frame) + on_files);
        opening.push(self.framed(Kind::System, label::SYSTEM, "", shape.frame(Frame::Identity)));
        opening.push(self.framed(Kind::System, label::SYSTEM, &prompt, frame));
        opening.push(Block { opens: true, ..self.framed(Kind::Context, label::ENVIRONMENT, "", context + for_tools) });
        opening.extend(
            self.memory
                .iter()
                .map(|text| self.framed(Kind::Context, label::MEMORY, text.trim(), shape.frame(Frame::Memory))),
        );
        opening.extend((delegates && !is_subagent).then(|| list(Frame::AgentList)));
        let late = (delegates && is_subagent).then(|| list(Frame::LateAgentList));
        Kit { model, shape, context_limit: found.context_limit, opening, late }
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
        let fixtures = settings.fixtures().map(|(name, _, fixture)| {
            let description: String =
                fixture.description.chars().take(self.profile.max_description.unwrap_or(usize::MAX)).collect();
            let text = json!({"name": name, "description": description, "input_schema": fixture.schema()}).to_string();
            self.framed(Kind::Tool, &name, &text, shape.frame(Frame::FixtureTool))
        });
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

/// How word of a subagent's end reaches its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    HandBack,
    WakeUp,
    Folded,
}

/// What a subagent leaves its parent.
#[derive(Debug)]
pub(super) struct Word {
    /// The spawn, by its index in the trial.
    pub tool: usize,
    pub description: Size,
    /// `None` if it failed.
    pub report: Option<Padded>,
    pub tools_used: Vec<SmolStr>,
}

impl Word {
    pub fn size(&self, way: Way, kit: &Kit) -> Size {
        let shape = kit.shape;
        let (done, failed, tools) = match way {
            Way::HandBack => (Frame::HandBack, Frame::FailedHandBack, Frame::ToolsInHandBack),
            Way::WakeUp => (Frame::WakeUp, Frame::FailedWakeUp, Frame::ToolsInWakeUp),
            Way::Folded => (Frame::Folded, Frame::FailedFolded, Frame::ToolsInFolded),
        };
        let description = if way == Way::HandBack {
            Size::default()
        } else {
            self.description + kit.for_reader(Frame::NotificationToReader)
        };
        let Some(report) = &self.report else { return shape.frame(failed) + description };
        let around_tools =
            Some(shape.frame(tools)).filter(|size| *size != Size::default() && !self.tools_used.is_empty());
        let tools = around_tools.map(|frame| frame + Size::of(&self.tools_used.join(", "))).unwrap_or_default();
        // A hand-back indents each line, which costs about half a token.
        let indents = if way == Way::HandBack { report.breaks() / 2 } else { 0 };
        shape.frame(done) + description + report.size() + tools + Size(indents, indents)
    }
}

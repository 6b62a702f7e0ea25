//! What an agent starts with.

use compact_str::CompactString;

use super::profile::{Overhead, PromptLayout};
use super::scope::READ;
use super::toolset::OTHER_TOOLS;
use crate::api::{Block, Size};
use crate::scenario::Fixture;

/// Agents of one type, on one model, share it.
pub(super) struct AgentSetup<'a> {
    pub model: CompactString,
    pub shape: &'a PromptLayout,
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
    pub name: CompactString,
    /// It may run beside others.
    pub overlaps: bool,
    /// With a hash of everything but the input that its results depend on.
    pub fixture: Option<(&'a Fixture, u64)>,
}

impl<'a> AgentSetup<'a> {
    pub fn tool(&self, name: &str) -> Option<&Offered<'a>> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// A frame that speaks of tools which only an agent with the CLI's whole set has.
    pub fn on_others(&self, frame: Overhead) -> Size {
        self.shape.frame_if(self.tool(OTHER_TOOLS).is_some(), frame)
    }

    /// A frame that points to a subagent's transcript, which only an agent that can read files gets.
    pub fn for_reader(&self, frame: Overhead) -> Size {
        self.shape.frame_if(self.tool(READ).or(self.tool("Bash")).is_some(), frame)
    }
}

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
    pub layout: &'a PromptLayout,
    /// The most tokens that the API takes in a request.
    pub window: u64,
    /// The context at which the CLI compacts it before the API has to refuse it.
    pub compacts_at: Option<u64>,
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

    /// An overhead that speaks of tools which only an agent with the CLI's whole set has.
    pub fn on_others(&self, overhead: Overhead) -> Size {
        self.layout.overhead_if(self.tool(OTHER_TOOLS).is_some(), overhead)
    }

    /// An overhead that points to a subagent's transcript, which only an agent that can read files gets.
    pub fn for_reader(&self, overhead: Overhead) -> Size {
        self.layout.overhead_if(self.tool(READ).or(self.tool("Bash")).is_some(), overhead)
    }
}

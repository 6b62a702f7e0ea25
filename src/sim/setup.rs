//! The model, tools and opening blocks that an agent starts with.

use compact_str::CompactString;

use super::profile::{Overhead, PromptLayout};
use super::scope::READ;
use super::toolset::OTHER_TOOLS;
use crate::api::{Block, Size};
use crate::scenario::Fixture;

/// The starting state that all agents of one type share on one model.
pub(super) struct AgentSetup<'a> {
    pub model: CompactString,
    pub layout: &'a PromptLayout,
    /// The most tokens that the API takes in a request.
    pub window: u64,
    /// The context size at which the CLI compacts, before the API would reject a request.
    pub compacts_at: Option<u64>,
    /// The tools, the two system blocks, and what the CLI puts before the first prompt.
    pub opening: Vec<Block>,
    /// The index of the last system block.
    pub system_end: usize,
    pub tools: Vec<Offered<'a>>,
    /// The list of agent types, if the agent gets it only after its first round of tools.
    pub late: Option<Block>,
}

/// A tool that an agent can call.
pub(super) struct Offered<'a> {
    pub name: CompactString,
    /// Whether it may run concurrently with other calls.
    pub overlaps: bool,
    /// Its fixture, with a hash of everything that the results depend on apart from the input.
    pub fixture: Option<(&'a Fixture, u64)>,
}

impl<'a> AgentSetup<'a> {
    pub fn tool(&self, name: &str) -> Option<&Offered<'a>> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// The size of `overhead` if the agent has the CLI's whole set of tools, and otherwise zero.
    pub fn on_others(&self, overhead: Overhead) -> Size {
        self.layout.overhead_if(self.tool(OTHER_TOOLS).is_some(), overhead)
    }

    /// The size of `overhead` if the agent can read files, and otherwise zero. Such text refers to a subagent's
    /// transcript.
    pub fn for_reader(&self, overhead: Overhead) -> Size {
        self.layout.overhead_if(self.tool(READ).or(self.tool("Bash")).is_some(), overhead)
    }
}

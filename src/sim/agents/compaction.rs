//! Compaction: when the context is full, the CLI replaces all but the last round with a summary.

use super::Sim;
use crate::api::{Block, BlockKind, Size, label};
use crate::sim::blocks::block;
use crate::sim::scope::Unmodelled;
use crate::trial::Request;

/// The sizes of the CLI's request for a summary and of the text around the summary, as in 2.1.294 and 2.1.358.
const INSTRUCTION_TOKENS: u32 = 1900;
const SUMMARY_OVERHEAD_TOKENS: u32 = 370;

impl Sim<'_> {
    /// Whether the CLI compacts before it sends `request`. It adds its estimate of the new results to the last usage.
    pub(super) fn is_near_window(&mut self, agent: usize, request: &Request) -> bool {
        let state = &mut self.agents[agent];
        let stated = std::mem::take(&mut state.stated_tokens);
        let limit = self.lead_compacts_at.filter(|_| agent == 0).or(state.setup.compacts_at);
        let (Some(limit), Some(last)) = (limit, request.base) else { return false };
        let results = &request.added[state.response_ends[1] - request.kept..];
        let estimate = results.iter().map(|block| u64::from(block.size.1)).sum::<u64>().saturating_sub(stated);
        let usage = self.trial.calls[last].tokens();
        usage.prompt() + usage.output + estimate >= limit && self.has_rounds_to_summarise(agent)
    }

    fn has_rounds_to_summarise(&self, agent: usize) -> bool {
        let state = &self.agents[agent];
        state.compacting.is_none() && state.response_ends[0] > state.setup.opening.len()
    }

    /// Requests a summary of the conversation before `request`. The blocks that `request` adds are kept as the last
    /// round.
    pub(super) fn compact(&mut self, agent: usize, request: Request) -> Result<(), Unmodelled> {
        if !self.has_rounds_to_summarise(agent) {
            return Err(Unmodelled("a round of tool results, or a prompt, that alone fills the context".to_owned()));
        }
        let state = &mut self.agents[agent];
        state.compacting = Some(request.added);
        let added = vec![block(BlockKind::Prompt, label::PROMPT, 0, Size::of_tokens(INSTRUCTION_TOKENS))];
        let base = state.last.map(|(call, _)| call);
        self.send(agent, Request { base, kept: request.kept, added, ..Request::default() })
    }

    /// The agent goes on with its tools and system prompt, CLAUDE.md, the summary and the last round.
    pub(super) fn continue_after_compaction(&mut self, agent: usize, last_round: Vec<Block>) -> Result<(), Unmodelled> {
        let state = &mut self.agents[agent];
        let (base, kept) = (state.last.map(|(call, _)| call), state.setup.system_end + 1);
        let size = state.response.drain(..).fold(Size::of_tokens(SUMMARY_OVERHEAD_TOKENS), |sum, part| sum + part.size);
        let summary = block(BlockKind::Prompt, label::PROMPT, self.trial.calls.len() as u64, size);
        let memory = state.setup.opening.iter().filter(|block| block.label == label::MEMORY).cloned();
        let added: Vec<_> = memory.chain([summary]).chain(last_round).collect();
        let is_response = |block: &Block| matches!(block.kind, BlockKind::Text | BlockKind::ToolUse);
        state.response_ends = [0, kept + added.iter().rposition(is_response).map_or(0, |place| place + 1)];
        state.words = None;
        state.files_read.clear();
        self.send(agent, Request { base, kept, added, ..Request::default() })
    }
}

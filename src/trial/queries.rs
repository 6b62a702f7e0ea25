//! Queries on a trial: its status, cost, requests and answer.

use jiff::SignedDuration;
use jiff::civil::Date;
use serde_json::Value;

use super::{COMMAND_FAILED, Call, Ending, Role, ToolCall, Trial};
use crate::api::{Block, Charge, Fact};
use crate::pricing::{Cost, Prices, billing_day};

impl Trial {
    /// Whether it ran to an end of its own, so that its figures count.
    pub fn is_complete(&self) -> bool {
        self.ending_expected || matches!(self.ending, Ending::Completed | Ending::MaxTurns | Ending::MaxBudget)
    }

    /// Whether it is complete and met every expectation.
    pub fn passed(&self) -> bool {
        self.is_complete() && self.checks.iter().all(|check| check.passed)
    }

    /// Whether it failed for a reason unrelated to its variant: an interrupt, the budget, the time limit, a crash of
    /// the CLI, or an API error on a valid request.
    pub(crate) fn failed_from_outside(&self) -> bool {
        let last_of_lead = self.calls.iter().rfind(|call| self.agents[call.agent].role == Role::Lead);
        let api_failed = last_of_lead.is_some_and(|call| call.failed() && !call.was_too_long());
        match &self.ending {
            _ if self.is_complete() => false,
            Ending::Error(_) => api_failed,
            Ending::Failed(why) if why.starts_with(COMMAND_FAILED) => api_failed || self.calls.is_empty(),
            Ending::Miss(_) => false,
            _ => true,
        }
    }

    /// The ending, with what the client wrote to stderr if it has only just failed.
    pub fn explained_ending(&self) -> String {
        if self.stderr.is_empty() { self.ending.to_string() } else { format!("{}: {}", self.ending, self.stderr) }
    }

    /// Has the trial's row say how often a context was compacted, if any was.
    pub fn flag_compactions(&mut self) {
        let compactions = self.calls.iter().filter(|call| call.compaction && !call.failed()).count();
        if compactions > 0 {
            self.flag(format!("a full context was compacted {compactions}×"));
        }
    }

    /// Adds a remark for the trial's row, unless it is there already.
    pub(crate) fn flag(&mut self, remark: String) {
        if !self.flags.contains(&remark) {
            self.flags.push(remark);
        }
    }

    /// The day on which `call` was made, in UTC.
    pub(crate) fn date_of(&self, call: &Call) -> Option<Date> {
        let offset = SignedDuration::from_millis(call.sent.ms.try_into().ok()?);
        self.started?.checked_add(offset).ok().map(billing_day)
    }

    /// What one of its calls cost, at the prices of the day on which it was made.
    pub fn cost_of(&self, call: &Call, prices: &Prices) -> Cost {
        let date = self.date_of(call);
        let counted: Cost = call.charges.iter().map(|charge| prices.cost(charge, date)).sum();
        if call.is_counted() { counted } else { counted + Cost::UNCOUNTED }
    }

    /// Whether its calls are all of its spending.
    pub(crate) fn has_every_call(&self) -> bool {
        self.gaps.is_empty() && !self.agents.iter().any(|agent| agent.unseen)
    }

    /// Whether every token was counted.
    pub fn is_counted(&self) -> bool {
        self.has_every_call() && self.calls.iter().all(Call::is_counted)
    }

    /// Every charge, with its call.
    pub fn charges(&self) -> impl Iterator<Item = (&Call, &Charge)> {
        self.calls.iter().flat_map(|call| call.charges.iter().map(move |charge| (call, charge)))
    }

    /// What all of its calls cost. It is a lower bound if any tokens were not counted.
    pub fn cost(&self, prices: &Prices) -> Cost {
        let counted = prices.total(self.charges().map(|(call, charge)| (charge, self.date_of(call))));
        if self.is_counted() { counted } else { counted + Cost::UNCOUNTED }
    }

    /// The blocks of a call's whole request, or none if the request was not seen.
    #[doc(hidden)]
    pub fn blocks(&self, call: usize) -> Vec<&Block> {
        let mut blocks = Vec::new();
        let mut wanted = usize::MAX;
        let mut next = Some(call);
        while let Some(request) = next.and_then(|call| self.calls[call].request.as_ref()) {
            blocks.extend(request.added.iter().take(wanted.saturating_sub(request.kept)).rev());
            wanted = wanted.min(request.kept);
            next = request.base.filter(|_| wanted > 0);
        }
        blocks.reverse();
        blocks
    }

    /// The blocks that a call's request adds to the one it is based on.
    #[doc(hidden)]
    pub fn new_blocks(&self, call: usize) -> &[Block] {
        self.calls[call].request.as_ref().map_or(&[], |request| &request.added)
    }

    /// The lead that `agent` works for, which can be itself.
    pub(crate) fn root(&self, agent: usize) -> usize {
        std::iter::successors(Some(agent), |&below| self.agents[below].parent).last().unwrap_or(agent)
    }

    /// How many spawns lie between `agent` and its lead.
    pub(crate) fn depth(&self, agent: usize) -> usize {
        std::iter::successors(self.agents[agent].parent, |&above| self.agents[above].parent).count()
    }

    /// What a tool call was given, if its response is kept.
    pub(crate) fn input_of(&self, tool: &ToolCall) -> Option<&Value> {
        let mut blocks = self.calls[tool.call].response.as_ref()?.content.iter().map(|content| &content.block);
        blocks.find(|block| block["id"] == tool.id.as_str())?.get("input")
    }

    /// The concurrency cap, as the client's first refusal gives it.
    pub(crate) fn cap_met(&self) -> Option<usize> {
        let mut facts = (0..self.calls.len()).flat_map(|call| self.new_blocks(call)).flat_map(|block| &block.facts);
        facts.find_map(|fact| if let Fact::Cap { places } = fact { Some(*places) } else { None })
    }

    /// The text of the last result message that has any, or else of the lead's last response.
    pub fn answer(&self) -> Option<String> {
        let result = self.results.iter().flatten().rfind(|result| !result.text.is_empty());
        result.map(|result| result.text.clone()).or_else(|| {
            let by_lead = |call: &&Call| self.agents[call.agent].role == Role::Lead;
            Some(self.calls.iter().rfind(by_lead)?.response.as_ref()?.text())
        })
    }

    /// Whether every index points at something earlier that exists, as the methods here assume.
    pub(super) fn is_consistent(&self) -> bool {
        let agents = self.agents.len();
        let base = |call: &Call| call.request.as_ref().and_then(|request| request.base);
        self.agents.iter().enumerate().all(|(index, agent)| agent.parent.is_none_or(|parent| parent < index))
            && self
                .calls
                .iter()
                .enumerate()
                .all(|(index, call)| call.agent < agents && base(call).is_none_or(|base| base < index))
            && self.tools.iter().all(|tool| tool.call < self.calls.len())
            && self.notices.iter().all(|notice| notice.agent < agents)
            && self.results.iter().flatten().all(|result| result.agent < agents)
    }
}

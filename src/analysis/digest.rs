//! A summary of a variant's trials for finding regressions: counts, tokens, and the size of each part of a request.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::layout::{Layout, allocate, input_buckets};
use crate::api::{Block, BlockKind, Charge, Outcome, Tokens, is_agent_tool, is_default};
use crate::pricing::{Cost, Prices};
use crate::tokens::Meter;
use crate::trial::{Call, Run, Trial};

/// The longest prompt in a charge that is a sum. Imports and the baselines of method 0 hold such sums.
const LONGEST_SUMMED_PROMPT: u64 = 100_000;
/// The group of a layout that holds the API's framing. The parts follow it.
const FRAMING: usize = 0;

/// Counts and tokens are sums over the trials. It holds no dollars, so that it can be priced on any date.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Digest {
    /// The [`crate::trial::METHOD`] of the agentfare that ran the trials.
    pub method: u32,
    pub trials: u32,
    pub api_calls: usize,
    pub subagents: usize,
    pub results: Option<usize>,
    /// Some tokens were not counted.
    #[serde(skip_serializing_if = "is_default")]
    pub lower_bound: bool,
    /// Some calls were not seen, so their number is a lower bound too.
    #[serde(skip_serializing_if = "is_default")]
    pub lacks_calls: bool,
    /// By agent type.
    pub agents: BTreeMap<String, AgentDigest>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentDigest {
    pub agents: usize,
    pub api_calls: usize,
    /// The estimated tokens of each part of its requests, for one agent.
    pub parts: BTreeMap<String, u64>,
    /// How many tool calls came back badly, by what happened.
    #[serde(skip_serializing_if = "is_default")]
    pub errors: BTreeMap<String, usize>,
    /// The parts that differ from one request to the next, each with the tokens that then miss the cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_breaks: BTreeMap<String, u64>,
    /// One for each call, since its size decides whether a price table's long-context rate applies.
    pub charges: Vec<Charge>,
    /// What one token more in each part costs a trial, in dollars, over all the calls that send it.
    #[serde(skip)]
    pub rates: BTreeMap<String, Decimal>,
}

/// What a block is called in an explanation.
fn part(block: &Block) -> String {
    let label = &block.label;
    match block.kind {
        BlockKind::Tool | BlockKind::DeferredTool => format!("tool {label}"),
        BlockKind::ToolUse => format!("calls to {label}"),
        BlockKind::ToolResult => format!("results of {label}"),
        BlockKind::Text | BlockKind::Notification => format!("{label}s"),
        _ => label.to_string(),
    }
}

/// What each part of one agent type's requests has cost.
#[derive(Default)]
struct PartCosts {
    names: IndexSet<String>,
    /// By the group of the layout.
    costs: Vec<Decimal>,
}

impl PartCosts {
    fn group(&mut self, block: &Block) -> usize {
        FRAMING + 1 + self.names.insert_full(part(block)).0
    }

    fn add(&mut self, call: &Call, layout: &Layout, prices: &Prices) {
        self.costs.resize(self.names.len() + 1, Decimal::ZERO);
        for charge in &call.charges {
            let Some(rates) = prices.rates(charge, None) else { continue };
            for (billed, rate) in input_buckets(charge.tokens, &rates) {
                let positions = layout.scaled(billed.clone(), charge.tokens.prompt());
                let weights: Vec<_> = (0..self.costs.len()).map(|group| layout.between(group, &positions)).collect();
                allocate(&mut self.costs, billed.end - billed.start, rate, &weights);
            }
        }
    }

    fn of(&self, part: &str) -> Option<Decimal> {
        self.costs.get(FRAMING + 1 + self.names.get_index_of(part)?).copied()
    }
}

/// One agent's latest request.
#[derive(Default)]
struct RequestParts<'a> {
    call: Option<usize>,
    blocks: Vec<&'a Block>,
    /// Two segments for each block: its framing and its content.
    layout: Layout,
}

impl<'a> RequestParts<'a> {
    /// Moves on to the request of the call `index`, at a cost that depends only on what that adds. Returns the block
    /// at which it departs from the prefix that the last request cached, if it does.
    fn advance(&mut self, trial: &'a Trial, index: usize, costs: &mut PartCosts, prices: &Prices) -> Option<usize> {
        let call = &trial.calls[index];
        let request = call.request.as_ref()?;
        let last = self.call.replace(index);
        let continues = last.is_some_and(|last| request.base == Some(last) && trial.calls[last].model == call.model);
        let kept = if continues { request.kept.min(self.blocks.len()) } else { 0 };
        let added = if continues { request.added.iter().collect() } else { trial.blocks(index) };
        let changed = self.blocks[kept..].iter().zip(&added).position(|(then, now)| then.exact != now.exact);
        self.blocks.truncate(kept);
        self.layout.truncate(2 * kept);
        let meter = Meter::new(&call.model, prices);
        for block in added {
            let content = meter.content(block.kind, block.size);
            self.layout.push(FRAMING, meter.block(self.blocks.len(), block) - content);
            self.layout.push(costs.group(block), content);
            self.blocks.push(block);
        }
        let markers = &trial.calls[last?].request.as_ref()?.markers;
        Some(kept + changed?).filter(|&at| markers.iter().any(|marker| marker.block >= at))
    }
}

impl Digest {
    /// The digest of a variant's complete trials, if it has any.
    pub fn of(run: &Run, variant: &str, prices: &Prices) -> Option<Self> {
        let mut digest = Self { method: run.provenance.method, results: Some(0), ..Self::default() };
        let mut openings = BTreeMap::new();
        let mut part_costs = BTreeMap::<&str, PartCosts>::new();
        for trial in run.complete_trials_of(variant) {
            digest.add_counts(trial);
            let mut latest_requests: Vec<_> = trial.agents.iter().map(|_| RequestParts::default()).collect();
            for (index, call) in trial.calls.iter().enumerate() {
                let agent_type = trial.agents[call.agent].agent_type.as_str();
                let agent = digest.agent(agent_type);
                agent.api_calls += usize::from(call.is_request());
                agent.charges.extend_from_slice(&call.charges);
                if call.request.is_none() {
                    continue;
                }
                let (latest, costs) = (&mut latest_requests[call.agent], part_costs.entry(agent_type).or_default());
                let is_first = latest.blocks.is_empty();
                let mut changed = latest.advance(trial, index, costs, prices);
                if is_first {
                    // Conversations of one type can share their tools and system prompt, across trials too.
                    let other = openings.insert(agent_type, latest.blocks.clone());
                    changed = other.and_then(|other| changed_preamble(&other, &latest.blocks));
                }
                if let Some(at) = changed {
                    let missed = latest.layout.tokens() - latest.layout.start_of(2 * at);
                    let most = agent.cache_breaks.entry(part(latest.blocks[at])).or_default();
                    *most = missed.max(*most);
                }
                costs.add(call, &latest.layout, prices);
            }
            digest.add_parts(trial, &latest_requests, prices);
        }
        for (name, agent) in &mut digest.agents {
            digest.api_calls += agent.api_calls;
            for tokens in agent.parts.values_mut() {
                *tokens /= agent.agents.max(1) as u64;
            }
            agent.parts.retain(|_, tokens| *tokens > 0);
            let rate = |(part, tokens): (&String, &u64)| {
                let usd = part_costs.get(name.as_str())?.of(part)?;
                Some((part.clone(), usd / Decimal::from(digest.trials) / Decimal::from(*tokens)))
            };
            agent.rates = agent.parts.iter().filter_map(rate).collect();
        }
        (digest.trials > 0).then_some(digest)
    }

    fn agent(&mut self, agent_type: &str) -> &mut AgentDigest {
        self.agents.entry(agent_type.to_owned()).or_default()
    }

    /// Adds each agent's last request, which holds all that it was sent.
    fn add_parts(&mut self, trial: &Trial, latest_requests: &[RequestParts], prices: &Prices) {
        for (agent, latest) in trial.agents.iter().zip(latest_requests) {
            let Some(call) = latest.call else { continue };
            let meter = Meter::new(&trial.calls[call].model, prices);
            let parts = &mut self.agent(&agent.agent_type).parts;
            for block in &latest.blocks {
                *parts.entry(part(block)).or_default() += meter.content(block.kind, block.size);
            }
        }
    }

    /// Adds a trial's agents, its results and its tools' errors.
    fn add_counts(&mut self, trial: &Trial) {
        self.trials += 1;
        self.subagents += trial.agents.iter().filter(|agent| agent.role.is_subagent()).count();
        self.results = self.results.zip(trial.results.as_ref()).map(|(sum, results)| sum + results.len());
        self.lower_bound |= !trial.is_counted();
        self.lacks_calls |= !trial.has_every_call();
        for agent in &trial.agents {
            self.agent(&agent.agent_type).agents += 1;
        }
        for tool in &trial.tools {
            let what = if is_agent_tool(&tool.name) { "spawns".to_owned() } else { format!("calls to {}", tool.name) };
            let error = match tool.outcome {
                Some(Outcome::Capped) => format!("{what} refused by the concurrency cap"),
                Some(Outcome::Refused) => format!("{what} refused"),
                Some(Outcome::Failed) => format!("{what} failed"),
                _ => continue,
            };
            let caller = &trial.agents[trial.calls[tool.call].agent].agent_type;
            *self.agent(caller).errors.entry(error).or_default() += 1;
        }
    }

    /// A sum over the trials, for one trial.
    pub fn mean(&self, sum: usize) -> f64 {
        sum as f64 / f64::from(self.trials.max(1))
    }

    pub fn cost(&self, prices: &Prices) -> Cost {
        let counted: Cost = self.agents.values().map(|agent| self.cost_of(agent, prices)).sum();
        if self.lower_bound { counted + Cost::UNCOUNTED } else { counted }
    }

    /// What the counted calls of the agents of one type cost in a trial.
    pub fn cost_of(&self, agent: &AgentDigest, prices: &Prices) -> Cost {
        let mut sum = prices.total(agent.charges.iter().map(|charge| (charge, None)));
        if agent.charges.iter().any(|charge| may_hide_long_context(charge, prices)) {
            sum += Cost::UNCOUNTED;
        }
        Cost { known: sum.known / Decimal::from(self.trials.max(1)), ..sum }
    }
}

impl AgentDigest {
    pub fn tokens(&self) -> Tokens {
        self.charges.iter().map(|charge| charge.tokens).sum()
    }
}

/// Whether `charge` is a sum in which a call could have been long enough for a higher rate.
fn may_hide_long_context(charge: &Charge, prices: &Prices) -> bool {
    charge.summed && {
        let tokens = Tokens { input: charge.tokens.prompt().min(LONGEST_SUMMED_PROMPT), ..Tokens::default() };
        prices.rates(&Charge { tokens, summed: false, ..charge.clone() }, None) != prices.rates(charge, None)
    }
}

/// Where one conversation's first request differs from another's, if that is in the same part of the preamble.
/// The values that the CLI itself varies do not count.
fn changed_preamble(other: &[&Block], blocks: &[&Block]) -> Option<usize> {
    let at = other.iter().zip(blocks).position(|(then, now)| then.hash != now.hash)?;
    (blocks[at].kind.is_preamble() && other[at].label == blocks[at].label).then_some(at)
}

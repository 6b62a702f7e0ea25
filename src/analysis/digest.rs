//! A variant's trials boiled down to what a regression shows in: counts, tokens, and the size of each part of a request.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde::{Deserialize, Serialize};

use crate::meter::Meter;
use crate::pricing::{Cost, Prices};
use crate::trial::{Call, Count, Trial};
use crate::wire::{Block, Charge, Kind, Outcome, Tokens, is_agent_tool, is_default};

/// No price table has a long-context rate that begins below this, so smaller calls can be added up.
const SHORT_PROMPT: u64 = 100_000;

/// Counts and tokens are sums over the trials. It holds no dollars, so that it can be priced on any date.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Digest {
    pub trials: u32,
    pub api_calls: usize,
    pub subagents: usize,
    pub results: Option<usize>,
    /// Some tokens were not counted.
    #[serde(skip_serializing_if = "is_default")]
    pub lower_bound: bool,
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
    pub charges: Vec<Charge>,
    /// What one token more in each part costs a trial, in dollars, over all the calls that send it.
    #[serde(skip)]
    pub rates: BTreeMap<String, f64>,
}

/// What a block is called in an explanation.
fn part(block: &Block) -> String {
    let label = &block.label;
    match block.kind {
        Kind::Tool | Kind::DeferredTool => format!("tool {label}"),
        Kind::ToolUse => format!("calls to {label}"),
        Kind::ToolResult => format!("results of {label}"),
        Kind::Text | Kind::Notification => format!("{label}s"),
        _ => label.to_string(),
    }
}

impl Digest {
    /// The digest of the complete ones among `trials`, if there are any.
    pub fn of<'a>(trials: impl IntoIterator<Item = &'a Trial>, prices: &Prices) -> Option<Self> {
        let mut digest = Self { results: Some(0), ..Self::default() };
        let mut openings = BTreeMap::new();
        let mut part_costs = BTreeMap::<(String, String), f64>::new();
        for trial in trials.into_iter().filter(|trial| trial.is_complete()) {
            digest.trials += 1;
            digest.subagents += trial.agents.iter().filter(|agent| agent.role.is_subagent()).count();
            digest.results = digest.results.zip(trial.results.as_ref()).map(|(sum, results)| sum + results.len());
            digest.lower_bound |= trial.cost(prices).bound == crate::pricing::Bound::AtLeast;
            trial
                .agents
                .iter()
                .for_each(|agent| digest.agents.entry(agent.agent_type.to_string()).or_default().agents += 1);
            let mut last_blocks = vec![Vec::new(); trial.agents.len()];
            for (index, call) in trial.calls.iter().enumerate() {
                let agent_type = trial.agents[call.agent].agent_type.as_str();
                let agent = digest.agents.entry(agent_type.to_owned()).or_default();
                digest.api_calls += usize::from(call.is_request());
                agent.api_calls += usize::from(call.is_request());
                call.charges.iter().for_each(|charge| agent.add(charge));

                let (blocks, meter) = (trial.blocks(index), Meter::new(&call.model, prices));
                let earlier = std::mem::replace(&mut last_blocks[call.agent], blocks.clone());
                let changed = match earlier.is_empty() {
                    // Conversations of one type can share their tools and system prompt, across trials too.
                    true => openings
                        .insert(agent_type, blocks.clone())
                        .and_then(|other| first_change(&other, &blocks, true)),
                    false => first_change(&earlier, &blocks, false),
                };
                if let Some(at) = changed {
                    let missed = (at..blocks.len()).map(|place| meter.block(place, blocks[place])).sum::<u64>();
                    agent
                        .cache_breaks
                        .entry(part(blocks[at]))
                        .and_modify(|most| *most = missed.max(*most))
                        .or_insert(missed);
                }
                for (block, usd) in blocks.iter().zip(block_costs(call, &blocks, &meter, prices)) {
                    *part_costs.entry((agent_type.to_owned(), part(block))).or_default() += usd;
                }
            }
            digest.add_parts(trial, &last_blocks, prices);
        }
        for (name, agent) in &mut digest.agents {
            agent.parts.values_mut().for_each(|tokens| *tokens /= agent.agents.max(1) as u64);
            agent.parts.retain(|_, tokens| *tokens > 0);
            let rate = |(part, tokens): (&String, &u64)| {
                let usd = part_costs.get(&(name.clone(), part.clone()))?;
                Some((part.clone(), usd / f64::from(digest.trials) / *tokens as f64))
            };
            agent.rates = agent.parts.iter().filter_map(rate).collect();
        }
        (digest.trials > 0).then_some(digest)
    }

    /// Adds each agent's last request, which holds all that it was sent, and its tools' errors.
    fn add_parts(&mut self, trial: &Trial, last_blocks: &[Vec<&Block>], prices: &Prices) {
        for (index, (agent, blocks)) in trial.agents.iter().zip(last_blocks).enumerate() {
            let Some(call) = trial.calls.iter().rfind(|call| call.agent == index) else { continue };
            let (meter, parts) = (
                Meter::new(&call.model, prices),
                &mut self.agents.entry(agent.agent_type.to_string()).or_default().parts,
            );
            blocks
                .iter()
                .for_each(|block| *parts.entry(part(block)).or_default() += meter.content(block.kind, block.size));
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
            *self.agents.entry(caller.to_string()).or_default().errors.entry(error).or_default() += 1;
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

    /// What the agents of one type cost in a trial.
    pub fn cost_of(&self, agent: &AgentDigest, prices: &Prices) -> Cost {
        let sum: Cost = agent.charges.iter().map(|charge| prices.cost(charge, None)).sum();
        Cost { known: sum.known / Decimal::from(self.trials.max(1)), ..sum }
    }
}

impl AgentDigest {
    fn add(&mut self, charge: &Charge) {
        let summed = charge.summed || charge.tokens.prompt() <= SHORT_PROMPT;
        if !(summed && self.charges.iter_mut().any(|sum| sum.absorb(charge))) {
            self.charges.push(Charge { summed, ..charge.clone() });
        }
    }

    pub fn tokens(&self) -> Tokens {
        self.charges.iter().map(|charge| charge.tokens).sum()
    }
}

/// Where `blocks` stop beginning like `earlier`. Across conversations only the same part of the preamble counts,
/// and not the values that the CLI itself varies.
fn first_change(earlier: &[&Block], blocks: &[&Block], across: bool) -> Option<usize> {
    let differs =
        |(then, now): (&&Block, &&Block)| if across { then.hash != now.hash } else { then.exact != now.exact };
    let at = earlier.iter().zip(blocks).position(differs)?;
    (!across || (blocks[at].kind.is_preamble() && earlier[at].label == blocks[at].label)).then_some(at)
}

/// What each block of a request cost, by whether it lay in the part that was read, written or plain input.
fn block_costs(call: &Call, blocks: &[&Block], meter: &Meter, prices: &Prices) -> Vec<f64> {
    let Some((charge, rates)) = call
        .charges
        .first()
        .filter(|_| call.count != Count::Unknown)
        .and_then(|charge| Some((charge, prices.rates(charge, None)?)))
    else {
        return Vec::new();
    };
    let ([input, _, read, short, long], tokens) = (rates.map(|rate| rate.to_f64().unwrap_or(0.0)), charge.tokens);
    let sizes: Vec<_> = blocks.iter().enumerate().map(|(place, block)| meter.block(place, block) as f64).collect();
    let scale = tokens.prompt() as f64 / sizes.iter().sum::<f64>().max(1.0);
    let zones = [(tokens.cache_read, read), (tokens.cache_write_1h, long), (tokens.cache_write_5m, short)];
    let mut before = 0.0;
    let cost = |(size, block): (f64, &&Block)| {
        let mut middle = (before + size / 2.0) * scale;
        before += size;
        let zone = zones.iter().find(|(length, _)| {
            middle -= *length as f64;
            middle < 0.0
        });
        meter.content(block.kind, block.size) as f64 * zone.map_or(input, |(_, rate)| *rate)
    };
    sizes.iter().copied().zip(blocks).map(cost).collect()
}

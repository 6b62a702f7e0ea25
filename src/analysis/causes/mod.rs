//! Why a trial cost what it did. Every billed token goes to one cause, so the causes add up exactly.

mod cause;
mod classifier;

use std::ops::Range;

use rust_decimal::Decimal;

pub use cause::{ByCause, Cause};

use self::classifier::CauseClassifier;
use super::layout::{Layout, allocate, input_buckets};
use crate::api::{BlockKind, Tokens};
use crate::pricing::{Prices, Rates};
use crate::tokens::Meter;
use crate::trial::{Role, Trial};

/// The priced part of a trial's cost, by cause.
pub fn causes(trial: &Trial, prices: &Prices) -> ByCause<Decimal> {
    let classifier = CauseClassifier::of(trial);
    let mut latest_requests: Vec<RequestCauses> = trial.agents.iter().map(|_| RequestCauses::default()).collect();
    let mut bill = Bill::default();
    for (index, call) in trial.calls.iter().enumerate() {
        let (agent, purpose) = (&trial.agents[call.agent], classifier.calls[index]);
        let latest = &mut latest_requests[call.agent];
        if !call.compaction {
            latest.advance(trial, index, &classifier, prices);
        }
        let mut earlier = purpose.previous.and_then(|previous| trial.calls[previous].charges.last());
        for charge in &call.charges {
            let Some(rates) = prices.rates(charge, trial.date_of(call)) else { continue };
            let whole = if agent.role == Role::Side || call.compaction {
                Some(Cause::SideCalls)
            } else if charge.summed {
                Some(Cause::Unattributed)
            } else if agent.failed && agent.role.is_subagent() {
                Some(Cause::FailedSpawns)
            } else if call.failed() {
                Some(Cause::BrokenCalls)
            } else {
                None
            };
            if let Some(cause) = whole {
                bill.add(cause, prices.cost(charge, trial.date_of(call)).known);
                continue;
            }
            // A request that has shrunk was compacted or begun anew, and could not have read the old entry.
            let cached = earlier.map(|earlier| earlier.tokens).filter(|old| old.prompt() <= charge.tokens.prompt());
            let cached = cached.map_or(0, |old| old.prompt() - old.input);
            bill.input(charge.tokens, cached, &rates, |billed| {
                latest.weights(billed, charge.tokens.prompt(), purpose.is_wake_up())
            });
            bill.share(charge.tokens.output, rates[1], classifier.output_weights(index));
            bill.add(Cause::Work, prices.server_tools(charge));
            earlier = Some(charge);
        }
    }
    bill.0
}

/// One agent's latest request.
#[derive(Default)]
struct RequestCauses {
    layout: Layout,
    call: Option<usize>,
    /// How many segments its last successful request had.
    old: usize,
    /// How many blocks a fork began with.
    inherited: usize,
}

impl RequestCauses {
    fn advance(&mut self, trial: &Trial, index: usize, classifier: &CauseClassifier, prices: &Prices) {
        let call = &trial.calls[index];
        let role = trial.agents[call.agent].role;
        let last = self.call.replace(index);
        if last == classifier.calls[index].previous {
            self.old = self.layout.len();
        }
        let Some(request) = &call.request else {
            // A log has only sizes: the first request is the start-up, and what it grows by is work.
            let Some(prompt) = call.charges.first().map(|charge| charge.tokens.prompt()) else { return };
            let start = match role {
                Role::Fresh => Cause::SubagentSetup,
                Role::Fork => Cause::Inherited,
                Role::Lead | Role::Side => Cause::LeadPrompt,
            };
            self.layout.truncate(1);
            let cause = if self.layout.len() == 0 { start } else { Cause::Work };
            return self.layout.push(cause as usize, prompt.saturating_sub(self.layout.tokens()));
        };
        let continues = last.is_some() && request.base == last;
        self.layout.truncate(if continues { request.kept } else { 0 });
        let blocks = if continues { request.added.iter().collect() } else { trial.blocks(index) };
        if last.is_none() && role == Role::Fork {
            let brief = blocks.iter().rposition(|block| block.kind == BlockKind::Prompt || block.kind.is_output());
            self.inherited = brief.filter(|&brief| blocks[brief].kind == BlockKind::Prompt).unwrap_or(blocks.len());
        }
        let meter = Meter::new(&call.model, prices);
        for block in blocks {
            let place = self.layout.len();
            let cause = match place < self.inherited {
                true => Cause::Inherited,
                false => classifier.input_cause(block, role, place >= self.old && classifier.follows_a_wait(index)),
            };
            self.layout.push(cause as usize, meter.block(place, block));
        }
    }

    /// Weights for the tokens `billed` of a request of `prompt` real tokens, to which the estimate is scaled.
    fn weights(&self, billed: Range<u64>, prompt: u64, wake_up: bool) -> ByCause<u64> {
        let Range { start: from, end: to } = self.layout.scaled(billed, prompt);
        let new_from = if wake_up { self.layout.start_of(self.old).clamp(from, to) } else { from };
        let mut weights = Cause::ALL.map(|cause| self.layout.between(cause as usize, &(new_from..to)));
        weights[Cause::WakeUps as usize] += new_from - from;
        weights
    }
}

#[derive(Default)]
struct Bill(ByCause<Decimal>);

impl Bill {
    fn add(&mut self, cause: Cause, usd: Decimal) {
        self.0[cause as usize] = self.0[cause as usize].saturating_add(usd);
    }

    /// Bills a request's buckets in the order in which they lie. The first `cached` tokens should have been reads.
    fn input(&mut self, tokens: Tokens, cached: u64, rates: &Rates, weights: impl Fn(Range<u64>) -> ByCause<u64>) {
        let [_, _, read, ..] = *rates;
        for (Range { start, end }, rate) in input_buckets(tokens, rates) {
            let missed_end = cached.clamp(start, end);
            self.add(Cause::CacheMisses, (rate - read).saturating_mul((missed_end - start).into()));
            for (billed, rate) in [(start..missed_end, read), (missed_end..end, rate)] {
                if !billed.is_empty() {
                    self.share(billed.end - billed.start, rate, weights(billed));
                }
            }
        }
    }

    fn share(&mut self, tokens: u64, rate: Decimal, weights: ByCause<u64>) {
        if !allocate(&mut self.0, tokens, rate, &weights) {
            self.add(Cause::Unattributed, rate.saturating_mul(tokens.into()));
        }
    }
}

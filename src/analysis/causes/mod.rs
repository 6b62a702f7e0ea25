//! Why a trial cost what it did. Every billed token goes to one cause, so the causes add up exactly.

mod cause;
mod reading;

use std::ops::Range;

use rust_decimal::Decimal;

pub use cause::{ByCause, Cause};

use self::reading::CauseClassifier;
use super::layout::{Layout, allocate, input_buckets};
use crate::api::{BlockKind, Tokens};
use crate::pricing::{Prices, Rates};
use crate::tokens::Meter;
use crate::trial::{Role, Trial};

/// The priced part of a trial's cost, by cause.
pub fn causes(trial: &Trial, prices: &Prices) -> ByCause<Decimal> {
    let reading = CauseClassifier::of(trial);
    let mut histories: Vec<History> = trial.agents.iter().map(|_| History::default()).collect();
    let mut bill = Bill::default();
    for (index, call) in trial.calls.iter().enumerate() {
        let (agent, purpose) = (&trial.agents[call.agent], reading.calls[index]);
        let history = &mut histories[call.agent];
        if !call.compaction {
            history.advance(trial, index, &reading, prices);
        }
        let mut earlier = purpose.previous.and_then(|previous| trial.calls[previous].charges.last());
        for charge in &call.charges {
            let Some(rates) = prices.rates(charge, trial.date_of(call)) else { continue };
            let whole = match () {
                () if agent.role == Role::Side || call.compaction => Some(Cause::SideCalls),
                () if charge.summed => Some(Cause::Untold),
                () if agent.failed && agent.role.is_subagent() => Some(Cause::FailedSpawns),
                () if call.failed() => Some(Cause::BrokenCalls),
                () => None,
            };
            if let Some(cause) = whole {
                bill.add(cause, prices.cost(charge, trial.date_of(call)).known);
                continue;
            }
            // A request that has shrunk was compacted or begun anew, and could not have read the old entry.
            let cached = earlier.map(|earlier| earlier.tokens).filter(|old| old.prompt() <= charge.tokens.prompt());
            let cached = cached.map_or(0, |old| old.prompt() - old.input);
            bill.input(charge.tokens, cached, &rates, |billed| {
                history.weights(billed, charge.tokens.prompt(), purpose.is_wake_up())
            });
            bill.share(charge.tokens.output, rates[1], reading.written(index));
            bill.add(Cause::Work, prices.server_tools(charge));
            earlier = Some(charge);
        }
    }
    bill.0
}

/// One agent's latest request.
#[derive(Default)]
struct History {
    layout: Layout,
    call: Option<usize>,
    /// How many stretches it had in its last call that went through.
    old: usize,
    /// How many blocks a fork began with.
    inherited: usize,
}

impl History {
    fn advance(&mut self, trial: &Trial, index: usize, reading: &CauseClassifier, prices: &Prices) {
        let call = &trial.calls[index];
        let role = trial.agents[call.agent].role;
        let last = self.call.replace(index);
        if last == reading.calls[index].previous {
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
                false => reading.sent(block, role, place >= self.old && reading.follows_a_wait(index)),
            };
            self.layout.push(cause as usize, meter.block(place, block));
        }
    }

    /// Weights for the tokens `billed` of a request of `prompt` real tokens, to which the estimate is scaled.
    fn weights(&self, billed: Range<u64>, prompt: u64, wake_up: bool) -> ByCause<u64> {
        let Range { start: from, end: to } = self.layout.scaled(billed, prompt);
        let news = if wake_up { self.layout.start_of(self.old).clamp(from, to) } else { from };
        let mut weights = Cause::ALL.map(|cause| self.layout.between(cause as usize, &(news..to)));
        weights[Cause::WakeUps as usize] += news - from;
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
            self.add(Cause::Untold, rate.saturating_mul(tokens.into()));
        }
    }
}

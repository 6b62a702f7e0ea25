//! The most that a live run may spend, shared by all its trials.
//!
//! A call is paid for long before its usage is known, so each one reserves money before it is sent. It goes out beside
//! others only if the dearest case of all of them fits. A call that is alone needs room for its likely cost only, since
//! the budget can then be passed by no more than that one call. Streams are counted as they arrive, and
//! [`Budget::is_spent`] tells their trial when to close them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::civil::Date;
use rust_decimal::Decimal;
use rustc_hash::FxHashSet;

use super::estimate::{Estimate, uncounted_part};
use crate::api::{Charge, Tokens};
use crate::pricing::{Bound, Cost, Prices, billing_day};
use crate::trial::{Ending, Run};

pub const DEFAULT_BUDGET: Decimal = Decimal::ONE;
/// Room for the error of the token estimate: 1.1.
const MARGIN: Decimal = Decimal::from_parts(11, 0, 0, false, 1);
/// The output tokens that a stream reserves, until the run has seen a longer response.
const USUAL_OUTPUT: u64 = 1000;

#[derive(Debug)]
pub struct Budget {
    pub limit: Decimal,
    prices: Prices,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The calls that have ended, and what those in flight have used so far.
    spent: Cost,
    /// What the calls in flight may still add to that.
    reserved: Decimal,
    in_flight: usize,
    /// A call or a trial did not fit, so nothing more is begun.
    exhausted: bool,
    /// The estimated and the billed price of all input so far, as if none of it were cached.
    estimated_input: Decimal,
    billed_input: Decimal,
    longest_output: u64,
    counted_runs: FxHashSet<PathBuf>,
}

/// Whether a call may be sent.
#[derive(Debug)]
pub(super) enum Admission {
    Granted(Box<Reservation>),
    /// It may fit once the calls in flight have shown what they cost.
    Wait,
    Refused,
}

/// The money of one call in flight. Dropping it frees what the call has not used.
#[derive(Debug)]
pub(super) struct Reservation {
    budget: Arc<Budget>,
    estimate: Estimate,
    /// The likely and the highest cost of the input. They are equal once the upstream has counted it.
    likely_input: Decimal,
    highest_input: Decimal,
    output_allowance: u64,
    /// This call's parts of the state's `spent` and `reserved`.
    used: Decimal,
    reserved: Decimal,
}

impl Budget {
    pub fn new(limit: Decimal, prices: Prices) -> Self {
        // Money is spent at today's prices, whatever date the table is asked for.
        Self { limit, prices: prices.unpinned(), state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn cost<'a>(&self, charges: impl IntoIterator<Item = &'a Charge>) -> Cost {
        charges.into_iter().map(|charge| self.prices.cost(charge, today())).sum()
    }

    /// What has been counted against the budget, estimates for calls without usage included.
    pub fn spent(&self) -> Decimal {
        self.state().spent.known
    }

    /// Whether the money is gone. Spending that has no price could be any amount.
    pub(super) fn is_spent(&self) -> bool {
        let spent = self.state().spent;
        spent.bound == Bound::Unknown || spent.known >= self.limit
    }

    /// Whether no new trial may begin.
    pub fn is_reached(&self) -> bool {
        self.is_spent() || self.state().exhausted
    }

    pub fn has_price(&self, model: &str) -> bool {
        self.prices.rates(&Charge::new(model, Tokens::default()), today()).is_some()
    }

    pub fn count<'a>(&self, charges: impl IntoIterator<Item = &'a Charge>) {
        let cost = self.cost(charges);
        self.state().spent += cost;
    }

    /// Counts what earlier commands spent on the run in `folder`, once however often it is asked.
    pub fn count_earlier(&self, folder: &Path, run: &Run) {
        if !self.state().counted_runs.insert(folder.to_owned()) {
            return;
        }
        self.count(&run.provenance.preflight);
        for trial in &run.trials {
            for (index, call) in trial.calls.iter().enumerate() {
                self.count(call.charges.iter().chain(&uncounted_part(trial, index)));
            }
        }
        // A trial starts again from its beginning, so with less money than it had it would only be cut short again.
        let stopped = run.latest().filter(|trial| trial.ending == Ending::OverBudget);
        let needed = stopped.map(|trial| trial.cost(&self.prices).known).max().unwrap_or_default();
        let mut state = self.state();
        state.exhausted |= state.spent.known + needed > self.limit;
    }

    pub(super) fn reserve(self: &Arc<Self>, estimate: &Estimate) -> Admission {
        if self.is_reached() {
            return Admission::Refused;
        }
        let mut state = self.state();
        // An upstream that has billed more than was estimated is expected to go on doing so.
        let correction = state.billed_input.checked_div(state.estimated_input).unwrap_or_default().max(Decimal::ONE);
        let highest = self.cost([&estimate.uncached]).known.saturating_mul(correction * MARGIN);
        let output_allowance = match estimate.streams {
            true => state.longest_output.max(USUAL_OUTPUT).min(estimate.max_tokens),
            // A response without a stream cannot be stopped part-way.
            false => estimate.max_tokens,
        };
        let whole = highest.saturating_add(self.output_cost(estimate, output_allowance));
        let left = self.limit - state.spent.known - state.reserved;
        let likely = self.cost([&estimate.likely]).known;
        let used = if whole <= left {
            highest
        } else if state.in_flight > 0 {
            return Admission::Wait;
        } else if likely < left {
            likely
        } else {
            state.exhausted = true;
            return Admission::Refused;
        };
        let reserved = whole - used;
        state.in_flight += 1;
        state.spent.known += used;
        state.reserved += reserved;
        let (budget, estimate) = (self.clone(), estimate.clone());
        Admission::Granted(Box::new(Reservation {
            budget,
            estimate,
            likely_input: used,
            highest_input: highest,
            output_allowance,
            used,
            reserved,
        }))
    }

    fn output_cost(&self, estimate: &Estimate, output: u64) -> Decimal {
        // The input stays in the charge, since its size can select a dearer rate.
        let charge = Charge { tokens: Tokens { output, ..estimate.uncached.tokens }, ..estimate.uncached.clone() };
        self.cost([&charge]).known - self.cost([&estimate.uncached]).known
    }
}

impl Reservation {
    pub fn estimate(&self) -> &Estimate {
        &self.estimate
    }

    /// The upstream has counted the call's input, and named the model that it bills.
    pub fn input_counted(&mut self, billed: &Charge) {
        let billed = Charge { tokens: Tokens { output: 0, ..billed.tokens }, ..billed.clone() };
        let Some(cost) = self.budget.cost([&billed]).if_exact().filter(|_| billed.tokens.prompt() > 0) else { return };
        let estimated = self.budget.cost([&self.estimate.uncached]).known;
        self.estimate.correct(&billed);
        let uncached = self.budget.cost([&self.estimate.uncached]).known.max(cost);
        self.likely_input = cost;
        self.highest_input = cost;
        let mut state = self.budget.state();
        state.estimated_input += estimated;
        state.billed_input += uncached;
    }

    /// The response has about this many output tokens so far.
    pub fn output_so_far(&mut self, tokens: u64) {
        let cost = |tokens| self.budget.output_cost(&self.estimate, tokens);
        let used = self.likely_input + cost(tokens);
        let reserved = self.highest_input + cost(tokens.max(self.output_allowance)) - used;
        let mut state = self.budget.state();
        state.spent.known += used - std::mem::replace(&mut self.used, used);
        state.reserved += reserved - std::mem::replace(&mut self.reserved, reserved);
        state.longest_output = state.longest_output.max(tokens);
    }

    /// Replaces the running estimate by the call's bill. Unless the bill `is_exact`, the higher of the two counts.
    pub fn settle(self, charges: &[Charge], is_exact: bool) {
        let mut cost = self.budget.cost(charges);
        if !is_exact {
            cost.known = cost.known.max(self.used);
        }
        let mut state = self.budget.state();
        state.spent += Cost { known: cost.known - self.used, ..cost };
        state.longest_output = state.longest_output.max(charges.iter().map(|charge| charge.tokens.output).sum());
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut state = self.budget.state();
        state.in_flight -= 1;
        state.reserved -= self.reserved;
    }
}

fn today() -> Option<Date> {
    Some(billing_day(jiff::Timestamp::now()))
}

/// Why a model without a price is not called, and what to do.
pub fn unpriced(model: &str) -> String {
    format!("{model} has no price, so the budget cannot hold it: add one with --prices FILE")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its input costs $3 a million tokens, a cache read $0.30 and its output $15.
    const MODEL: &str = "claude-sonnet-4-6";

    fn dollar() -> Arc<Budget> {
        Arc::new(Budget::new(Decimal::ONE, Prices::built_in().clone()))
    }

    fn input(tokens: u64) -> Charge {
        Charge::new(MODEL, Tokens { input: tokens, ..Tokens::default() })
    }

    fn cached(tokens: u64) -> Charge {
        Charge::new(MODEL, Tokens { cache_read: tokens, ..Tokens::default() })
    }

    fn call(tokens: u64) -> Estimate {
        Estimate { uncached: input(tokens), likely: input(tokens), max_tokens: 32_000, streams: true }
    }

    fn granted(admission: Admission) -> Reservation {
        let Admission::Granted(reservation) = admission else { panic!("{admission:?}") };
        *reservation
    }

    #[test]
    fn a_call_waits_until_the_one_in_flight_turns_out_to_be_cheap() {
        let budget = dollar();
        let mut first = granted(budget.reserve(&call(180_000)));
        assert!(matches!(budget.reserve(&call(180_000)), Admission::Wait));
        first.input_counted(&cached(180_000));
        first.output_so_far(0);
        assert_eq!(budget.spent(), Decimal::new(54, 3));
        granted(budget.reserve(&call(180_000)));
    }

    #[test]
    fn a_call_alone_needs_room_for_its_likely_cost_only() {
        let budget = dollar();
        let alone = granted(budget.reserve(&Estimate { likely: cached(500_000), ..call(500_000) }));
        assert!(!budget.is_spent());
        assert!(matches!(budget.reserve(&call(10)), Admission::Wait));
        alone.settle(&[cached(500_000)], true);
        assert!(matches!(budget.reserve(&call(500_000)), Admission::Refused));
        assert!(budget.is_reached() && budget.spent() == Decimal::new(15, 2));
    }

    #[test]
    fn streamed_output_uses_up_the_money_and_stays_counted_if_the_stream_breaks() {
        let budget = dollar();
        let mut stream = granted(budget.reserve(&call(1000)));
        stream.output_so_far(60_000);
        assert!(!budget.is_spent());
        stream.output_so_far(70_000);
        stream.settle(&[input(1000)], false);
        assert!(budget.is_spent());
    }

    #[test]
    fn calls_without_a_stream_reserve_all_of_their_output() {
        let (budget, whole) = (dollar(), Estimate { streams: false, ..call(10) });
        let _both = [granted(budget.reserve(&whole)), granted(budget.reserve(&whole))];
        assert!(matches!(budget.reserve(&whole), Admission::Wait));
    }

    #[test]
    fn an_upstream_that_bills_more_than_the_estimate_gets_fewer_calls_at_once() {
        let budget = dollar();
        let mut first = granted(budget.reserve(&call(100)));
        first.input_counted(&input(1000));
        first.settle(&[input(1000)], true);
        let _second = granted(budget.reserve(&call(20_000)));
        assert!(matches!(budget.reserve(&call(20_000)), Admission::Wait));
    }
}

//! The most that a live run may spend, shared by all its trials.

use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::civil::Date;
use rust_decimal::Decimal;

use crate::meter::{Meter, Prefix};
use crate::pricing::{Bound, Cost, Prices, billing_day};
use crate::trial::Trial;
use crate::wire::{Charge, Kind, Size, Tokens};

pub const DEFAULT_BUDGET: Decimal = Decimal::ONE;

#[derive(Debug)]
pub struct Budget {
    pub limit: Decimal,
    pub prices: Prices,
    spent: Mutex<Cost>,
}

impl Budget {
    pub fn new(limit: Decimal, prices: Prices) -> Self {
        // Money is spent at today's prices, whatever date the table is asked for.
        Self { limit, prices: prices.unpinned(), spent: Mutex::default() }
    }

    fn tally(&self) -> MutexGuard<'_, Cost> {
        self.spent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What has been counted against the budget, estimates for calls without usage included.
    pub fn spent(&self) -> Decimal {
        self.tally().known
    }

    /// Whether no new call may go out. Spending that has no price could be any amount.
    pub fn is_reached(&self) -> bool {
        let spent = *self.tally();
        spent.bound == Bound::Unknown || spent.known >= self.limit
    }

    pub fn has_price(&self, model: &str) -> bool {
        self.prices.rates(&Charge::new(model, Tokens::default()), today()).is_some()
    }

    pub fn count<'a>(&self, charges: impl IntoIterator<Item = &'a Charge>) {
        *self.tally() += charges.into_iter().map(|charge| self.prices.cost(charge, today())).sum();
    }

    /// Counts a call. What its usage leaves out is estimated, so that a silent upstream cannot spend freely.
    pub fn count_call(&self, trial: &Trial, index: usize) {
        let call = &trial.calls[index];
        self.count(&call.charges);
        if !call.is_counted() {
            let meter = Meter::new(&call.model, &self.prices);
            let said = call.response.iter().flat_map(|response| &response.content);
            let output = said.map(|said| meter.content(Kind::Text, Size::of(&said.block.to_string()))).sum();
            let input =
                if call.tokens().prompt() == 0 { Prefix::of(meter, 0, trial.blocks(index)).tokens() } else { 0 };
            self.count([&Charge::new(
                call.model.clone(),
                Tokens { cache_write_5m: input, output, ..Tokens::default() },
            )]);
        }
    }
}

fn today() -> Option<Date> {
    Some(billing_day(jiff::Timestamp::now()))
}

/// Why a model without a price is not called, and what to do.
pub fn unpriced(model: &str) -> String {
    format!("{model} has no price, so the budget cannot hold it: add one with --prices FILE")
}

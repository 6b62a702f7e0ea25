//! An amount of money, and how much of it is known.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};

use rust_decimal::{Decimal, RoundingStrategy};

/// How much of a cost is known. A sum has the least certain bound of its terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    /// Every token was counted and has a price.
    #[default]
    Exact,
    /// Some tokens were not counted, so the truth is this or more.
    AtLeast,
    /// A model has no price.
    Unknown,
}

/// US dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// The part that could be priced.
    pub known: Decimal,
    /// Whether that part is the whole cost.
    pub bound: Bound,
}

impl Cost {
    pub(crate) const UNKNOWN: Self = Self { known: Decimal::ZERO, bound: Bound::Unknown };
    /// Something was spent, but its tokens were not seen.
    pub(crate) const UNCOUNTED: Self = Self { known: Decimal::ZERO, bound: Bound::AtLeast };

    pub(crate) fn exact(usd: Decimal) -> Self {
        Self { known: usd, bound: Bound::Exact }
    }

    /// The figure to show, exact or a lower bound. It is `None` for an unknown cost and for a lower bound of zero.
    pub fn figure(self) -> Option<Decimal> {
        match self.bound {
            Bound::Exact => Some(self.known),
            Bound::AtLeast if !self.known.is_zero() => Some(self.known),
            _ => None,
        }
    }

    /// The figure, only if it is the whole cost.
    pub fn if_exact(self) -> Option<Decimal> {
        (self.bound == Bound::Exact).then_some(self.known)
    }
}

impl Add for Cost {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { known: self.known.saturating_add(other.known), bound: self.bound.max(other.bound) }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.figure() {
            Some(usd) if self.bound == Bound::Exact => out.write_str(&dollars(usd)),
            Some(usd) => write!(out, "≥ {}", dollars(usd)),
            None => out.write_str("unknown"),
        }
    }
}

/// Dollars for a reader: cents from $10 up, otherwise four places, or six where four would show nothing.
pub fn dollars(usd: Decimal) -> String {
    let size = usd.abs();
    let places = match size {
        _ if size >= Decimal::TEN => 2,
        _ if !size.is_zero() && size < Decimal::new(1, 4) => 6,
        _ => 4,
    };
    let sign = if usd < Decimal::ZERO { "-" } else { "" };
    let rounded = size.round_dp_with_strategy(places, RoundingStrategy::MidpointAwayFromZero);
    format!("{sign}${rounded:.*}", places as usize)
}

//! The days that an import covers.

use jiff::Timestamp;
use jiff::civil::Date;

use super::facts::Time;
use crate::pricing::billing_day;

/// Days in UTC, both ends included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period {
    pub since: Option<Date>,
    pub until: Option<Date>,
}

impl Period {
    pub(super) fn is_limited(self) -> bool {
        self != Self::default()
    }

    pub(super) fn holds(self, time: Time) -> bool {
        let day = || Timestamp::from_millisecond(time?).ok().map(billing_day);
        let days = self.since.unwrap_or(Date::MIN)..=self.until.unwrap_or(Date::MAX);
        !self.is_limited() || day().is_some_and(|day| days.contains(&day))
    }
}

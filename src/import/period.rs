//! The days that an import covers.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::time::Time;

/// Days in a time zone, both ends included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Period {
    /// The first day, if there is a limit.
    pub since: Option<Date>,
    /// The last day, if there is a limit.
    pub until: Option<Date>,
    /// The zone in which days begin and end.
    pub zone: TimeZone,
}

/// Every day, in the system's time zone.
impl Default for Period {
    fn default() -> Self {
        Self { since: None, until: None, zone: TimeZone::system() }
    }
}

impl Period {
    /// The day of `time` in this zone.
    pub fn day_of(&self, time: Timestamp) -> Date {
        self.zone.to_datetime(time).date()
    }

    pub(super) fn is_limited(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    pub(super) fn holds(&self, time: Time) -> bool {
        let day = || Timestamp::from_millisecond(time?).ok().map(|time| self.day_of(time));
        let days = self.since.unwrap_or(Date::MIN)..=self.until.unwrap_or(Date::MAX);
        !self.is_limited() || day().is_some_and(|day| days.contains(&day))
    }
}

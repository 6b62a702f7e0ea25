//! The time of a line, which some logs lack.

/// Milliseconds since 1970.
pub type Time = Option<i64>;

/// The earlier of the times that are known.
pub fn earliest(one: Time, other: Time) -> Time {
    one.into_iter().chain(other).min()
}

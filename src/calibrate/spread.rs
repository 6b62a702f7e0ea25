//! How a figure varies between conversations, and which of them are left out of a fit to test it.

use statrs::statistics::{Data, OrderStatistics};

use crate::scenario::Fitted;

/// Conversations are left out in this many groups, one group at a time.
const FOLDS: usize = 5;
/// With fewer conversations, percentiles say little.
const FEWEST_CONVERSATIONS: usize = 3;

/// Each group of conversations that is left out, after the rest. One conversation alone gives no group.
pub fn folds<T: Copy>(conversations: &[T]) -> impl Iterator<Item = (Vec<T>, Vec<T>)> {
    let count = if conversations.len() > 1 { FOLDS.min(conversations.len()) } else { 0 };
    (0..count).map(move |fold| {
        let pick = |left_out: bool| {
            let chosen = conversations.iter().enumerate().filter(|(index, _)| (index % count == fold) == left_out);
            chosen.map(|(_, conversation)| *conversation).collect()
        };
        (pick(false), pick(true))
    })
}

/// The sum of the absolute errors over the sum of the real values, for pairs of a prediction and the real value.
pub fn relative_error(pairs: &[(f64, f64)]) -> Option<f64> {
    let real: f64 = pairs.iter().map(|(_, real)| real).sum();
    (real > 0.0).then(|| pairs.iter().map(|(predicted, real)| (predicted - real).abs()).sum::<f64>() / real)
}

/// A figure whose range is the 10th to the 90th percentile of the conversations' own values, widened to hold `value`.
/// Where those are too few, the range has the default's proportions.
pub fn with_range(value: f64, by_conversation: Vec<f64>, default: &Fitted) -> Fitted {
    let (low, high) = if by_conversation.len() >= FEWEST_CONVERSATIONS {
        let mut values = Data::new(by_conversation);
        (values.percentile(10), values.percentile(90))
    } else if default.value > 0.0 && value > 0.0 {
        (value * default.low / default.value, value * default.high / default.value)
    } else {
        (default.low, default.high)
    };
    Fitted { value, low: low.min(value), high: high.max(value), ..Fitted::default() }
}

/// Three significant digits, so that the file does not depend on a machine's floating point.
pub fn rounded(number: f64) -> f64 {
    format!("{number:.2e}").parse().expect("a float reads back")
}

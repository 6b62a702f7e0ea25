//! Fits a figure that is a mean or a share.

use super::spread::{folds, relative_error, with_range};
use crate::scenario::Fitted;

/// With fewer observations, the default stays.
const FEWEST_CALLS: u64 = 20;

/// One conversation's observations of a quantity. Its mean is `amount` over `weight`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub amount: f64,
    pub weight: f64,
    pub calls: u64,
}

/// The mean over all observations, so that totals come out right.
fn pooled(conversations: &[Sum]) -> f64 {
    conversations.iter().map(|sum| sum.amount).sum::<f64>() / conversations.iter().map(|sum| sum.weight).sum::<f64>()
}

/// `None` if there is too little. Every sum has a weight above zero.
pub fn fit(conversations: &[Sum], default: &Fitted) -> Option<Fitted> {
    let calls = conversations.iter().map(|sum| sum.calls).sum();
    if calls < FEWEST_CALLS {
        return None;
    }
    let mut predictions = Vec::new();
    for (kept, left_out) in folds(conversations) {
        let mean = pooled(&kept);
        predictions.extend(left_out.iter().map(|sum| (mean * sum.weight, sum.amount)));
    }
    let means = conversations.iter().map(|sum| sum.amount / sum.weight).collect();
    Some(Fitted { calls, error: relative_error(&predictions), ..with_range(pooled(conversations), means, default) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conversation_is_predicted_from_the_others_only() {
        let sums = [100.0, 300.0].map(|amount| Sum { amount, weight: 10.0, calls: 10 });
        let default = Fitted { value: 2.0, low: 1.0, high: 4.0, ..Fitted::default() };
        assert_eq!(
            fit(&sums, &default),
            Some(Fitted { value: 20.0, low: 10.0, high: 40.0, calls: 20, error: Some(1.0) })
        );
        assert_eq!(fit(&sums[..1], &default), None);
    }
}

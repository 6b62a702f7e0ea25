//! Fits a model's latency: a wait, plus the uncached input over one speed, plus the output over another.
//!
//! Times have a long tail, so the line is fitted by least absolute deviations, which follows the typical call. It is
//! then scaled so that it gives the calls' total time, which is what a scenario's time depends on.

use super::spread::{folds, relative_error, with_range};
use crate::scenario::{Fitted, ModelFigures};

/// With fewer calls, the default stays.
const FEWEST_CALLS: usize = 30;
/// A conversation with fewer calls has no line of its own, and so no part in the ranges.
const FEWEST_CALLS_FOR_RANGE: usize = 20;
/// A call that takes longer than this multiple of the line has stalled or was retried. It counts as this multiple.
const STALL: f64 = 10.0;
/// No coefficient is smaller, in milliseconds a call, an input token and an output token.
const SMALLEST: [f64; 3] = [0.0, 0.001, 0.1];
const REWEIGHTINGS: usize = 12;
const SWEEPS: usize = 200;

/// A call with an exact output count and a known time.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub uncached_input: f64,
    pub output: f64,
    pub ms: f64,
}

/// How well a model's line predicts conversations that were left out of its fit. One conversation gives no errors.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct HeldOut {
    pub calls: usize,
    pub conversations: usize,
    /// The error in a conversation's time.
    pub conversation_error: Option<f64>,
    /// The largest error in the total time of a group of conversations.
    pub total_error: Option<f64>,
}

/// Milliseconds for a call, for an uncached input token and for an output token.
#[derive(Clone, Copy, Debug)]
struct Line([f64; 3]);

impl Timing {
    fn terms(&self) -> [f64; 3] {
        [1.0, self.uncached_input, self.output]
    }
}

impl Line {
    fn predict(self, call: &Timing) -> f64 {
        self.0[0] + self.0[1] * call.uncached_input + self.0[2] * call.output
    }

    /// Iteratively reweighted least squares. The scatter grows with a call's length, so long calls weigh less.
    fn fit(calls: &[Timing]) -> Self {
        let mut line = Self([1000.0, 0.01, 10.0]);
        for _ in 0..REWEIGHTINGS {
            let (mut products, mut targets) = ([[0.0; 3]; 3], [0.0; 3]);
            for call in calls {
                let (terms, predicted) = (call.terms(), line.predict(call).max(1.0));
                let weight = 1.0 / (predicted * (call.ms - predicted).abs().max(0.05 * predicted));
                for row in 0..3 {
                    targets[row] += weight * terms[row] * call.ms;
                    for column in 0..3 {
                        products[row][column] += weight * terms[row] * terms[column];
                    }
                }
            }
            line.solve(&products, &targets);
        }
        let predicted: f64 = calls.iter().map(|call| line.predict(call)).sum();
        let real: f64 = calls.iter().map(|call| call.ms.min(STALL * line.predict(call))).sum();
        Self(line.0.map(|coefficient| coefficient * real / predicted))
    }

    /// Solves the normal equations by coordinate descent, which can keep each coefficient above its bound.
    fn solve(&mut self, products: &[[f64; 3]; 3], targets: &[f64; 3]) {
        for _ in 0..SWEEPS {
            for (index, row) in products.iter().enumerate().filter(|(index, row)| row[*index] > 0.0) {
                let fitted: f64 = row.iter().zip(self.0).map(|(product, coefficient)| product * coefficient).sum();
                self.0[index] = (self.0[index] + (targets[index] - fitted) / row[index]).max(SMALLEST[index]);
            }
        }
    }

    /// The wait in milliseconds, and the two speeds in tokens a second.
    fn figures(self) -> [f64; 3] {
        [self.0[0], 1000.0 / self.0[1].max(SMALLEST[1]), 1000.0 / self.0[2]]
    }

    /// The predicted and the real time of some calls.
    fn totals(self, calls: &[Timing]) -> (f64, f64) {
        (calls.iter().map(|call| self.predict(call)).sum(), calls.iter().map(|call| call.ms).sum())
    }
}

/// The wait, the prefill speed and the output speed, from each conversation's calls. `None` if those are too few.
pub fn fit(conversations: &[&[Timing]], default: &ModelFigures) -> Option<([Fitted; 3], HeldOut)> {
    let calls = conversations.concat();
    if calls.len() < FEWEST_CALLS {
        return None;
    }
    let held_out = cross_validate(conversations);
    let long_enough = conversations.iter().filter(|calls| calls.len() >= FEWEST_CALLS_FOR_RANGE);
    let own: Vec<_> = long_enough.map(|calls| Line::fit(calls).figures()).collect();
    let values = Line::fit(&calls).figures();
    let defaults = [default.first_token_ms, default.prefill_tokens_per_s, default.output_tokens_per_s];
    let figures = std::array::from_fn(|index| Fitted {
        calls: calls.len() as u64,
        error: held_out.conversation_error,
        ..with_range(values[index], own.iter().map(|figures| figures[index]).collect(), &defaults[index])
    });
    Some((figures, held_out))
}

fn cross_validate(conversations: &[&[Timing]]) -> HeldOut {
    let (mut by_conversation, mut by_fold) = (Vec::new(), Vec::new());
    for (kept, left_out) in folds(conversations) {
        let line = Line::fit(&kept.concat());
        by_conversation.extend(left_out.iter().map(|calls| line.totals(calls)));
        by_fold.extend(relative_error(&[line.totals(&left_out.concat())]));
    }
    HeldOut {
        calls: conversations.iter().map(|calls| calls.len()).sum(),
        conversations: conversations.len(),
        conversation_error: relative_error(&by_conversation),
        total_error: by_fold.into_iter().reduce(f64::max),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Calls that wait 1.5 s, and read 20,000 and write 50 tokens a second.
    fn calls() -> Vec<Timing> {
        let call = |n: u32| {
            let (uncached_input, output) = (f64::from(n * 7919 % 30_000), f64::from(20 + n * 131 % 900));
            Timing { uncached_input, output, ms: 1500.0 + uncached_input / 20.0 + output * 20.0 }
        };
        (0..400).map(call).collect()
    }

    #[test]
    fn a_call_that_hung_for_an_hour_barely_moves_the_line() {
        let mut calls = calls();
        calls[7].ms = 3.6e6;
        for (found, right) in Line::fit(&calls).figures().into_iter().zip([1500.0, 20_000.0, 50.0]) {
            assert!((found / right - 1.0).abs() < 0.05, "{found} for {right}");
        }
    }

    #[test]
    fn a_tail_of_slow_calls_is_in_the_total() {
        let mut calls = calls();
        for call in calls.iter_mut().step_by(5) {
            call.ms *= 4.0;
        }
        let (predicted, real) = Line::fit(&calls).totals(&calls);
        assert!((predicted / real - 1.0).abs() < 0.01);
    }
}

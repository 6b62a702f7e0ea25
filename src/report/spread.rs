//! How much repeated trials differ, and how far their means can be trusted.

use super::text::times;
use super::verdict::show;
use super::{Report, Table};
use crate::analysis::{Interval, Measure};

/// Empty unless a variant has several independent trials.
pub fn table(report: &Report) -> Table {
    let figures = ["trials", "mean", "95% interval", "median", "deviation", "range", "ratio", "95% interval"];
    let mut table = Table::new("Spread of the trials").left(["variant", "figure"]).right(figures);
    for (measure, name) in [(Measure::Cost, "cost"), (Measure::Time, "time")] {
        for (at, row) in report.rows.iter().enumerate() {
            let Some(sample) = report.sample(row, measure).filter(|sample| sample.count > 1) else { continue };
            let figure = |value: f64| show(measure, value);
            let span =
                |Interval { low, high }, show: &dyn Fn(f64) -> String| format!("{} to {}", show(low), show(high));
            let baseline = report.baseline().filter(|_| at > 0).and_then(|row| report.sample(row, measure));
            let baseline = baseline.filter(|baseline| baseline.mean > 0.0);
            let cells = [
                Some(row.variant.to_owned()),
                Some(name.to_owned()),
                Some(sample.count.to_string()),
                Some(figure(sample.mean)),
                sample.interval().map(|interval| span(interval, &figure)),
                Some(figure(sample.median)),
                sample.deviation.map(figure),
                Some(span(Interval { low: sample.min, high: sample.max }, &figure)),
                baseline.map(|baseline| times(sample.mean / baseline.mean)),
                baseline.and_then(|baseline| sample.ratio_interval(&baseline)).map(|ratio| span(ratio, &times)),
            ];
            table.row(cells.map(Option::unwrap_or_default));
        }
    }
    if table.rows.is_empty() {
        table.note("No intervals: they take several measured trials of a variant, and a model only repeats itself.");
    }
    table.without_empty_columns()
}

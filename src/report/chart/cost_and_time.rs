//! Cost against time: a point for each variant, with its trials and intervals.

use plotters::prelude::*;

use super::{BACKGROUND, GRID, axes, axis_title, colour, draw, legend, legend_height, mesh, tick};
use crate::analysis::Measure;
use crate::report::Report;

/// More dots than this show no more of a variant's spread.
const MAX_DOTS: usize = 100;

pub fn cost_and_time(report: &Report, width: u32) -> Option<String> {
    let (mut entries, mut series) = (Vec::new(), Vec::new());
    for (place, row) in report.featured().0.into_iter().map(|at| &report.rows[at]).enumerate() {
        let (Some(time), Some(cost)) = (report.sample(row, Measure::Time), report.sample(row, Measure::Cost)) else {
            entries.push((format!("{} (not known)", row.variant), GRID));
            continue;
        };
        let dots = row
            .complete()
            .filter_map(|measured| Measure::Time.of(&measured.metrics).zip(Measure::Cost.of(&measured.metrics)));
        let remark = if row.passed() < row.trials.len() { " (not all passed)" } else { "" };
        entries.push((format!("{}{remark}", row.variant), colour(place)));
        series.push((time, cost, dots.take(MAX_DOTS.min(cost.count)).collect::<Vec<_>>(), colour(place)));
    }
    let most =
        series.iter().map(|(time, cost, ..)| (time.max, cost.max)).reduce(|a, b| (a.0.max(b.0), a.1.max(b.1)))?;
    Some(draw("Cost against time, by variant", (width, 290 + legend_height(&entries, width)), |canvas| {
        let below = legend(canvas, &entries)?;
        let mut chart = axes(&below, 76, most)?;
        mesh(&mut chart.configure_mesh())
            .x_desc(axis_title("seconds", report.run.provenance.is_modelled()))
            .y_desc(axis_title("cost", report.run.provenance.is_modelled()))
            .x_label_formatter(&tick)
            .y_label_formatter(&|usd| format!("${}", tick(usd)))
            .draw()?;
        // Two trials can give an interval that dwarfs them, so it runs off the chart.
        let (right, top) = (chart.x_range().end, chart.y_range().end);
        for (time, cost, dots, colour) in &series {
            chart.draw_series(dots.iter().map(|dot| Circle::new(*dot, 2, colour.mix(0.45).filled())))?;
            let across = time.interval().map(|span| [(span.low, cost.mean), (span.high.min(right), cost.mean)]);
            let up = cost.interval().map(|span| [(time.mean, span.low), (time.mean, span.high.min(top))]);
            chart
                .draw_series(across.into_iter().chain(up).map(|line| PathElement::new(line, colour.stroke_width(2))))?;
            let mean = (time.mean, cost.mean);
            chart.draw_series([
                Circle::new(mean, 6, colour.filled()),
                Circle::new(mean, 6, BACKGROUND.stroke_width(1)),
            ])?;
        }
        Ok(())
    }))
}

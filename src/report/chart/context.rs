//! The size of the lead's context over each variant's typical trial.

use plotters::prelude::*;

use super::{axes, axis_title, colour, draw, legend, legend_height, mesh, tick};
use crate::analysis::is_timed;
use crate::report::Report;
use crate::trial::{Call, Role};

/// A line of more points than this has more than the chart has pixels.
const MAX_POINTS: usize = 400;

pub fn context(report: &Report, width: u32) -> Option<String> {
    let rows = report.featured().0.into_iter().map(|at| &report.rows[at]).enumerate();
    let trials: Vec<_> = rows.filter_map(|(place, row)| Some((row.typical()?.trial, colour(place)))).collect();
    let timed = trials.iter().all(|(trial, _)| trial.calls.iter().all(is_timed));
    let (mut entries, mut lines) = (Vec::new(), Vec::new());
    for (trial, colour) in trials {
        let calls = trial.calls.iter().filter(|call| trial.agents[call.agent].role == Role::Lead);
        let point = |(call, number): (&Call, u32)| {
            let tokens = call.charges.last().filter(|charge| !charge.summed)?.tokens;
            let when = if timed { call.ended.unwrap_or(call.sent).ms as f64 / 1000.0 } else { number.into() };
            Some((when, tokens.prompt().saturating_add(tokens.output) as f64))
        };
        let points: Vec<_> = calls.zip(1..).filter_map(point).collect();
        if !points.is_empty() {
            entries.push((trial.variant.as_str(), colour));
            lines.push((
                Vec::from_iter(points.iter().rev().step_by(points.len().div_ceil(MAX_POINTS)).copied()),
                colour,
            ));
        }
    }
    let most = lines.iter().flat_map(|(points, _)| points).copied().reduce(|a, b| (a.0.max(b.0), a.1.max(b.1)))?;
    Some(draw("The lead's context over the trial", (width, 260 + legend_height(&entries, width)), |canvas| {
        let below = legend(canvas, &entries)?;
        let mut chart = axes(&below, 64, most)?;
        mesh(&mut chart.configure_mesh())
            .x_desc(axis_title(if timed { "seconds" } else { "the lead's calls" }, report.run.provenance.is_modelled()))
            .y_desc("tokens in the lead's context")
            .x_label_formatter(&tick)
            .y_label_formatter(&tick)
            .draw()?;
        for (points, colour) in &lines {
            chart
                .draw_series(LineSeries::new(points.iter().copied(), colour.filled().stroke_width(2)).point_size(2))?;
        }
        Ok(())
    }))
}

//! A chart of costs: one labelled bar for each.

use plotters::prelude::*;
use rust_decimal::prelude::ToPrimitive;

use crate::pricing::Cost;
use crate::report::chart::{FOREGROUND, axes, colour, draw, fit, font, mesh, text_width, tick};

const BAR_PIXELS: u32 = 38;

/// `None` if nothing has a cost. `axis` names the chart.
pub fn bars(axis: &str, costs: &[(String, Cost)], width: u32) -> Option<String> {
    let length = |cost: &Cost| cost.known.to_f64().unwrap_or(0.0).max(0.0);
    let longest = costs.iter().map(|(_, cost)| length(cost)).reduce(f64::max).filter(|longest| *longest > 0.0)?;
    Some(draw(axis, (width, BAR_PIXELS * costs.len() as u32 + 54), |canvas| {
        let plot = canvas.margin(0, 0, 12, 0);
        let mut chart = axes(&plot, 0, (longest, costs.len() as f64))?;
        mesh(&mut chart.configure_mesh())
            .disable_mesh()
            .x_labels(width as usize / 80)
            .x_desc(fit(axis, width - 48))
            .x_label_formatter(&|usd| format!("${}", tick(usd)))
            .draw()?;
        for (place, (name, cost)) in costs.iter().rev().enumerate() {
            let (floor, figure) = (place as f64, format!(": {cost}"));
            let label = fit(name, (width - 40).saturating_sub(text_width(&figure))) + &figure;
            canvas.draw_text(&label, &font(&FOREGROUND), chart.backend_coord(&(0.0, floor + 0.8)))?;
            chart.draw_series([Rectangle::new(
                [(0.0, floor + 0.55), (length(cost), floor + 0.15)],
                colour(0).filled(),
            )])?;
        }
        Ok(())
    }))
}

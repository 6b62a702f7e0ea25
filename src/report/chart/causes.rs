//! Cost by cause: a stacked bar for each variant.

use plotters::prelude::*;
use rust_decimal::prelude::ToPrimitive;

use super::{FOREGROUND, axes, axis_title, colour, draw, fit, font, legend, legend_height, mesh, text_width, tick};
use crate::analysis::{Breakdown, Cause};
use crate::report::Report;

const BAR_PIXELS: u32 = 46;

pub fn causes(report: &Report, width: u32) -> Option<String> {
    let bar = |at: usize| {
        let amounts = report.parts(at, Breakdown::Cause).into_values().map(|usd| usd.to_f64().unwrap_or(0.0).max(0.0));
        (&report.rows[at], amounts.collect::<Vec<f64>>())
    };
    let bars: Vec<_> = report.featured().0.into_iter().map(bar).collect();
    let most = bars.iter().map(|(_, amounts)| amounts.iter().sum()).reduce(f64::max).filter(|most| *most > 0.0)?;
    let present = |cause: &Cause| bars.iter().any(|(_, amounts)| amounts.get(*cause as usize) > Some(&0.0));
    let entries: Vec<_> =
        Cause::ALL.into_iter().filter(present).map(|cause| (cause.name(), colour(cause as usize))).collect();
    let height = legend_height(&entries, width) + BAR_PIXELS * bars.len() as u32 + 50;
    Some(draw("Cost by cause", (width, height), |canvas| {
        let below = legend(canvas, &entries)?.margin(0, 0, 12, 0);
        let mut chart = axes(&below, 0, (most, bars.len() as f64))?;
        mesh(&mut chart.configure_mesh())
            .disable_mesh()
            .x_labels(width as usize / 80)
            .x_desc(axis_title("cost", report.run.provenance.is_modelled()))
            .x_label_formatter(&|usd| format!("${}", tick(usd)))
            .draw()?;
        for (place, (row, amounts)) in bars.iter().rev().enumerate() {
            let (floor, total) = (place as f64, format!(": {}", row.cost()));
            let name = fit(row.variant, width - 40 - text_width(&total));
            canvas.draw_text(&(name + &total), &font(&FOREGROUND), chart.backend_coord(&(0.0, floor + 0.84)))?;
            let mut start = 0.0;
            for (cause, amount) in amounts.iter().enumerate().filter(|(_, amount)| **amount > 0.0) {
                let corners = [(start, floor + 0.62), (start + amount, floor + 0.16)];
                chart.draw_series([Rectangle::new(corners, colour(cause).filled())])?;
                start += amount;
            }
        }
        Ok(())
    }))
}

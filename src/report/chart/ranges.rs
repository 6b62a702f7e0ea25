//! Modelled figures with their ranges, against a line for the figure that they start from.

use plotters::prelude::*;

use super::style::{FOREGROUND, MUTED, axes, axis_title, colour, draw, fit, font, legend, legend_height, mesh, tick};

const BAR_PIXELS: u32 = 40;

pub struct RangeBar {
    pub label: String,
    pub low: f64,
    pub likely: f64,
    pub high: f64,
}

/// `unit` goes before each figure on the axis.
pub fn ranges(title: &str, unit: &str, (name, start): (&str, f64), bars: &[RangeBar], width: u32) -> Option<String> {
    let most = bars.iter().map(|bar| bar.high.max(start)).reduce(f64::max).filter(|most| *most > 0.0)?;
    let entries = [(name, MUTED), ("likely, and range", colour(0))];
    let height = legend_height(&entries, width) + BAR_PIXELS * bars.len() as u32 + 50;
    Some(draw(&format!("Range of {title} by variant"), (width, height), |canvas| {
        let below = legend(canvas, &entries)?.margin(0, 0, 12, 0);
        let mut chart = axes(&below, 0, (most, bars.len() as f64))?;
        mesh(&mut chart.configure_mesh())
            .disable_mesh()
            .x_labels(width as usize / 80)
            .x_desc(axis_title(title, true))
            .x_label_formatter(&|figure| format!("{unit}{}", tick(figure)))
            .draw()?;
        for (place, bar) in bars.iter().rev().enumerate() {
            let floor = place as f64;
            let label_at = chart.backend_coord(&(0.0, floor + 0.8));
            canvas.draw_text(&fit(&bar.label, width - 40), &font(&FOREGROUND), label_at)?;
            let corners = [(bar.low, floor + 0.5), (bar.high, floor + 0.2)];
            chart.draw_series([Rectangle::new(corners, colour(0).mix(0.35).filled())])?;
            chart.draw_series([PathElement::new(
                [(start, floor + 0.62), (start, floor + 0.08)],
                MUTED.stroke_width(2),
            )])?;
            chart.draw_series([Circle::new((bar.likely, floor + 0.35), 4, colour(0).filled())])?;
        }
        Ok(())
    }))
}

//! A sweep as curves of cost and time along one key, or as maps of the best variant over two.

use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use rust_decimal::prelude::ToPrimitive;

use super::{
    Canvas, Drawn, FOREGROUND, GRID, WIDE, axis_title, colour, draw, fit, font, legend, legend_height, mesh, tick,
};
use crate::analysis::RowSummary;
use crate::report::sweep::BEST;
use crate::sweep::{Axis, Sweep, winner_ranges};

const HEIGHT: u32 = 340;
const LABEL_PIXELS: u32 = 56;

type Plot<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

pub fn sweep(sweep: &Sweep) -> String {
    let mut entries: Vec<_> =
        sweep.variants.iter().enumerate().map(|(place, name)| (name.as_str(), colour(place))).collect();
    let is_map = sweep.grid.axes.len() == 2;
    if is_map && sweep.points.iter().any(|point| point.best.contains(&None)) {
        entries.push(("no figures", GRID));
    }
    draw(
        "The cheapest and the fastest variant over the sweep",
        (WIDE, HEIGHT + legend_height(&entries, WIDE)),
        |canvas| {
            for (measure, panel) in legend(canvas, &entries)?.split_evenly((1, 2)).iter().enumerate() {
                let title = if is_map {
                    format!("The {} variant", BEST[measure])
                } else {
                    ["Dollars", "Seconds"][measure].to_owned()
                };
                panel.draw_text(&axis_title(&title, sweep.provenance.is_modelled()), &font(&FOREGROUND), (76, 10))?;
                if is_map { map(panel, sweep, measure)? } else { curves(panel, sweep, measure)? }
            }
            Ok(())
        },
    )
}

/// An axis is categorical: its values are evenly spaced.
fn steps(axis: &Axis) -> std::ops::Range<f64> {
    -0.5..axis.values.len() as f64 - 0.5
}

fn label(axis: &Axis, at: f64) -> String {
    let is_step = at.fract() == 0.0 && (0.0..axis.values.len() as f64).contains(&at);
    if is_step { fit(axis.label(at as usize), LABEL_PIXELS) } else { String::new() }
}

fn plot<'a, 'b>(panel: &'a Canvas<'b>, sweep: &Sweep, rise: std::ops::Range<f64>) -> Drawn<Plot<'a, 'b>> {
    let (along, down) = (&sweep.grid.axes[0], sweep.grid.axes.get(1));
    let mut builder = ChartBuilder::on(panel);
    builder.margin_left(6).margin_top(24).margin_right(20).margin_bottom(4).x_label_area_size(38).y_label_area_size(76);
    let mut chart = builder.build_cartesian_2d(steps(along), rise)?;
    mesh(&mut chart.configure_mesh())
        .x_labels(5)
        .x_desc(fit(&along.key, WIDE / 2 - 96))
        .y_desc(down.map(|axis| fit(&axis.key, HEIGHT - 70)).unwrap_or_default())
        .x_label_formatter(&|at| label(along, *at))
        .y_label_formatter(&|at| down.map_or_else(|| tick(at), |axis| label(axis, *at)))
        .draw()?;
    Ok(chart)
}

fn curves(panel: &Canvas, sweep: &Sweep, measure: usize) -> Drawn {
    let figure = |cell: &RowSummary| if measure == 0 { cell.cost.if_exact()?.to_f64() } else { cell.time_s };
    let most = sweep.points.iter().flat_map(|point| &point.cells).filter_map(figure).fold(f64::MIN_POSITIVE, f64::max);
    let mut chart = plot(panel, sweep, 0.0..(most * 1.04).max(1e-6))?;
    for variant in 0..sweep.variants.len() {
        let points = sweep
            .points
            .iter()
            .zip(0..)
            .filter_map(|(point, at)| Some((f64::from(at), figure(point.cells.get(variant)?)?)));
        chart.draw_series(LineSeries::new(points, colour(variant).stroke_width(2)))?;
    }
    Ok(())
}

fn map(panel: &Canvas, sweep: &Sweep, measure: usize) -> Drawn {
    let mut chart = plot(panel, sweep, steps(&sweep.grid.axes[1]))?;
    for (line, row) in sweep.lines().zip((0..).map(f64::from)) {
        chart.draw_series(winner_ranges(line, measure).into_iter().map(|range| {
            let corners = [(range.first as f64 - 0.5, row - 0.5), (range.last as f64 + 0.5, row + 0.5)];
            Rectangle::new(corners, range.best.map_or(GRID, colour).filled())
        }))?;
    }
    Ok(())
}

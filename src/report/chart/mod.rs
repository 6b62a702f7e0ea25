//! Charts, drawn with plotters as SVG. Each is `None` where the run has nothing to show in it.

mod causes;
mod context;
mod cost_and_time;
mod ranges;
mod style;
mod sweep;
mod timeline;

pub use causes::causes;
pub use context::context;
pub use cost_and_time::cost_and_time;
pub use ranges::{RangeBar, ranges};
pub use style::{
    BACKGROUND, Canvas, Drawn, FOREGROUND, GRID, MUTED, NARROW, WIDE, axes, axis_title, colour, draw, fit, font,
    legend, legend_height, mesh, text_width, tick,
};
pub use sweep::sweep;
pub use timeline::timeline;

use super::Report;

/// Every chart with a file name. A variant's name can be any text, so a timeline is known by its place too.
pub fn files(report: &Report) -> Vec<(String, String)> {
    let mut charts = vec![
        ("cost-and-time".to_owned(), cost_and_time(report, WIDE)),
        ("causes".to_owned(), causes(report, WIDE)),
        ("context".to_owned(), context(report, WIDE)),
    ];
    for at in report.featured().0 {
        let row = &report.rows[at];
        let safe = |letter: char| if letter.is_alphanumeric() { letter } else { '-' };
        let name = format!("timeline-{}-{}", at + 1, String::from_iter(row.variant.chars().take(40).map(safe)));
        charts.push((name, row.typical().and_then(|measured| timeline(measured.trial, WIDE))));
    }
    charts.into_iter().filter_map(|(name, svg)| Some((name + ".svg", svg?))).collect()
}

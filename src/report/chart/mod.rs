//! Charts, drawn with plotters as SVG.

mod style;

pub use style::{
    Canvas, Drawn, GRID, INK, MUTED, PAPER, WIDE, colour, draw, fit, font, legend, legend_height, mesh, text_width,
};

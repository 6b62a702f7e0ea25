//! The look that all charts share, in light and dark.

use plotters::chart::MeshStyle;
use plotters::coord::Shift;
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use unicode_width::UnicodeWidthStr;

use crate::report::text::{plain, shorten};

pub type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

/// The width of a chart on a desktop screen or in a file, in pixels.
pub const WIDE: u32 = 760;
/// The width of a chart on a phone.
pub const NARROW: u32 = 360;

// The style sheet swaps these four in dark mode. The colours of series read on both.
pub const FOREGROUND: RGBColor = RGBColor(0x1F, 0x23, 0x28);
pub const MUTED: RGBColor = RGBColor(0x59, 0x63, 0x6E);
pub const GRID: RGBColor = RGBColor(0xDD, 0xE1, 0xE6);
pub const BACKGROUND: RGBColor = RGBColor(0xFF, 0xFF, 0xFF);
const DARK: [(RGBColor, &str); 4] =
    [(FOREGROUND, "#E6EDF3"), (MUTED, "#9DA7B3"), (GRID, "#333B45"), (BACKGROUND, "#0D1117")];

/// The first six are Paul Tol's "vibrant" colours, which colour-blind readers can tell apart.
const SERIES: [u32; 13] = [
    0x0077BB, 0xEE7733, 0x009988, 0xEE3377, 0x33BBEE, 0xCC3311, 0xAA4499, 0xDDBB33, 0x117733, 0x8877DD, 0x885533,
    0x99CC66, 0x999999,
];

const FONT_PIXELS: f64 = 12.0;
/// A generous width for one terminal column of text. No font is at hand to measure.
const COLUMN_PIXELS: u32 = 7;
const LINE: i32 = 18;
const SWATCH: i32 = 16;

/// The colour of the series at `index`.
pub fn colour(index: usize) -> RGBColor {
    let [_, red, green, blue] = SERIES[index % SERIES.len()].to_be_bytes();
    RGBColor(red, green, blue)
}

/// Text that starts at its position and is centred on it vertically.
pub fn font(colour: &'static RGBColor) -> TextStyle<'static> {
    // plotters divides a size by 1.24 when it writes SVG.
    ("sans-serif", FONT_PIXELS * 1.24).into_font().color(colour).pos(Pos::new(HPos::Left, VPos::Center))
}

pub fn text_width(text: &str) -> u32 {
    let broad = text.chars().filter(|letter| letter.is_ascii_uppercase() || "mw@%&#=+<>~".contains(*letter)).count();
    text.width() as u32 * COLUMN_PIXELS + broad as u32 * 4
}

/// A user's text, made safe for a chart and shortened to `pixels`.
pub fn fit(text: &str, pixels: u32) -> String {
    let mut tries = (1..=pixels / COLUMN_PIXELS).rev().map(|columns| shorten(text, columns as usize));
    tries.find(|short| text_width(short) <= pixels).unwrap_or_default()
}

/// An SVG document of `size` pixels. `title` is what a screen reader says; it is not drawn.
pub fn draw(title: &str, size: (u32, u32), paint: impl FnOnce(&Canvas) -> Drawn) -> String {
    let mut svg = String::new();
    let canvas = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    canvas.fill(&BACKGROUND).and_then(|()| paint(&canvas)).expect("drawing into memory cannot fail");
    drop(canvas);

    let swap = |(RGBColor(red, green, blue), dark): (RGBColor, &str)| {
        let light = format!("#{red:02X}{green:02X}{blue:02X}");
        format!(".chart [fill='{light}']{{fill:{dark}}}.chart [stroke='{light}']{{stroke:{dark}}}")
    };
    let Ok(title) = askama::filters::escape(plain(title), askama::filters::Html);
    let dark = DARK.map(swap).concat();
    let opening = format!(
        " class=\"chart\" role=\"img\">\n<title>{title}</title>\n\
         <style>@media screen and (prefers-color-scheme:dark){{{dark}}}</style>"
    );
    svg.replacen('>', &opening, 1)
}

/// Styles the axes and the grid: `mesh(&mut chart.configure_mesh()).x_desc("time").draw()`.
pub fn mesh<'m, 'a, 'b, 'c, X: Ranged, Y: Ranged>(
    mesh: &'m mut MeshStyle<'a, 'b, X, Y, SVGBackend<'c>>,
) -> &'m mut MeshStyle<'a, 'b, X, Y, SVGBackend<'c>> {
    mesh.max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(MUTED)
        .label_style(font(&MUTED))
        .axis_desc_style(font(&MUTED))
        .x_labels(6)
        .y_labels(6)
}

/// Each name as it is shown, with its position in a legend that wraps at `width`.
fn flow<'a>(names: impl IntoIterator<Item = &'a str>, width: u32) -> Vec<(String, (i32, i32))> {
    let (mut x, mut y) = (4, LINE / 2 + 2);
    let place = |name: &str| {
        let name = fit(name, width.saturating_sub(2 * SWATCH as u32));
        let needed = SWATCH + text_width(&name) as i32;
        if x > 4 && x + needed > width as i32 {
            (x, y) = (4, y + LINE);
        }
        let at = (x, y);
        x += needed + 10;
        (name, at)
    };
    names.into_iter().map(place).collect()
}

/// The room that [`legend`] takes at the top of a chart of `width`.
pub fn legend_height(entries: &[(impl AsRef<str>, RGBColor)], width: u32) -> u32 {
    let placed = flow(entries.iter().map(|(name, _)| name.as_ref()), width);
    placed.last().map_or(0, |(_, (_, y))| (y + LINE) as u32)
}

/// Draws a legend at the top of `canvas`, where it can cover no data, and returns the room below it.
pub fn legend<'a>(canvas: &Canvas<'a>, entries: &[(impl AsRef<str>, RGBColor)]) -> Drawn<Canvas<'a>> {
    let width = canvas.dim_in_pixel().0;
    for ((name, (x, y)), (_, colour)) in flow(entries.iter().map(|(name, _)| name.as_ref()), width).iter().zip(entries)
    {
        canvas.draw(&Rectangle::new([(*x, y - 5), (x + 11, y + 6)], colour.filled()))?;
        canvas.draw_text(name, &font(&FOREGROUND), (x + SWATCH, *y))?;
    }
    Ok(canvas.margin(legend_height(entries, width), 0, 0, 0))
}

/// A plot from zero to a little beyond `most`, with `left` pixels for the labels of its vertical axis.
pub fn axes<'a, 'b>(
    canvas: &'a Canvas<'b>,
    left: u32,
    most: (f64, f64),
) -> Drawn<ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>> {
    let reach = |most: f64| 0.0..if most > 0.0 { most * 1.04 } else { 1.0 };
    let mut builder = ChartBuilder::on(canvas);
    builder
        .margin_left(4)
        .margin_top(8)
        .margin_right(24)
        .margin_bottom(4)
        .x_label_area_size(38)
        .y_label_area_size(left);
    builder.build_cartesian_2d(reach(most.0), reach(most.1))
}

/// A figure on an axis, with no more digits than it has.
pub fn tick(value: &f64) -> String {
    match *value {
        1e6.. => format!("{}M", (value / 1e4).round() / 100.0),
        1e3.. => format!("{}k", (value / 10.0).round() / 100.0),
        _ => format!("{}", (value * 1e7).round() / 1e7),
    }
}

/// An axis title. Charts are shared without their tables, so the title marks modelled figures.
pub fn axis_title(name: &str, modelled: bool) -> String {
    if modelled { format!("{name} (modelled)") } else { name.to_owned() }
}

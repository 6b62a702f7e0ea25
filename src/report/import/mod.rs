//! What `import` prints: a summary that fits a screen, a page with charts, or every row as data.

mod bars;
mod data;
mod findings;
mod page;
mod summary;

use super::Format;
use crate::import::Imported;
use crate::pricing::Prices;
use findings::Findings;

/// `top` is how many rows each list of the summary has. CSV and JSON have them all.
pub fn render(imported: &Imported, prices: &Prices, format: Format, top: usize) -> String {
    let findings = Findings::of(imported, prices, top);
    match format {
        Format::Table | Format::Markdown => {
            summary::tables(&findings).iter().map(|table| table.render(format)).collect::<Vec<_>>().join("\n")
        }
        Format::Csv => data::csv(&findings),
        Format::Json => data::json(&findings),
    }
}

/// The summary as one HTML page, with the timelines of the `top` costliest conversations.
pub fn html(imported: &Imported, prices: &Prices, top: usize) -> String {
    page::page(&Findings::of(imported, prices, top))
}

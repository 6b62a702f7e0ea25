//! What `whatif` prints.

mod data;
mod figures;
mod page;
mod summary;

pub use figures::Findings;
pub use page::page;

use super::Format;

impl Findings<'_> {
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Table | Format::Markdown => {
                [summary::variants(self), summary::advice(self)].map(|table| table.render(format)).join("\n")
            }
            Format::Csv => data::csv(self),
            Format::Json => data::json(self),
        }
    }
}

//! What `import` prints: a summary that fits a screen, or every row as data.

mod data;
mod summary;

use super::{Format, Report};
use crate::analysis::Spending;
use crate::import::Imported;
use crate::pricing::Prices;

pub fn render(imported: &Imported, prices: &Prices, format: Format) -> String {
    let run = &imported.run;
    let (report, spending) = rayon::join(|| Report::new(run, prices), || Spending::of(&run.trials, prices));
    match format {
        Format::Table | Format::Markdown => {
            let tables = summary::tables(&report, &spending, imported);
            tables.iter().map(|table| table.render(format)).collect::<Vec<_>>().join("\n")
        }
        Format::Csv => data::csv(&report, &spending),
        Format::Json => data::json(&report, &spending, imported),
    }
}

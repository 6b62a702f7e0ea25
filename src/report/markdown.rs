//! `report --format markdown`: the question, the verdict and the tables behind it.

use super::text::markdown;
use super::{Report, expectations, money, results, spread, time, variants};
use crate::analysis::Breakdown;

pub fn page(report: &Report) -> String {
    let provenance = &report.run.provenance;
    let mut parts = vec![format!("# {}\n", markdown(report.title()))];
    for (label, text) in [("Question", &provenance.question), ("Finding", &provenance.finding)] {
        if let Some(text) = text {
            parts.push(format!("**{label}.** {}\n", markdown(text)));
        }
    }
    parts.extend([variants::verdict(report).markdown(), variants::table(report).markdown()]);
    let details = [
        spread::table,
        |report: &Report| money::table(report, Breakdown::Cause),
        time::table,
        results::table,
        expectations::table,
    ];
    parts.extend(
        details.iter().map(|make| make(report)).filter(|table| !table.rows.is_empty()).map(|table| table.markdown()),
    );
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

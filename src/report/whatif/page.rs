//! `whatif --format html`: the advice, the variants with their ranges, and the costliest conversations.

use super::figures::{AS_RUN, Findings};
use super::summary;
use crate::report::chart::{RangeBar, ranges};
use crate::report::conversation_timeline::timeline;
use crate::report::html::{PageSection, drawn, page_of};
use crate::report::{Report, notes};
use crate::whatif::{Estimate, VariantRow};

const TIMELINES: usize = 5;

pub fn page(findings: &Findings) -> String {
    let whatif = findings.whatif;
    let mut parts = vec![PageSection::Table(summary::variants(findings))];
    let bars = |figure: &dyn Fn(&VariantRow) -> Option<(String, Estimate)>| -> Vec<RangeBar> {
        let bar = |(label, Estimate { low, likely, high })| RangeBar { label, low, likely, high };
        whatif.rows.iter().filter_map(figure).map(bar).collect()
    };
    let costs =
        bars(&|row| Some((format!("{}: {}", row.name, summary::verdict(row.verdict())), findings.cost_usd(row)?)));
    let minutes = bars(&|row| Some((row.name.to_owned(), findings.time_s(row)?.map(|seconds| seconds / 60.0))));
    for (title, unit, as_run, bars) in [
        ("cost", "$", findings.as_run_usd(), costs),
        ("minutes", "", whatif.time_s.map(|seconds| seconds / 60.0), minutes),
    ] {
        parts.extend(drawn(|width| ranges(title, unit, (AS_RUN, as_run?), &bars, width)));
    }
    let mut costliest = Vec::from_iter(&whatif.conversations);
    costliest.sort_by_key(|conversation| std::cmp::Reverse(conversation.as_run.cost.known));
    for conversation in costliest.into_iter().take(TIMELINES) {
        parts.extend(timeline(conversation.trial, conversation.as_run.calls, conversation.as_run.cost));
    }
    let mut advice = summary::advice(findings).notes;
    let heading =
        if whatif.advice.is_empty() { std::mem::take(&mut advice) } else { vec!["What to change".to_owned()] };
    let provenance = format!("{} Every change is modelled.", notes::provenance(findings.run, findings.prices));
    page_of(&Report::new(findings.run, findings.prices), provenance, heading, advice, parts)
}

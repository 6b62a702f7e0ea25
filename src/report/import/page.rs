//! `import --format html`: the summary with charts, and the timelines of the costliest conversations.

use super::bars::bars;
use super::findings::Findings;
use super::summary::{self, Grouping};
use crate::report::conversation_timeline::timeline;
use crate::report::html::{PageSection, drawn, page_of};
use crate::report::{Table, notes};

pub fn page(findings: &Findings) -> String {
    let Findings { report, spending, groups, .. } = findings;
    let table = |table: Table| (!table.rows.is_empty()).then_some(PageSection::Table(table));
    let titled = |title: &str, untitled: Table| table(Table { title: title.to_owned(), ..untitled });
    let mut subagents = summary::subagents(findings);
    let reasons = std::mem::take(&mut subagents.notes);

    let mut parts = Vec::from_iter(titled("The costliest conversations", summary::conversations(findings)));
    parts.extend(titled("Where the money went", summary::shares(findings)));
    for Grouping { heading, parts: shares } in summary::groupings(findings).iter().filter(|by| by.parts.len() > 1) {
        let costs: Vec<_> = shares.iter().map(|(name, share)| (name.clone(), share.cost)).collect();
        parts.extend(drawn(|width| bars(&format!("cost by {heading}"), &costs, width)));
    }
    parts.extend(titled("The costliest subagents", subagents));
    parts.extend(titled("Cache misses", summary::cache_misses(findings)));
    let misses = groups.cache_misses.iter().map(|(cause, misses)| (summary::miss_label(cause), misses.cost));
    let misses = findings.costliest(misses, |(_, cost)| *cost);
    parts.extend(drawn(|width| bars("extra cost of cache misses", &misses, width)));
    for split in findings.costliest(&spending.splits, |split| split.total().cost) {
        parts.extend(timeline(split.trial, split.total().calls, split.total().cost));
    }
    parts.push(PageSection::Heading("Notes".to_owned()));
    parts.extend(summary::remarks(findings).into_iter().map(PageSection::Note));
    page_of(report, notes::provenance(report.run, report.prices), vec![summary::headline(findings)], reasons, parts)
}

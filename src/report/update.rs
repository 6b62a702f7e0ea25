//! Rewriting the marked tables of a user's Markdown document.

use std::ops::Range;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;

use super::{Report, Table};

const END: &str = "<!-- /agentfare -->";

/// `document` with fresh tables between its markers, and every other byte as it was.
///
/// A table begins at a line `<!-- agentfare TABLE -->`. With `for SCENARIO` after its name, other runs skip it.
pub fn update(document: &str, report: &Report) -> Result<String> {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^<!--\s*agentfare:?\s+(\S+)(?:\s+for\s+(.+?))?\s*-->$").expect("a valid pattern")
    });
    let bare = |line: &str| line.trim_start_matches('\u{feff}').trim().to_owned();
    let mut updated = String::new();
    let mut lines = document.split_inclusive('\n').zip(1..).scan(0, |offset, (line, number)| {
        let start = *offset;
        *offset += line.len();
        Some((line, number, start))
    });
    let code_blocks = fenced_code_blocks(document);
    let mut tables = 0;
    while let Some((line, number, start)) = lines.next() {
        updated += line;
        let text = bare(line);
        // A marker in a code block is an example.
        let marker_offset = start + line.len() - line.trim_start().len();
        let is_code = code_blocks.iter().any(|block| block.contains(&marker_offset));
        let Some(marker) = START.captures(&text).filter(|_| !is_code) else { continue };
        if marker.get(2).is_some_and(|scenario| Some(scenario.as_str()) != report.run.provenance.scenario.as_deref()) {
            continue;
        }
        let table = report.table(&marker[1]).with_context(|| format!("line {number} names no table"))?;
        let next = lines.find(|(line, ..)| bare(line) == END || START.is_match(&bare(line)));
        let Some((end, ..)) = next.filter(|(line, ..)| bare(line) == END) else {
            bail!("the table that begins on line {number} has no {END} after it");
        };
        let body = format!("\n{}\n", Table { title: String::new(), ..table }.markdown());
        updated += &body.replace('\n', if line.ends_with("\r\n") { "\r\n" } else { "\n" });
        updated += end;
        tables += 1;
    }
    ensure!(tables > 0, "it has no table for this run: mark one with the lines <!-- agentfare variant --> and {END}");
    Ok(updated)
}

/// The byte ranges of the fenced code blocks in `document`.
fn fenced_code_blocks(document: &str) -> Vec<Range<usize>> {
    // The parser would take a byte-order mark for text.
    let body = document.trim_start_matches('\u{feff}');
    let skipped = document.len() - body.len();
    Parser::new(body)
        .into_offset_iter()
        .filter(|(event, _)| matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))))
        .map(|(_, range)| range.start + skipped..range.end + skipped)
        .collect()
}

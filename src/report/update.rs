//! Rewriting the marked tables of a user's Markdown document.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use super::{Report, Table};

const END: &str = "<!-- /agentfare -->";

/// `document` with fresh tables between its markers, and every other byte as it was.
///
/// A table begins at a line `<!-- agentfare TABLE -->`. With `for SCENARIO` after its name, other runs pass it by.
pub fn update(document: &str, report: &Report) -> Result<String> {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^<!--\s*agentfare:?\s+(\S+)(?:\s+for\s+(.+?))?\s*-->$").expect("a valid pattern")
    });
    let bare = |line: &str| line.trim_start_matches('\u{feff}').trim().to_owned();
    let mut updated = String::new();
    let mut lines = document.split_inclusive('\n').zip(1..);
    let mut fence: Option<String> = None;
    let mut tables = 0;
    while let Some((line, number)) = lines.next() {
        updated += line;
        let text = bare(line);
        // A marker in a code block is an example.
        match &fence {
            Some(opening) if text.starts_with(opening) && text.trim_matches(['`', '~']).is_empty() => fence = None,
            Some(_) => {}
            None => fence = opens_code(&text),
        }
        let Some(marker) = START.captures(&text).filter(|_| fence.is_none()) else { continue };
        if marker.get(2).is_some_and(|scenario| Some(scenario.as_str()) != report.run.provenance.scenario.as_deref()) {
            continue;
        }
        let table = report.table(&marker[1]).with_context(|| format!("line {number} names no table"))?;
        let next = lines.find(|(line, _)| bare(line) == END || START.is_match(&bare(line)));
        let Some((end, _)) = next.filter(|(line, _)| bare(line) == END) else {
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

/// The backticks or tildes with which a line opens a code block.
fn opens_code(line: &str) -> Option<String> {
    let mark = line.chars().next().filter(|mark| ['`', '~'].contains(mark))?;
    let fence: String = line.chars().take_while(|character| *character == mark).collect();
    (fence.len() >= 3 && !line[fence.len()..].contains('`')).then_some(fence)
}

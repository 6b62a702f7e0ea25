//! Text from what users write: their files, and their values.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const MAX_MEBIBYTES: u64 = 16;

/// Reads a scenario, fixture or price file, in UTF-8 or UTF-16, with any line ending.
pub fn read_text(path: &Path) -> Result<String> {
    let limit = MAX_MEBIBYTES << 20;
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= limit, "{} is larger than the limit of {MAX_MEBIBYTES} MiB", path.display());
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "{} is not UTF-8 or UTF-16 text: save it as UTF-8", path.display());
    Ok(text.replace("\r\n", "\n"))
}

/// A text as it is, and anything else as JSON.
pub fn unquoted(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

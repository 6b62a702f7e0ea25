//! The results of the tools that `sim` runs: fixtures, and reading files of the workspace.

use std::cell::RefCell;
use std::fmt::Write;
use std::path::{Component, Path};

use rustc_hash::FxHashMap;

use super::scope::{Unmodelled, refuse_if};
use crate::backend::script::ToolUse;
use crate::scenario::{Answer, Fixture, Step, Variant, in_workspace};
use crate::wire::Size;

/// Past these the CLI cuts a result short, or puts it in a file.
const MAX_RESULT_BYTES: usize = 50_000;
const MAX_READ_TOKENS: u32 = 25_000;
const MAX_READ_LINES: usize = 2000;

pub(super) fn fixture(fixture: &Fixture, call: &ToolUse) -> Result<Answer, Unmodelled> {
    let answer = fixture.answer(&call.input);
    refuse_if(answer.text.bytes() > MAX_RESULT_BYTES, || {
        "a tool result so large that the CLI would put it in a file".to_owned()
    })?;
    Ok(answer)
}

/// A file that the trial would begin with, apart from those of `file_tokens`.
pub(super) fn workspace_file(variant: &Variant, path: &Path) -> Result<Option<String>, Unmodelled> {
    if let Some(text) = variant.settings.files.get(path) {
        return Ok(Some(text.clone()));
    }
    let Some(file) = variant.workspace_folder().map(|folder| folder.join(path)).filter(|file| file.exists()) else {
        return Ok(None);
    };
    crate::wire::read_text(&file).map(Some).map_err(|error| Unmodelled(format!("reading this file ({error:#})")))
}

/// The size of what `Read` returns for a call, and the file's text if it is one of the user's.
pub(super) fn read(variant: &Variant, call: &ToolUse) -> Result<(Size, String), Unmodelled> {
    let path = call.input.get("file_path").and_then(|path| path.as_str()).filter(|_| call.input.len() == 1);
    let path = in_workspace(path.ok_or_else(|| Unmodelled("a Read with other input than `file_path`".to_owned()))?);
    let is_inside = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    refuse_if(!is_inside, || format!("reading {}, which is outside the workspace", path.display()))?;
    if let Some(tokens) = call.file_tokens {
        // A sweep reads thousands of files of the same few sizes.
        thread_local!(static SIZES: RefCell<FxHashMap<u32, Result<Size, Unmodelled>>> = RefCell::default());
        let size = SIZES.with_borrow_mut(|sizes| {
            sizes.entry(tokens).or_insert_with(|| numbered(&Step::file(tokens).text())).clone()
        });
        return Ok((size?, String::new()));
    }
    let written = || variant.settings.written_files().get(&path).map(|file| file.text());
    let text = workspace_file(variant, &path)?.or_else(written).filter(|text| !text.is_empty());
    let text =
        text.ok_or_else(|| Unmodelled(format!("reading {}, which is empty or not in the workspace", path.display())))?;
    Ok((numbered(&text)?, text))
}

fn numbered(text: &str) -> Result<Size, Unmodelled> {
    let mut listing = String::new();
    let lines =
        text.split('\n').zip(1..).map(|(line, number): (_, usize)| writeln!(listing, "{number}\t{line}")).count();
    let size = Size::of(&listing[..listing.len() - 1]);
    refuse_if(lines > MAX_READ_LINES || size.1 > MAX_READ_TOKENS, || {
        "a file so large that the CLI would read it in parts".to_owned()
    })?;
    Ok(size)
}

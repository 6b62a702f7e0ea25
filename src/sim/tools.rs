//! The results of the tools that `sim` runs: fixtures, and reading files of the workspace.

use std::fmt::Write;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use rustc_hash::FxBuildHasher;

use super::scope::{Unmodelled, refuse_if};
use crate::api::{Size, chain, hash};
use crate::model::ToolUse;
use crate::scenario::{Answer, Fixture, Step, Variant, in_workspace, is_inside};

/// Above these limits, the CLI truncates a result or writes it to a file.
const MAX_RESULT_BYTES: usize = 50_000;
const MAX_READ_TOKENS: u32 = 25_000;
const MAX_READ_LINES: usize = 2000;
const CONFIRMATION_TOKENS: u32 = 38;

pub(super) fn fixture(fixture: &Fixture, call: &ToolUse) -> Result<Answer, Unmodelled> {
    let answer = fixture.answer(&call.arguments);
    refuse_if(answer.text.bytes() > MAX_RESULT_BYTES && call.result_tokens.is_none(), || {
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
    crate::fs::read_text(&file).map(Some).map_err(|error| Unmodelled(format!("reading this file ({error:#})")))
}

/// The path in the workspace that a call to `Read` names.
pub(super) fn path(call: &ToolUse) -> Result<&Path, Unmodelled> {
    let only = call.arguments.iter().next().filter(|(key, _)| *key == "file_path" && call.arguments.len() == 1);
    let path = only.and_then(|(_, path)| path.as_str());
    let path = in_workspace(path.ok_or_else(|| Unmodelled("a Read with other input than `file_path`".to_owned()))?);
    refuse_if(!is_inside(path), || format!("reading {}, which is outside the workspace", path.display()))?;
    Ok(path)
}

/// The size of the sentence with which `Edit` and `Write` confirm a change. It names the file.
pub(super) fn confirmation(call: &ToolUse) -> Size {
    Size::of(&crate::api::typical(call.argument("file_path").unwrap_or_default()))
        + Size::of_tokens(CONFIRMATION_TOKENS)
}

/// A hash that is the same for every spelling of a path.
pub(super) fn identity(path: &Path) -> u64 {
    FxBuildHasher.hash_one(path.strip_prefix(".").unwrap_or(path))
}

/// What a call to `Read` finds.
pub(super) enum WorkspaceFile {
    /// Filler of this many tokens.
    Filler(u32),
    Own(String),
}

impl WorkspaceFile {
    pub fn of(variant: &Variant, path: &Path, file_tokens: Option<u32>) -> Result<Self, Unmodelled> {
        if let Some(tokens) = file_tokens {
            return Ok(Self::Filler(tokens));
        }
        let is_it = |(written, _): &(PathBuf, _)| identity(written) == identity(path);
        let written = || variant.settings.written_files().into_iter().find(is_it).map(|(_, file)| file.text());
        let text = workspace_file(variant, path)?.or_else(written).filter(|text| !text.is_empty());
        text.map(Self::Own)
            .ok_or_else(|| Unmodelled(format!("reading {}, which is empty or not in the workspace", path.display())))
    }

    pub fn hash(&self) -> u64 {
        match self {
            Self::Filler(tokens) => chain(0, (*tokens).into()),
            Self::Own(text) => hash(text),
        }
    }

    /// The size of what `Read` returns, and the text if it is the user's.
    pub fn listing(&self) -> Result<(Size, &str), Unmodelled> {
        match self {
            Self::Filler(tokens) => Ok((numbered(&Step::file(*tokens).text())?, "")),
            Self::Own(text) => Ok((numbered(text)?, text)),
        }
    }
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

//! Keeping the symbolic links of a copy inside it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::copy::{copy_file, copy_with_own_repositories};

/// Replaces each link that leads out of `copy`. A link into `original` is redirected to the same path in the copy, a
/// link elsewhere becomes a copy of its target, and a dangling link is removed.
pub(super) fn confine(original: &Path, copy: &Path) -> Result<()> {
    // Each folder that has been copied, with its copy. Following a link can add one.
    let mut copied = vec![(original.to_owned(), copy.to_owned())];
    let mut next = 0;
    while let Some((from, to)) = copied.get(next).cloned() {
        next += 1;
        let mut links = Vec::new();
        for entry in WalkDir::new(&to).sort_by_file_name() {
            let entry = entry?;
            if entry.path_is_symlink() && !stays_inside(entry.path(), &to)? {
                links.push(entry.into_path());
            }
        }
        for link in links {
            let source = from.join(link.strip_prefix(&to)?);
            replace(&link, &source, &mut copied)
                .with_context(|| format!("cannot copy the link {}", source.display()))?;
        }
    }
    Ok(())
}

/// Whether a link is relative and cannot leave `root`, wherever that is moved. A `..` after a name could undo another
/// link, so it does not count as staying inside.
fn stays_inside(link: &Path, root: &Path) -> Result<bool> {
    let target = fs::read_link(link)?;
    let depth = link.strip_prefix(root)?.components().count() - 1;
    let ups = target.components().take_while(|part| *part == Component::ParentDir).count();
    let only_descends =
        target.components().skip(ups).all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    Ok(ups <= depth && only_descends)
}

/// Replaces `link`, which is a copy of `source`.
fn replace(link: &Path, source: &Path, copied: &mut Vec<(PathBuf, PathBuf)>) -> Result<()> {
    let target = source.with_file_name("").join(fs::read_link(link)?);
    fs::remove_file(link)?;
    let Ok(target) = target.canonicalize() else { return Ok(()) };
    if let Some(inside) = copied.iter().find_map(|(from, to)| Some(to.join(target.strip_prefix(from).ok()?))) {
        let root = &copied[0].1;
        let up: PathBuf = link.strip_prefix(root)?.components().skip(1).map(|_| Component::ParentDir).collect();
        return Ok(symlink(Path::new(".").join(up).join(inside.strip_prefix(root)?), link)?);
    }
    if target.is_dir() {
        ensure!(
            !copied[0].0.starts_with(&target),
            "it leads to {}, which holds the workspace itself: remove the link, or make that folder the workspace",
            target.display()
        );
        copy_with_own_repositories(&target, link)?;
        copied.push((target, link.to_owned()));
    } else if target.is_file() {
        copy_file(&target, link)?;
    } else if target == Path::new("/dev/null") {
        symlink(target, link)?;
    }
    Ok(())
}

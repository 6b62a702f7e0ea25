//! Giving a copy a git repository of its own. It holds one commit's ancestors, and names no other repository.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

/// The mode of a submodule in a tree.
const SUBMODULE: &str = "160000 ";

/// git in `folder`. Inside a git hook, the inherited variables would point it at the hook's repository.
fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"] {
        git.env_remove(name);
    }
    git.env("GIT_OPTIONAL_LOCKS", "0").current_dir(folder);
    git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "maintenance.auto=false"]);
    git
}

fn run_with(git: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input)?;
    stdin.rewind()?;
    let output = git.stdin(stdin).output().context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}

fn run(folder: &Path, arguments: &[&str]) -> Result<String> {
    let output = run_with(git(folder).args(arguments), b"")?;
    Ok(output.to_str_lossy().trim_end_matches('\n').to_owned())
}

pub fn top_level(folder: &Path) -> Result<PathBuf> {
    run(folder, &["rev-parse", "--show-toplevel"]).map(PathBuf::from)
}

pub fn commit_id(folder: &Path, revision: &str) -> Result<String> {
    run(folder, &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
}

/// The commit that is checked out in `folder`, if that is the root of a repository with one.
pub fn head(folder: &Path) -> Option<String> {
    folder.join(".git").exists().then(|| run(folder, &["--git-dir=.git", "rev-parse", "--verify", "HEAD"]).ok())?
}

/// Gives `to`, which holds the files of the working tree `from`, that tree's history and index.
pub(super) fn copy_repository(from: &Path, to: &Path) -> Result<()> {
    // A `.git` that git cannot open, such as that of a worktree that has been pruned, has no history to give.
    if !git(from).args(["rev-parse", "--resolve-git-dir", ".git"]).output().context("cannot run git")?.status.success()
    {
        return Ok(());
    }
    let branch = run(from, &["symbolic-ref", "--short", "HEAD"]).unwrap_or_else(|_| "main".to_owned());
    create(from, to, &branch)?;
    if let Some(commit) = head(from) {
        fetch(from, &commit, to, &branch)?;
        run(to, &["read-tree", "HEAD"])?;
    }
    let staged = match head(from) {
        Some(commit) => run_with(git(from).args(["diff-index", "--cached", "--patch", "--binary", &commit]), b"")?,
        None => Vec::new(),
    };
    run_with(git(to).args(["apply", "--cached", "--allow-empty", "--whitespace=nowarn"]), &staged)?;
    Ok(())
}

/// Makes the empty folder `to` a checkout of `commit`, with the files of the folder `from` at its root.
pub(super) fn check_out(from: &Path, commit: &str, to: &Path) -> Result<()> {
    let (prefix, git_dir) =
        (run(from, &["rev-parse", "--show-prefix"])?, run(from, &["rev-parse", "--absolute-git-dir"])?);
    create(from, to, "main")?;
    fetch(from, commit, to, "main")?;
    if !prefix.is_empty() {
        keep_only(&prefix, to)?;
    }
    // The original's own settings write the files, since only it has what filters such as LFS need.
    let mut read_tree = git(to);
    read_tree.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", to).env("GIT_INDEX_FILE", to.join(".git/index"));
    read_tree.args(["-c", "core.splitIndex=false", "read-tree", "--no-sparse-checkout", "--no-recurse-submodules"]);
    run_with(read_tree.args(["--reset", "-u", &format!("{commit}:{prefix}")]), b"")?;
    for entry in run(to, &["ls-files", "--stage", "-z"])?.split('\0') {
        if let Some((about, path)) = entry.strip_prefix(SUBMODULE).and_then(|entry| entry.split_once('\t'))
            && let Some((commit, _)) = about.split_once(' ')
            && head(&from.join(path)).is_some()
        {
            check_out(&from.join(path), commit, &to.join(path)).with_context(|| format!("in the submodule {path}"))?;
        }
    }
    Ok(())
}

/// An empty repository that has, of the settings of `from`, only who commits and what is ignored.
fn create(from: &Path, to: &Path, branch: &str) -> Result<()> {
    let format = run(from, &["rev-parse", "--show-object-format"])?;
    run(to, &["init", "--template=", "--initial-branch", branch, "--object-format", &format])?;
    for key in ["user.name", "user.email"] {
        if let Ok(value) = run(from, &["config", "--local", key]) {
            run(to, &["config", "--local", "--", key, &value])?;
        }
    }
    if let Ok(ignored) = std::fs::read(from.join(run(from, &["rev-parse", "--git-path", "info/exclude"])?)) {
        std::fs::create_dir_all(to.join(".git/info"))?;
        std::fs::write(to.join(".git/info/exclude"), ignored)?;
    }
    Ok(())
}

/// Makes `commit` the `branch` of `to`. The branches and tags among its ancestors come too, for `git diff main`.
fn fetch(from: &Path, commit: &str, to: &Path, branch: &str) -> Result<()> {
    let own = format!("refs/heads/{branch}");
    let earlier = run(from, &["for-each-ref", "--format=%(refname)", "--merged", commit, "refs/heads", "refs/tags"])?;
    let others = earlier.lines().filter(|name| *name != own && !name.starts_with(&format!("{own}/")));
    let mut wanted = format!("{commit}:{own}\n");
    wanted.extend(others.map(|name| format!("{name}:{name}\n")));
    let mut fetch = git(to);
    // The log of a fetch would name the original.
    fetch.args(["-c", "core.logAllRefUpdates=false", "-c", "protocol.version=2", "fetch", "--no-write-fetch-head"]);
    fetch.args(["--quiet", "--keep", "--no-tags", "--no-recurse-submodules", "--update-head-ok", "--update-shallow"]);
    run_with(fetch.arg("--stdin").arg(run(from, &["rev-parse", "--absolute-git-dir"])?), wanted.as_bytes())?;
    Ok(())
}

/// Rewrites the history of `repository` as the commits that changed the folder `prefix`, with that folder as the root.
fn keep_only(prefix: &str, repository: &Path) -> Result<()> {
    let format = "--format=%H%x00author %an <%ae> %ad%ncommitter %cn <%ce> %cd%x00%B";
    let log = ["log", "--first-parent", "--reverse", "--no-show-signature", "--date=raw", "-z", format, "--", prefix];
    let log = run(repository, &log)?;
    let fields: Vec<_> = log.split('\0').collect();
    let (commits, _) = fields.as_chunks::<3>();
    let names: String = commits.iter().map(|[id, ..]| format!("{id}:{prefix}\n")).collect();
    let trees = run_with(git(repository).args(["cat-file", "--batch-check=%(objectname)"]), names.as_bytes())?;
    let mut stream = String::from("reset refs/heads/main\n");
    for ([_, people, message], tree) in commits.iter().zip(trees.to_str()?.lines()) {
        let files = if tree.ends_with("missing") { "deleteall".to_owned() } else { format!("M 040000 {tree} \"\"") };
        stream += &format!("commit refs/heads/main\n{people}\ndata {}\n{message}\n{files}\n", message.len());
    }
    let deletions = run(repository, &["for-each-ref", "--format=delete %(refname)"])? + "\n";
    run_with(git(repository).args(["update-ref", "--stdin"]), deletions.as_bytes())?;
    run_with(git(repository).args(["fast-import", "--quiet"]), stream.as_bytes())?;
    Ok(())
}

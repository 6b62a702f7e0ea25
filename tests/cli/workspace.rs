//! A trial's copy of the workspace, which must never lead back to the original.

use std::path::Path;
use std::process::Command;

use crate::support::{Exits, Folder, NEW, mock};

/// The beginning of a shell line that commits.
pub const GIT: &str =
    "set -e; git() { command git -c user.name=a -c user.email=a@example.com -c protocol.file.allow=always \"$@\"; };";

pub fn sh(folder: &Path, line: &str) -> String {
    Command::new("sh").args(["-c", line]).env_clear().env("PATH", "/usr/bin:/bin").current_dir(folder).exits(0).stdout
}

/// Runs the shell `line` as a trial in `workspace`, and asserts that it succeeds and changes nothing in `folder`.
#[track_caller]
fn runs_apart(folder: &Folder, workspace: &str, line: &str) {
    let scenario = format!("workspace = {workspace}\ncommand = '''{GIT} set -x; {line}'''\n[script]");
    folder.write("scenario.toml", scenario);
    let contents = || sh(folder, "find . -type f -exec cksum {} + | sort");
    let before = contents();
    mock(folder, NEW).exits(0);
    assert_eq!(contents(), before);
}

/// A repository `main` with a submodule, two commits that both change `app/`, and a third on the branch `fix`.
fn repository() -> Folder {
    let folder = Folder::new();
    let lines = "git init -q lib; (cd lib; echo lib > lib; git add .; git commit -qm lib)
        git init -qb trunk main; cd main; git submodule -q add ../lib lib; mkdir app; echo one > app/a
        git add .; git commit -qm one; git tag v1; echo two > app/a; git commit -qam two
        git checkout -qb fix; echo the-later-fix > app/a; git commit -qam fix; git tag v2; git checkout -q trunk";
    sh(&folder, &format!("{GIT} {lines}"));
    folder
}

const HISTORY: &str = "git diff HEAD~1 | grep -q +two
    test -z \"$(git cat-file --batch-all-objects --batch | grep -a the-later-fix)\"
    test -z \"$(grep -rl \"$AGENTFARE_SCENARIO\" .git)\"
    test -z \"$(find . -type f -links +1)\"
    echo mine > new; git add .; git commit -qm mine";

#[test]
fn a_worktree_gets_a_repository_of_its_own() {
    let folder = repository();
    sh(&folder, "cd main; git worktree add -q -b work ../tree; cd ../tree; echo staged > staged; git add staged");
    runs_apart(&folder, "'tree'", &format!("git status -sb | grep -c '^## work$\\|^A  staged' | grep 2; {HISTORY}"));
}

#[test]
fn a_repository_and_its_submodule_keep_only_their_ancestors() {
    let line = format!(
        "test -z \"$(git status -s)\"; git describe --tags | grep v1; git -C lib commit --allow-empty -qm mine; {HISTORY}"
    );
    runs_apart(&repository(), "'main'", &line);
    runs_apart(&repository(), "{ git = 'main', revision = 'fix~1' }", &format!("grep lib lib/lib; {line}"));
    runs_apart(&repository(), "'main/lib'", "git log | grep lib; git commit --allow-empty -qm mine");
}

#[test]
fn a_folder_of_a_revision_is_the_root_of_its_own_history() {
    let line = format!("grep two a; test -z \"$(git status -s)\"; {HISTORY}");
    runs_apart(&repository(), "{ git = 'main/app', revision = 'trunk' }", &line);
}

#[test]
fn no_link_leads_out_of_the_copy() {
    let folder = Folder::new();
    let links = "mkdir -p work/sub shared; echo own > work/own; echo outside > shared/file; ln -s \"$PWD/work\" shared/back
        cd work; ln -s own near; ln -s \"$PWD/own\" sub/absolute; ln -s ../work/own around; ln -s \"$PWD/../shared\" folder
        ln -s ../shared/file file; ln -s \"$PWD/../not-there\" dangling; ln -s .. sub/up; ln -s sub/up/../shared/file trick";
    sh(&folder, &format!("{GIT} {links}; git init -q; git add .; git commit -qm links"));
    let line = "test \"$(cat near sub/absolute around folder/file file trick | sort -u | xargs)\" = 'outside own'
        for link in near sub/absolute around folder/back/own folder/file folder/new file dangling trick; do echo x >> $link; done
        test \"$(grep -c x own)\" = 4";
    runs_apart(&folder, "'work'", line);
    runs_apart(&folder, "{ git = 'work', revision = 'HEAD' }", line);
    sh(&folder, "ln -s .. work/above");
    mock(&folder, NEW).arg("--set=workspace=work").exits(2).says("holds the workspace itself");
}

//! Makes a commit of the user's uncommitted files, for a run to start from.
//!
//! As with `git stash create`, the repository gains objects that no ref names. Its index and its files stay as they are.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::checkout::is_checkout;
use super::store::{AUTHOR_EMAIL, AUTHOR_NAME};
use super::{Checkout, Git};
use crate::event::{CommitId, Revision, TreeId};
use crate::process::Halt;

const MESSAGE: &str = "Uncommitted files that a run of paraph started from";

/// The working files, as a commit.
pub struct UncommittedFiles {
    /// A child of HEAD, or HEAD itself if nothing differs.
    pub revision: Revision,
    /// The nested repositories, and the submodules with edits. A commit cannot hold what is in those.
    pub left_out: Vec<PathBuf>,
}

impl Checkout {
    /// Commits what `git add --all` would stage, on top of `head`. The same files always give the same commit.
    ///
    /// Untracked files at or under a `private` path are passed over. Those paths must be canonical.
    pub fn commit_uncommitted(&self, head: &Revision, private: &[PathBuf], halt: &Halt) -> Result<UncommittedFiles> {
        let directory = tempfile::tempdir()?;
        let git = self.git_with_copy_of_index(&directory.path().join("index"), halt)?;
        git.run(&["add", "--update"])?;
        let mut left_out = git.exact_paths(&["diff-files", "--name-only", "-z"])?;
        left_out.retain(|path| is_checkout(&self.root.join(path)));
        let mut new_files = Vec::new();
        for path in git.exact_paths(&["ls-files", "--others", "--exclude-standard", "-z"])? {
            // Git lists a nested repository as a directory.
            if path.as_os_str().as_bytes().ends_with(b"/") {
                left_out.push(path);
            } else if !private.iter().any(|private| self.root.join(&path).starts_with(private)) {
                new_files.push(path);
            }
        }
        git.clone().stdin_paths(&new_files).run(&["update-index", "--add", "--replace", "-z", "--stdin"])?;

        let tree = TreeId::from(git.text(&["write-tree"])?);
        let commit = if tree == head.tree { head.commit.clone() } else { commit_on(git, &head.commit, &tree)? };
        Ok(UncommittedFiles { revision: Revision { commit, tree }, left_out })
    }

    /// Prepares the user's own git, so that their ignore rules, line endings and filters hold. Their index knows what a
    /// sparse checkout leaves out, and which ignored files they have added.
    fn git_with_copy_of_index(&self, copy: &Path, halt: &Halt) -> Result<Git> {
        let git = self.git(halt)?;
        let index = self.root.join(git.text(&["rev-parse", "--git-path", "index"])?);
        match index.metadata() {
            Ok(found) => {
                fs::copy(&index, copy)?;
                // Git compares this time with its entries' to see which of them it cannot trust.
                fs::File::open(copy)?.set_modified(found.modified()?)?;
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        // A split index would put its other half in the user's git directory.
        Ok(git.env("GIT_INDEX_FILE", copy.display()).config("core.splitIndex", "false"))
    }
}

/// Makes a commit that depends on nothing but its parent and its tree. It has its parent's time.
fn commit_on(git: Git, parent: &CommitId, tree: &TreeId) -> Result<CommitId> {
    let listed = git.text(&["rev-list", "--timestamp", "--max-count=1", parent.as_str(), "--"])?;
    let seconds = listed.split(' ').next().unwrap_or_default();
    let author = format!("{AUTHOR_NAME} <{AUTHOR_EMAIL}> {seconds} +0000");
    let text = format!("tree {tree}\nparent {parent}\nauthor {author}\ncommitter {author}\n\n{MESSAGE}\n");
    Ok(CommitId::from(git.stdin(text.as_bytes()).text(&["hash-object", "-t", "commit", "-w", "--stdin"])?))
}

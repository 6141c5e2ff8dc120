//! Sorts the untracked paths of a working copy into new files, ignored ones, and what git cannot store.
//!
//! We walk the directories ourselves and only ask git which paths are ignored. Git's own walk would stop at a nested
//! repository, and wait for ever on a FIFO that is called `.gitignore`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::program::split_paths;
use super::removal::{OWNER_ALL, OWNER_READ, OWNER_READ_EXECUTE, add_permissions, remove};
use super::working_copy::{WorkingCopy, is_bytecode};

/// The files of a working copy that git opens for its own settings.
const READ_BY_GIT: [&str; 3] = [".gitattributes", ".gitignore", ".gitmodules"];
/// The reason for which a special file is left out.
const IS_SPECIAL: &str = "it is a FIFO, a socket or a device";

#[derive(Default)]
pub(super) struct Untracked {
    /// The files and links that are not ignored.
    pub files: Vec<PathBuf>,
    /// The ignored files and directories. What such a directory holds is not listed.
    pub ignored: Vec<PathBuf>,
    pub left_out: Vec<LeftOut>,
}

/// A path that is not ignored, and that a tree still cannot hold.
pub(super) struct LeftOut {
    pub path: PathBuf,
    /// A clause that can follow "because".
    pub reason: String,
}

impl Untracked {
    /// Sorts the outermost untracked paths and all that they hold. `excludes` is a file of further ignore rules.
    pub fn find(copy: &WorkingCopy, outermost: &[PathBuf], excludes: &Path) -> Result<Self> {
        let mut untracked = Self::default();
        // The walk takes one depth at a time, so that an ignored directory is never entered.
        let mut level = outermost.to_vec();
        while !level.is_empty() {
            let mut paths = Vec::new();
            for path in level {
                if READ_BY_GIT.iter().any(|name| path.ends_with(name)) && remove_if_special(&copy.root.join(&path))? {
                    untracked.leave_out(path, IS_SPECIAL);
                } else if !path.ends_with(".git") && !copy.left_by_setup.contains(&path) {
                    paths.push(path);
                }
            }
            let ignored = ignored_among(copy, &paths, excludes)?;
            level = Vec::new();
            for path in paths {
                if ignored.contains(&path) || is_bytecode(&path) {
                    untracked.ignored.push(path);
                } else {
                    match untracked.add(copy, &path) {
                        Ok(inside) => level.extend(inside),
                        Err(error) => untracked.leave_out(path, &format!("it cannot be read: {error}")),
                    }
                }
            }
        }
        Ok(untracked)
    }

    /// Takes in a path that is not ignored. For a directory, it gives the paths in it.
    fn add(&mut self, copy: &WorkingCopy, path: &Path) -> std::io::Result<Vec<PathBuf>> {
        let full = copy.root.join(path);
        let kind = full.symlink_metadata()?.file_type();
        if path.parent().is_some_and(|parent| copy.stamps.is_gitlink(parent)) {
            self.leave_out(path.to_owned(), "git records its directory as a commit of another repository");
        } else if path.file_name().is_some_and(|name| name.to_str().is_none()) {
            // Neither the rules nor the evidence could name it exactly.
            self.leave_out(path.to_owned(), "its name is not UTF-8");
        } else if kind.is_file() || kind.is_symlink() {
            self.files.push(path.to_owned());
        } else if !kind.is_dir() {
            self.leave_out(path.to_owned(), IS_SPECIAL);
        } else {
            add_permissions(&full, OWNER_READ_EXECUTE);
            if has_own_history(&full) {
                self.leave_out(path.to_owned(), "it is another git worktree or repository");
            } else {
                return fs::read_dir(full)?.map(|entry| Ok(path.join(entry?.file_name()))).collect();
            }
        }
        Ok(Vec::new())
    }

    fn leave_out(&mut self, path: PathBuf, reason: &str) {
        self.left_out.push(LeftOut { path, reason: reason.to_owned() });
    }
}

/// Makes a path safe for git to open, and tells whether that took removing it.
fn remove_if_special(path: &Path) -> Result<bool> {
    let Ok(found) = path.symlink_metadata() else { return Ok(false) };
    if found.is_file() || found.is_dir() || found.is_symlink() {
        add_permissions(path, OWNER_READ);
        return Ok(false);
    }
    if let Some(directory) = path.parent() {
        add_permissions(directory, OWNER_ALL);
    }
    remove(path)?;
    Ok(true)
}

fn ignored_among(copy: &WorkingCopy, paths: &[PathBuf], excludes: &Path) -> Result<HashSet<PathBuf>> {
    if paths.is_empty() {
        return Ok(HashSet::new());
    }
    // Without the `./`, git would take a name that starts with a colon for an instruction.
    let plain: Vec<PathBuf> = paths.iter().map(|path| Path::new(".").join(path)).collect();
    let git = copy.git(&copy.index())?.config("core.excludesFile", excludes.display());
    let answer = git.stdin_paths(&plain).ask(&["check-ignore", "--no-index", "-z", "--stdin"])?;
    Ok(split_paths(&answer.stdout).iter().map(|path| path.strip_prefix(".").unwrap_or(path).to_owned()).collect())
}

/// Tells whether a directory is a linked worktree, a submodule, a clone, or a repository with a commit.
///
/// A repository with no commit does not count: tools that start a new package run `git init` in it unasked.
fn has_own_history(directory: &Path) -> bool {
    let git_dir = directory.join(".git");
    let has_branch = fs::read_dir(git_dir.join("refs/heads")).is_ok_and(|mut branches| branches.next().is_some());
    if git_dir.join("reftable").is_dir() {
        // Such refs cannot be read without git, so any object is taken as the sign of a commit.
        let objects = WalkDir::new(git_dir.join("objects")).follow_root_links(false);
        return objects.into_iter().flatten().any(|entry| entry.file_type().is_file());
    }
    // The reflog tells of a commit that was fetched and checked out without a branch.
    git_dir.is_file() || has_branch || git_dir.join("packed-refs").exists() || git_dir.join("logs/HEAD").exists()
}

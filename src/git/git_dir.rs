//! Writes the git directories of a run's repository and of its children's repositories, which borrow their objects.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::store::{AUTHOR_EMAIL, AUTHOR_NAME};
use super::{Checkout, SHA256_DIGITS};
use crate::event::CommitId;

/// Writes the smallest git directory, which has no hooks, no remotes, and none of the user's configuration.
pub(super) fn write_git_dir(
    git_dir: &Path,
    borrowed: &[PathBuf],
    head: &CommitId,
    checkout: &Checkout,
    bare: bool,
) -> Result<()> {
    fs::create_dir_all(git_dir.join("objects/info"))?;
    fs::create_dir(git_dir.join("refs"))?;
    write_alternates(git_dir, borrowed)?;
    fs::write(git_dir.join("HEAD"), format!("{head}\n"))?;
    let format = match head.as_str().len() {
        SHA256_DIGITS => "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256",
        _ => "repositoryformatversion = 0",
    };
    let config = format!("[core]\nbare = {bare}\n{format}\n[user]\nname = {AUTHOR_NAME}\nemail = {AUTHOR_EMAIL}\n");
    fs::write(git_dir.join("config"), config)?;
    if let Ok(shallow) = fs::read(checkout.git_dir.join("shallow")) {
        fs::write(git_dir.join("shallow"), shallow)?;
    }
    Ok(())
}

/// Names the object directories that a repository borrows from.
pub(super) fn write_alternates(git_dir: &Path, borrowed: &[PathBuf]) -> Result<()> {
    let alternates: String = borrowed.iter().map(|directory| format!("{}\n", directory.display())).collect();
    Ok(fs::write(git_dir.join("objects/info/alternates"), alternates)?)
}

/// Adds every directory that these borrow from, directly or not.
pub(super) fn with_alternates(mut directories: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut next = 0;
    while let Some(directory) = directories.get(next).cloned() {
        let listed = fs::read_to_string(directory.join("info/alternates")).unwrap_or_default();
        for borrowed in listed.lines().filter_map(|line| directory.join(line).canonicalize().ok()) {
            if !directories.contains(&borrowed) {
                directories.push(borrowed);
            }
        }
        next += 1;
    }
    directories
}

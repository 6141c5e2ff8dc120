//! Makes and removes the directory in which a run keeps its repository and its worktrees.
//!
//! A run holds a lock in it for as long as it lives. A later run can thus tell what a killed one left, and remove it.
//! A large directory is removed by a helper, which takes over the lock, so that the user does not wait for that.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::removal::{OWNER_ALL, remove_large_tree, remove_tree};
use crate::base::with_hint;
use crate::process::start_in_background;

/// The first argument that makes the binary remove a run's directory.
pub const REMOVER_ARGUMENT: &str = "__remove";
/// A directory with no more entries than this is gone before paraph exits.
const MOST_REMOVED_AT_ONCE: usize = 2000;
/// The niceness with which a process gives way to all others.
const LOWEST_PRIORITY: i32 = 19;
const PREFIX: &str = "paraph-";
const LOCK: &str = "run.lock";
const RUN_ID_DIGITS: usize = 12;
/// The permission bits of everyone but the owner.
const GROUP_AND_OTHERS: u32 = 0o077;

/// A run's directory, which is removed when this is dropped.
pub(super) struct Scratch {
    pub path: PathBuf,
    lock: File,
}

impl Scratch {
    pub fn path_for(run_id: &str) -> PathBuf {
        let temp = std::env::temp_dir();
        temp.canonicalize().unwrap_or(temp).join(format!("{PREFIX}{run_id}"))
    }

    pub fn create(run_id: &str) -> Result<Self> {
        let path = Self::path_for(run_id);
        let cannot_create = || {
            with_hint(format!("cannot create {}", path.display()), "set TMPDIR to a directory with room for worktrees")
        };
        fs::DirBuilder::new().mode(OWNER_ALL).create(&path).with_context(cannot_create)?;
        let lock = take_new_lock(&path).inspect_err(|_| remove_tree(&path)).with_context(cannot_create)?;
        Ok(Self { path, lock })
    }

    /// Removes the directories beside this one that belong to the same user, and whose runs have died.
    pub fn remove_abandoned_neighbours(&self) {
        let (Some(temp), Ok(own)) = (self.path.parent(), self.path.metadata()) else { return };
        for entry in fs::read_dir(temp).into_iter().flatten().flatten() {
            if is_scratch_of(own.uid(), &entry) && entry.path() != self.path {
                // Dropping a directory that has been taken over removes it.
                drop(Self::adopt(entry.path()));
            }
        }
    }

    /// Takes over a directory, if it has a lock that nobody holds.
    fn adopt(path: PathBuf) -> Option<Self> {
        if !path.join(LOCK).symlink_metadata().ok()?.is_file() {
            return None;
        }
        let lock = File::options().write(true).open(path.join(LOCK)).ok()?;
        lock.try_lock().ok()?;
        Some(Self { path, lock })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let is_large = walkdir::WalkDir::new(&self.path).into_iter().nth(MOST_REMOVED_AT_ONCE).is_some();
        if !is_large || start_in_background(REMOVER_ARGUMENT, &self.path, &self.lock).is_err() {
            remove_scratch(&self.path);
        }
    }
}

/// Removes the directory of a run that has ended, as that run's helper. It leaves any other directory alone.
pub fn serve_as_remover(path: &Path) {
    let _ = rustix::process::nice(LOWEST_PRIORITY);
    if path.file_name().is_some_and(is_named_for_run) && path.join(LOCK).is_file() {
        remove_scratch(path);
    }
}

fn remove_scratch(path: &Path) {
    // The lock goes last, so that a later run can finish a removal that was cut short.
    remove_large_tree(path, &path.join(LOCK));
}

/// Makes and holds a directory's lock. The lock gets its name only once it is held, or another run could take the new
/// directory for an abandoned one.
fn take_new_lock(directory: &Path) -> Result<File> {
    let unnamed = directory.join("new.lock");
    let lock = File::create_new(&unnamed)?;
    lock.lock()?;
    fs::rename(unnamed, directory.join(LOCK))?;
    Ok(lock)
}

pub(super) fn is_run_id(text: &str) -> bool {
    text.len() == RUN_ID_DIGITS && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn is_named_for_run(name: &OsStr) -> bool {
    name.to_str().and_then(|name| name.strip_prefix(PREFIX)).is_some_and(is_run_id)
}

/// Tells whether an entry is named for a run, and is a real directory that is private to this user.
fn is_scratch_of(user: u32, entry: &fs::DirEntry) -> bool {
    is_named_for_run(&entry.file_name())
        && entry
            .metadata()
            .is_ok_and(|found| found.is_dir() && found.uid() == user && found.mode() & GROUP_AND_OTHERS == 0)
}

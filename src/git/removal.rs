//! Removes what children leave behind.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::base::{in_slices, with_hint};

/// The permission bits with which an owner can read a file, list a directory, and change a directory.
pub(super) const OWNER_READ: u32 = 0o400;
pub(super) const OWNER_READ_EXECUTE: u32 = 0o500;
pub(super) const OWNER_ALL: u32 = 0o700;

/// Unlinking mostly waits for the disk, so many threads help even on two cores.
const MOST_THREADS: usize = 32;
/// Fewer files are not worth a thread.
const FILES_PER_THREAD: usize = 500;

/// Removes a file, a link or a whole directory, as far as it can.
pub fn remove_tree(path: &Path) {
    if !path.symlink_metadata().is_ok_and(|entry| entry.is_dir()) {
        let _ = fs::remove_file(path);
    } else if fs::remove_dir_all(path).is_err() {
        // Some tools make directories that cannot be written, as Go does for its module cache.
        make_directories_writable(path);
        let _ = fs::remove_dir_all(path);
    }
}

/// Does what [`remove_tree`] does, and fails if anything is left.
pub fn remove(path: &Path) -> Result<()> {
    remove_tree(path);
    let is_gone = path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
    ensure!(
        is_gone,
        with_hint(
            format!("cannot remove {}", path.display()),
            "look for a file there that is immutable or another user's"
        )
    );
    Ok(())
}

/// Adds permission bits to a file or a directory that lacks them, as far as it can. A link is left as it is.
pub(super) fn add_permissions(path: &Path, bits: u32) {
    let Ok(found) = path.symlink_metadata() else { return };
    let mode = found.permissions().mode();
    if !found.is_symlink() && mode & bits != bits {
        let _ = fs::set_permissions(path, fs::Permissions::from_mode(mode | bits));
    }
}

fn make_directories_writable(root: &Path) {
    let mut pending = vec![root.to_owned()];
    while let Some(directory) = pending.pop() {
        add_permissions(&directory, OWNER_ALL);
        for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path());
            }
        }
    }
}

/// Removes a directory that may hold several large checkouts, and that nothing else is using, with many threads. `last`
/// is a file directly in it, which stays until all else has gone.
pub(super) fn remove_large_tree(root: &Path, last: &Path) {
    let entries = walkdir::WalkDir::new(root).follow_root_links(false).into_iter().flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path());
    let files: Vec<PathBuf> = files.filter(|file| file != last).collect();
    // Neighbours stay together, since a directory takes one removal at a time. What is left is removed below.
    in_slices(&files, (files.len() / FILES_PER_THREAD).min(MOST_THREADS), |neighbours| {
        for file in neighbours {
            let _ = fs::remove_file(file);
        }
    });
    for entry in fs::read_dir(root).into_iter().flatten().flatten().filter(|entry| entry.path() != last) {
        remove_tree(&entry.path());
    }
    remove_tree(root);
}

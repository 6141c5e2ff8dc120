//! Removes what children leave behind.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

/// Unlinking mostly waits for the disk, so many threads help even on two cores.
const REMOVERS: usize = 32;
/// Fewer files are not worth a thread.
const FILES_FOR_A_REMOVER: usize = 500;

/// Removes a file, a link or a whole directory, as far as it can.
pub fn remove_tree(path: &Path) {
    if path.symlink_metadata().is_ok_and(|entry| entry.is_dir()) {
        let _ = unlock(path, || Ok(fs::remove_dir_all(path)?));
    } else {
        let _ = fs::remove_file(path);
    }
}

/// Runs a removal. If it fails, makes the directories writable (Go's module cache is not) and tries once more.
pub(super) fn unlock(root: &Path, remove: impl Fn() -> Result<()>) -> Result<()> {
    remove().or_else(|_| {
        let mut pending = vec![root.to_owned()];
        while let Some(directory) = pending.pop() {
            let _ = fs::set_permissions(&directory, fs::Permissions::from_mode(0o755));
            let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
            pending.extend(
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
            );
        }
        remove()
    })
}

/// As [`remove_tree`], for a directory that may hold several large checkouts, and that nothing else is using.
pub(super) fn remove_large_tree(root: &Path) {
    let entries = walkdir::WalkDir::new(root).follow_root_links(false).into_iter().flatten();
    let files: Vec<PathBuf> =
        entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path()).collect();
    // Neighbours stay together, since a directory takes one removal at a time.
    let batches = Mutex::new(files.chunks(FILES_FOR_A_REMOVER));
    let next = || batches.lock().unwrap_or_else(PoisonError::into_inner).next();
    std::thread::scope(|threads| {
        for _ in 0..(files.len() / FILES_FOR_A_REMOVER).min(REMOVERS) {
            let remove = || std::iter::from_fn(next).flatten().for_each(|file| drop(fs::remove_file(file)));
            // Whatever a thread does not get to is removed below.
            let _ = std::thread::Builder::new().spawn_scoped(threads, remove);
        }
    });
    remove_tree(root);
}

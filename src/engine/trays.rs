//! The directories behind `$PARAPH_INPUTS` and `$PARAPH_OUT`.
//!
//! They are emptied and used again, since with the same directories a child can also get the same jail.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use crate::git::{Store, remove_tree};

#[derive(Default)]
pub struct Trays(Mutex<Vec<[PathBuf; 2]>>);

pub struct Tray<'a> {
    pub inputs: PathBuf,
    pub out: PathBuf,
    stack: &'a Trays,
}

impl Trays {
    pub fn take(&self, store: &Store) -> Result<Tray<'_>> {
        let spare = self.0.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let [inputs, out] = spare.map_or_else(|| anyhow::Ok([store.new_directory()?, store.new_directory()?]), Ok)?;
        Ok(Tray { inputs, out, stack: self })
    }
}

impl Drop for Tray<'_> {
    fn drop(&mut self) {
        // One that a child has spoilt stays behind, and goes with the rest when the run ends.
        if empty(&self.inputs) && empty(&self.out) {
            let directories = [&mut self.inputs, &mut self.out].map(std::mem::take);
            self.stack.0.lock().unwrap_or_else(PoisonError::into_inner).push(directories);
        }
    }
}

/// Whether it is now an empty directory that can be used.
fn empty(directory: &Path) -> bool {
    let is_usable =
        directory.symlink_metadata().is_ok_and(|found| found.is_dir() && found.permissions().mode() & 0o700 == 0o700);
    let remove = |entry: fs::DirEntry| {
        remove_tree(&entry.path());
        entry.path().symlink_metadata().is_err()
    };
    is_usable && fs::read_dir(directory).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(remove)))
}

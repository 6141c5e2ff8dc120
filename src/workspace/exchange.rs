//! The directories through which a node gets its inputs and hands on its outputs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::base::{Lease, Pool, PoolLimits};
use crate::git::{Store, remove};

pub struct Exchange {
    /// The directory behind `$PARAPH_INPUTS`.
    pub inputs: PathBuf,
    /// The directory behind `$PARAPH_OUT`.
    pub out: PathBuf,
}

/// Lends exchanges. They are used again because a child with the same directories can also reuse a sandbox.
pub struct Exchanges<'a> {
    store: &'a Store,
    pool: Pool<Exchange>,
}

impl<'a> Exchanges<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, pool: Pool::new(PoolLimits::NONE) }
    }

    /// Lends an exchange whose directories are empty. One that a child has spoilt is left until the run ends.
    pub fn take(&self) -> Result<Lease<'static, Exchange>> {
        self.pool.take(
            |spare| make_empty(&spare.inputs) && make_empty(&spare.out),
            || Ok(Exchange { inputs: self.store.new_directory()?, out: self.store.new_directory()? }),
        )
    }
}

/// Removes what a directory holds, and tells whether it is now empty and usable.
fn make_empty(directory: &Path) -> bool {
    let Ok(found) = directory.symlink_metadata() else { return false };
    if !found.is_dir() || found.permissions().mode() & 0o700 != 0o700 {
        return false;
    }
    let is_removed = |entry: fs::DirEntry| remove(&entry.path()).is_ok();
    fs::read_dir(directory).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(is_removed)))
}

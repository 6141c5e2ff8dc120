//! Makes evidence last through a power cut.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::{cannot_write, write_under_other_name};
use crate::base::in_slices;
use crate::event::RecordError;

/// A file system serves several requests with one write to its disk, so many threads help even on two cores.
const MOST_THREADS: usize = 16;

/// Waits until these files and directories are on the disk.
pub fn sync_to_disk(paths: &[PathBuf]) -> Result<(), RecordError> {
    let sync_all =
        |paths: &[PathBuf]| paths.iter().try_for_each(|path| sync(path).map_err(|error| cannot_write(path, &error)));
    in_slices(paths, MOST_THREADS, sync_all).into_iter().collect()
}

/// Writes a file that is whole or absent even after a power cut, and is on the disk when this returns.
pub fn write_durably(path: &Path, bytes: &[u8]) -> Result<(), RecordError> {
    write_under_other_name(path, bytes, sync)?;
    path.parent().map_or(Ok(()), sync).map_err(|error| cannot_write(path, &error))
}

fn sync(path: &Path) -> io::Result<()> {
    match File::open(path)?.sync_all() {
        // Some file systems, such as the shared folders of virtual machines, cannot sync a directory.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        outcome => outcome,
    }
}

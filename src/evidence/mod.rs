//! A run's evidence on disk: its log and blobs, the key that signs it, where it is kept, and its one reader.
//!
//! The format itself, and every check of it, is in the crate `paraph-verify`.

mod blobs;
mod durable;
mod keys;
mod log;
mod open_log;
mod reader;
mod recorded;
mod runs;
pub mod unfinished_turns;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use blobs::Blobs;
pub use durable::{sync_to_disk, write_durably};
pub use keys::{KeyOrigin, Signer, own_public_key};
pub use log::{Log, is_live, parse_entries};
pub use open_log::OpenLog;
pub use paraph_verify::PublicKey;
pub use paraph_verify::layout::{ATTESTATIONS, BLOBS, CHECKPOINT, LOG, PATCH, RECEIPT};
pub use paraph_verify_cli::form::verify;
pub use paraph_verify_cli::signers::load_public_keys;
pub use reader::{Evidence, SealStatus, intact_run};
pub use recorded::Recorded;
pub use runs::{Runs, state_directory};

use crate::event::RecordError;

/// The extension of a file that is still being written.
const PARTIAL: &str = "partial";

/// Writes a file so that it appears whole or not at all, as long as the machine stays up.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<(), RecordError> {
    write_under_other_name(path, bytes, |_| Ok(()))
}

/// Writes a file, calls `finish` with the name that it has meanwhile, and then gives it its own.
fn write_under_other_name(path: &Path, bytes: &[u8], finish: fn(&Path) -> io::Result<()>) -> Result<(), RecordError> {
    let partial = path.with_added_extension(PARTIAL);
    let write = || -> io::Result<()> {
        File::create(&partial)?.write_all(bytes)?;
        finish(&partial)?;
        fs::rename(&partial, path)
    };
    write().map_err(|error| {
        let _ = fs::remove_file(&partial);
        cannot_write(path, &error)
    })
}

/// Adds a timestamp or a cosignature to sealed evidence, under its name from [`paraph_verify::layout`].
pub fn add_attestation(evidence: &Path, name: &str, bytes: &[u8]) -> Result<PathBuf, RecordError> {
    let path = evidence.join(name);
    fs::create_dir_all(evidence.join(ATTESTATIONS)).map_err(|error| cannot_write(&path, &error))?;
    write_durably(&path, bytes)?;
    Ok(path)
}

/// Removes what [`write_file`] was writing when the run was killed.
pub fn remove_partial_files(directory: &Path) {
    let Ok(entries) = fs::read_dir(directory) else { return };
    for entry in entries.flatten() {
        let path = entry.path();
        if path.extension().is_some_and(|extension| extension == PARTIAL) {
            let _ = fs::remove_file(path);
        }
    }
}

fn cannot_write(path: &Path, error: &dyn std::fmt::Display) -> RecordError {
    RecordError { path: path.display().to_string(), cause: error.to_string() }
}

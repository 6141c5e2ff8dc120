//! Writes a run's evidence: the chained log, the blobs, the seal and the signed receipt.

mod blobs;
pub mod checkpoint;
pub mod envelope;
mod keys;
mod log;
pub mod merkle;
mod open_log;
mod runs;
pub mod timestamp;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

pub use blobs::Blobs;
pub use keys::{KeyOrigin, PublicKey, Signer};
pub use log::{Log, is_live, parse_entries, read_entries};
pub use open_log::OpenLog;
pub use runs::{Runs, state_directory};

use crate::event::RecordError;
use crate::plan::Digest;

pub const LOG: &str = "audit.jsonl";
pub const CHECKPOINT: &str = "checkpoint";
pub const RECEIPT: &str = "receipt.json";
pub const PATCH: &str = "changes.patch";
pub const BLOBS: &str = "blobs";
pub const ATTESTATIONS: &str = "attestations";
const PARTIAL: &str = "partial";

/// The version of everything in an evidence directory.
pub const FORMAT: u64 = 1;

/// What others say of a run after it was signed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Attestation {
    Timestamp,
    Cosignature,
}

impl Attestation {
    /// The receipt cannot list these files, so their names carry a digest. That shows damage without any key.
    pub fn name(self, bytes: &[u8]) -> String {
        let digest = Digest::of(bytes);
        match self {
            Self::Timestamp => format!("{ATTESTATIONS}/timestamp-{digest:.16}.tsr"),
            Self::Cosignature => format!("{ATTESTATIONS}/witness-{digest:.16}.note"),
        }
    }

    pub fn attach(self, evidence: &Path, bytes: &[u8]) -> Result<PathBuf, RecordError> {
        let path = evidence.join(self.name(bytes));
        std::fs::create_dir_all(evidence.join(ATTESTATIONS)).map_err(|error| cannot_write(&path, &error))?;
        write_file(&path, bytes).map(|()| path)
    }
}

/// The file appears whole or not at all.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<(), RecordError> {
    let partial = path.with_added_extension(PARTIAL);
    let written = File::create(&partial)
        .and_then(|mut file| file.write_all(bytes))
        .and_then(|()| std::fs::rename(&partial, path));
    written.map_err(|error| {
        let _ = std::fs::remove_file(&partial);
        cannot_write(path, &error)
    })
}

/// Removes what [`write_file`] was writing when the run was killed.
pub fn remove_partial_files(directory: &Path) {
    let paths = std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    paths
        .filter(|path| path.extension().is_some_and(|ending| ending == PARTIAL))
        .for_each(|path| drop(std::fs::remove_file(path)));
}

fn cannot_write(path: &Path, error: &dyn std::fmt::Display) -> RecordError {
    RecordError { path: path.display().to_string(), cause: error.to_string() }
}

/// Hex digits from the system's source of randomness.
pub fn random_hex(bytes: usize) -> anyhow::Result<String> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).map_err(|error| anyhow::anyhow!("the system gives no random numbers: {error}"))?;
    Ok(hex::encode(random))
}

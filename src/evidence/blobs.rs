//! The blobs of a run: files that are named by their SHA-256.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::{BLOBS, remove_partial_files, write_file};
use crate::event::RecordError;
use crate::plan::Digest;

pub struct Blobs {
    directory: PathBuf,
    stored: Mutex<BTreeSet<Digest>>,
}

impl Blobs {
    pub fn create(evidence: &Path) -> Result<Self> {
        let blobs = Self::at(evidence);
        fs::create_dir_all(&blobs.directory).with_context(|| format!("cannot create {}", blobs.directory.display()))?;
        Ok(blobs)
    }

    /// Opens the blobs of some evidence for reading, and creates nothing.
    pub fn at(evidence: &Path) -> Self {
        Self { directory: evidence.join(BLOBS), stored: Mutex::default() }
    }

    /// Reopens the blobs of a run that was killed. Half-written ones are removed, and the rest must match their names.
    pub fn recover(evidence: &Path) -> Result<Self> {
        let blobs = Self::create(evidence)?;
        let mut stored = BTreeSet::new();
        remove_partial_files(&blobs.directory);
        for entry in fs::read_dir(&blobs.directory)? {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().display().to_string();
            let digest = Digest::try_from(name).ok().with_context(|| format!("{} is not a blob", path.display()))?;
            blobs.get(&digest)?;
            stored.insert(digest);
        }
        Ok(Self { stored: Mutex::new(stored), ..blobs })
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Digest, RecordError> {
        let digest = Digest::of(bytes);
        let mut stored = self.stored.lock();
        if !stored.contains(&digest) {
            write_file(&self.directory.join(digest.as_str()), bytes)?;
            stored.insert(digest.clone());
        }
        Ok(digest)
    }

    /// Reads a blob, and checks it against its digest.
    pub fn get(&self, digest: &Digest) -> Result<Vec<u8>> {
        let path = self.directory.join(digest.as_str());
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(Digest::of(&bytes) == *digest, "{} has been changed", path.display());
        Ok(bytes)
    }

    /// Lists the blobs that were put or recovered. A file that something else left in the directory is not among them.
    pub fn list(&self) -> BTreeSet<Digest> {
        self.stored.lock().clone()
    }
}

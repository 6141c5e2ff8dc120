//! A run as its evidence records it at one moment, whether it is sealed, under way or killed. Nothing here is a check.

use std::path::Path;

use anyhow::{Context, Result};

use super::{Evidence, SealStatus};
use crate::event::Entry;
use crate::plan::Digest;

pub struct Recorded {
    pub entries: Vec<Entry>,
    pub seal_status: SealStatus,
    evidence: Evidence,
}

impl Recorded {
    /// Takes an evidence directory, its zip, or `receipt.json` alone.
    pub fn open(path: &Path) -> Result<Self> {
        let evidence = Evidence::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        // The status is read first, so that the entries of a run that counts as sealed are complete.
        let seal_status = evidence.seal_status();
        Ok(Self { entries: evidence.entries()?, seal_status, evidence })
    }

    pub fn blob(&self, digest: &Digest) -> Result<Vec<u8>> {
        self.evidence.blob(digest)
    }
}

//! The folder in a repository's git directory in which a run leaves what makes the next one faster.
//!
//! No sandboxed child can reach it. Even so, a run believes only a record that was signed with its own key.

use std::fs;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::Sha256;

use super::Checkout;
use super::removal::OWNER_ALL;

/// A record starts with its signature, which is an HMAC of this many bytes.
const SIGNATURE_BYTES: usize = 32;

pub struct KeptFolder {
    pub path: PathBuf,
    key: Hmac<Sha256>,
}

impl KeptFolder {
    pub fn path_in(checkout: &Checkout) -> PathBuf {
        checkout.git_dir.join("paraph/kept")
    }

    /// Names the folder of a repository, and does not create it yet.
    pub fn of(checkout: &Checkout, key: &[u8]) -> Option<Self> {
        Some(Self { path: Self::path_in(checkout), key: Hmac::new_from_slice(key).ok()? })
    }

    /// Makes the folder, for its owner alone, if it is not there.
    pub fn create(&self) -> Result<()> {
        fs::create_dir_all(self.path.parent().unwrap_or(&self.path))?;
        Ok(fs::DirBuilder::new().recursive(true).mode(OWNER_ALL).create(&self.path)?)
    }

    /// Writes a record, so that it appears whole or not at all. `conditions` says when it holds. They are signed with
    /// it, and not stored.
    pub fn write(&self, path: &Path, conditions: &str, record: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(record)?;
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&self.path))?;
        file.write_all(&self.signature(conditions, &json).finalize().into_bytes())?;
        file.write_all(&json)?;
        file.persist(path)?;
        Ok(())
    }

    /// Reads a record, if it is as this key and this release wrote it, under the same conditions.
    pub fn read<T: DeserializeOwned>(&self, path: &Path, conditions: &str) -> Option<T> {
        let bytes = fs::read(path).ok()?;
        let (signature, json) = bytes.split_at_checked(SIGNATURE_BYTES)?;
        self.signature(conditions, json).verify_slice(signature).ok()?;
        serde_json::from_slice(json).ok()
    }

    fn signature(&self, conditions: &str, json: &[u8]) -> Hmac<Sha256> {
        let heading = format!("{} {} {conditions}", env!("CARGO_PKG_VERSION"), conditions.len());
        self.key.clone().chain_update(heading).chain_update(json)
    }
}

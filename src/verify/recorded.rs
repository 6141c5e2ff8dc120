//! Reads a run for display, whether it is sealed, under way or killed. Nothing here is a check.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use super::receipt::Receipt;
use super::{Bundle, Refusal};
use crate::base::with_hint;
use crate::event::Entry;
use crate::evidence::{self, BLOBS, Blobs, LOG, RECEIPT};
use crate::plan::Digest;

pub struct Recorded {
    pub entries: Vec<Entry>,
    pub seal_status: SealStatus,
    files: Files,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SealStatus {
    Live,
    /// It has no receipt, and nothing is writing its log.
    Killed,
    Sealed,
}

enum Files {
    /// Not a `Bundle`, whose listing would race with a live run.
    Directory(Blobs),
    Packed(Bundle),
}

impl Recorded {
    /// Takes an evidence directory, its zip, or `receipt.json` alone.
    pub fn open(path: &Path) -> Result<Self> {
        if path.is_dir() {
            ensure!(path.join(LOG).is_file(), "{} holds no run: it has no {LOG}", path.display());
            // In this order, a run that ends meanwhile is never taken for a killed one.
            let unsealed = if evidence::is_live(path) { SealStatus::Live } else { SealStatus::Killed };
            let seal_status = if path.join(RECEIPT).exists() { SealStatus::Sealed } else { unsealed };
            return Ok(Self {
                entries: evidence::read_entries(path)?,
                seal_status,
                files: Files::Directory(Blobs::at(path)),
            });
        }
        let read = || {
            let mut bundle = Bundle::open(path)?;
            let seal_status =
                if bundle.names().any(|name| name == RECEIPT) { SealStatus::Sealed } else { SealStatus::Killed };
            let lines = if bundle.has_files() {
                let log = String::from_utf8_lossy(&bundle.read(LOG)?).into_owned();
                log.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(str::to_owned).collect()
            } else {
                Receipt::open(&bundle.receipt()?, &[])?.log
            };
            Ok((lines, seal_status, bundle))
        };
        let context = || format!("cannot read {}", path.display());
        let (lines, seal_status, bundle) = read()
            .map_err(|(Refusal::Rejected(why) | Refusal::Unsupported(why))| anyhow!(why))
            .with_context(context)?;
        Ok(Self {
            entries: evidence::parse_entries(&lines).with_context(context)?,
            seal_status,
            files: Files::Packed(bundle),
        })
    }

    pub fn blob(&mut self, digest: &Digest) -> Result<Vec<u8>> {
        match &mut self.files {
            Files::Directory(blobs) => blobs.get(digest),
            Files::Packed(bundle) => {
                ensure!(
                    bundle.has_files(),
                    with_hint("a receipt alone has no logs or patches", "give its directory or zip")
                );
                let bytes = bundle.read(&format!("{BLOBS}/{digest}")).map_err(|why| anyhow!(why))?;
                ensure!(Digest::of(&bytes) == *digest, "{BLOBS}/{digest} has been changed");
                Ok(bytes)
            }
        }
    }
}

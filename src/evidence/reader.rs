//! The one reader of evidence, for verifying, showing, replaying, resuming and publishing a run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use paraph_verify::layout::{self, MAX_RECEIPT_BYTES};
use paraph_verify::{Demands, Verification, VerifiedRun, read_file};
use paraph_verify_cli::form::EvidenceForm;
use parking_lot::Mutex;

use super::log::{read_entries, whole_lines};
use super::{Blobs, LOG, RECEIPT, is_live, parse_entries};
use crate::base::with_hint;
use crate::event::Entry;
use crate::plan::Digest;

/// The size of the largest log or blob that is read from listed files.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// An evidence directory, its zip, or `receipt.json` alone.
pub struct Evidence {
    path: PathBuf,
    form: Mutex<EvidenceForm>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SealStatus {
    /// A running paraph is still writing the log.
    Live,
    /// The run has no receipt, and nothing is writing its log.
    Killed,
    Sealed,
}

/// Takes the run out of a verification in which every check held, whoever signed it. Otherwise it says what failed.
pub fn intact_run(verification: Verification) -> Result<VerifiedRun> {
    match verification.run {
        Some(run) => Ok(run),
        None => bail!("{}", verification.checks.last().map_or("", |check| &check.detail)),
    }
}

impl Evidence {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { path: path.to_owned(), form: Mutex::new(EvidenceForm::open(path)?) })
    }

    pub fn is_receipt_alone(&self) -> bool {
        matches!(*self.form.lock(), EvidenceForm::ReceiptAlone(_))
    }

    /// Hands the evidence to the verifier. A directory is listed for that, and later reads are held to the listing.
    pub fn verify(&mut self, demands: &Demands) -> Verification {
        self.form.get_mut().verify(demands)
    }

    pub fn seal_status(&self) -> SealStatus {
        match &*self.form.lock() {
            EvidenceForm::Directory(_) => {
                // The lock is tested before the receipt, so a run that ends meanwhile is never taken for a killed one.
                let unsealed = if is_live(&self.path) { SealStatus::Live } else { SealStatus::Killed };
                if self.path.join(RECEIPT).exists() { SealStatus::Sealed } else { unsealed }
            }
            EvidenceForm::Listed(files) if files.size(RECEIPT).is_none() => SealStatus::Killed,
            EvidenceForm::Listed(_) | EvidenceForm::ReceiptAlone(_) => SealStatus::Sealed,
        }
    }

    /// Reads the log as it stands, for display. Nothing is verified.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let lines = match &mut *self.form.lock() {
            EvidenceForm::Directory(_) => {
                ensure!(self.path.join(LOG).is_file(), "{} holds no run: it has no {LOG}", self.path.display());
                return read_entries(&self.path);
            }
            EvidenceForm::Listed(files) => read_file(files.as_mut(), LOG, MAX_FILE_BYTES).map(|log| whole_lines(&log)),
            EvidenceForm::ReceiptAlone(file) => {
                read_file(file, RECEIPT, MAX_RECEIPT_BYTES).and_then(|receipt| paraph_verify::unverified_log(&receipt))
            }
        };
        let unreadable = || format!("cannot read {}", self.path.display());
        parse_entries(&lines.with_context(unreadable)?).with_context(unreadable)
    }

    /// Reads the name and content of each timestamp and cosignature of evidence that has been verified.
    pub fn attestations(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let EvidenceForm::Listed(files) = &mut *self.form.lock() else { return Ok(Vec::new()) };
        let names = files.names().into_iter().filter(|name| name.starts_with(&format!("{}/", layout::ATTESTATIONS)));
        names.map(|name| Ok((name.clone(), read_file(files.as_mut(), &name, layout::MAX_ATTESTATION_BYTES)?))).collect()
    }

    /// Reads the bytes of the receipt.
    pub fn receipt(&self) -> Result<Vec<u8>> {
        Ok(match &mut *self.form.lock() {
            EvidenceForm::Directory(_) => std::fs::read(self.path.join(RECEIPT))?,
            EvidenceForm::Listed(files) => read_file(files.as_mut(), RECEIPT, MAX_RECEIPT_BYTES)?,
            EvidenceForm::ReceiptAlone(file) => read_file(file, RECEIPT, MAX_RECEIPT_BYTES)?,
        })
    }

    /// Reads a blob, and checks it against its digest.
    pub fn blob(&self, digest: &Digest) -> Result<Vec<u8>> {
        match &mut *self.form.lock() {
            EvidenceForm::Directory(_) => Blobs::at(&self.path).get(digest),
            EvidenceForm::Listed(files) => {
                let name = layout::blob(digest);
                let bytes = read_file(files.as_mut(), &name, MAX_FILE_BYTES)?;
                ensure!(Digest::of(&bytes) == *digest, "{name} has been changed");
                Ok(bytes)
            }
            EvidenceForm::ReceiptAlone(_) => {
                bail!(with_hint("a receipt alone has no logs or patches", "give its directory or zip"))
            }
        }
    }
}

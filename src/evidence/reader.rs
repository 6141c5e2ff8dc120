//! The one reader of evidence, for verifying, showing, replaying, resuming and publishing a run.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use paraph_verify::layout::{self, MAX_RECEIPT_BYTES, ZIP_MAGIC};
use paraph_verify::{Demands, Files, Verification, VerifiedRun, ZipFiles, read_file};
use parking_lot::Mutex;

use super::files::{DirectoryFiles, ReceiptFile};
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
    form: EvidenceForm,
}

enum EvidenceForm {
    /// A directory that is read as it stands, since a listing would race with a run that is still writing it.
    Directory,
    /// A zip, or a directory that has been verified. Each read is held to the listed size.
    Listed(Mutex<Box<dyn Files + Send>>),
    ReceiptAlone(Mutex<ReceiptFile>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SealStatus {
    /// A running paraph is still writing the log.
    Live,
    /// The run has no receipt, and nothing is writing its log.
    Killed,
    Sealed,
}

/// Verifies the evidence at a path. Evidence that cannot be opened is rejected.
pub fn verify(path: &Path, demands: &Demands) -> Verification {
    match Evidence::open(path) {
        Ok(mut evidence) => evidence.verify(demands),
        Err(error) => Verification::unreadable(error.to_string()),
    }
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
        let unreadable = |error: io::Error| anyhow!("cannot read {}: {error}", path.display());
        let metadata = path.metadata().map_err(unreadable)?;
        if metadata.is_dir() {
            return Ok(Self { path: path.to_owned(), form: EvidenceForm::Directory });
        }
        ensure!(metadata.is_file(), "{} is neither a file nor a directory", path.display());
        let mut file = File::open(path).map_err(unreadable)?;
        let mut magic = [0; ZIP_MAGIC.len()];
        let form = if file.read_exact(&mut magic).is_ok() && magic == ZIP_MAGIC {
            EvidenceForm::Listed(Mutex::new(Box::new(ZipFiles::list(BufReader::new(file))?)))
        } else {
            EvidenceForm::ReceiptAlone(Mutex::new(ReceiptFile { path: path.to_owned(), size: metadata.len() }))
        };
        Ok(Self { path: path.to_owned(), form })
    }

    pub fn is_receipt_alone(&self) -> bool {
        matches!(self.form, EvidenceForm::ReceiptAlone(_))
    }

    /// Hands the evidence to the verifier. A directory is listed for that, and later reads are held to the listing.
    pub fn verify(&mut self, demands: &Demands) -> Verification {
        match &mut self.form {
            EvidenceForm::Directory => match DirectoryFiles::list(&self.path) {
                Ok(mut files) => {
                    let verification = paraph_verify::verify(&mut files, demands);
                    self.form = EvidenceForm::Listed(Mutex::new(Box::new(files)));
                    verification
                }
                Err(error) => Verification::unreadable(error.to_string()),
            },
            EvidenceForm::Listed(files) => paraph_verify::verify(files.get_mut().as_mut(), demands),
            EvidenceForm::ReceiptAlone(file) => match read_file(file.get_mut(), RECEIPT, MAX_RECEIPT_BYTES) {
                Ok(receipt) => paraph_verify::verify_receipt(&receipt, demands),
                Err(refusal) => Verification::unreadable(refusal.to_string()),
            },
        }
    }

    pub fn seal_status(&self) -> SealStatus {
        match &self.form {
            EvidenceForm::Directory => {
                // The lock is tested before the receipt, so a run that ends meanwhile is never taken for a killed one.
                let unsealed = if is_live(&self.path) { SealStatus::Live } else { SealStatus::Killed };
                if self.path.join(RECEIPT).exists() { SealStatus::Sealed } else { unsealed }
            }
            EvidenceForm::Listed(files) if files.lock().size(RECEIPT).is_none() => SealStatus::Killed,
            EvidenceForm::Listed(_) | EvidenceForm::ReceiptAlone(_) => SealStatus::Sealed,
        }
    }

    /// Reads the log as it stands, for display. Nothing is verified.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let lines = match &self.form {
            EvidenceForm::Directory => {
                ensure!(self.path.join(LOG).is_file(), "{} holds no run: it has no {LOG}", self.path.display());
                return read_entries(&self.path);
            }
            EvidenceForm::Listed(files) => {
                read_file(files.lock().as_mut(), LOG, MAX_FILE_BYTES).map(|log| whole_lines(&log))
            }
            EvidenceForm::ReceiptAlone(file) => read_file(&mut *file.lock(), RECEIPT, MAX_RECEIPT_BYTES)
                .and_then(|receipt| paraph_verify::unverified_log(&receipt)),
        };
        let unreadable = || format!("cannot read {}", self.path.display());
        parse_entries(&lines.with_context(unreadable)?).with_context(unreadable)
    }

    /// Reads the name and content of each timestamp and cosignature of evidence that has been verified.
    pub fn attestations(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let EvidenceForm::Listed(files) = &self.form else { return Ok(Vec::new()) };
        let mut files = files.lock();
        let names = files.names().into_iter().filter(|name| name.starts_with(&format!("{}/", layout::ATTESTATIONS)));
        names.map(|name| Ok((name.clone(), read_file(files.as_mut(), &name, layout::MAX_ATTESTATION_BYTES)?))).collect()
    }

    /// Reads the bytes of the receipt.
    pub fn receipt(&self) -> Result<Vec<u8>> {
        Ok(match &self.form {
            EvidenceForm::Directory => std::fs::read(self.path.join(RECEIPT))?,
            EvidenceForm::Listed(files) => read_file(files.lock().as_mut(), RECEIPT, MAX_RECEIPT_BYTES)?,
            EvidenceForm::ReceiptAlone(file) => read_file(&mut *file.lock(), RECEIPT, MAX_RECEIPT_BYTES)?,
        })
    }

    /// Reads a blob, and checks it against its digest.
    pub fn blob(&self, digest: &Digest) -> Result<Vec<u8>> {
        match &self.form {
            EvidenceForm::Directory => Blobs::at(&self.path).get(digest),
            EvidenceForm::Listed(files) => {
                let name = layout::blob(digest);
                let bytes = read_file(files.lock().as_mut(), &name, MAX_FILE_BYTES)?;
                ensure!(Digest::of(&bytes) == *digest, "{name} has been changed");
                Ok(bytes)
            }
            EvidenceForm::ReceiptAlone(_) => {
                bail!(with_hint("a receipt alone has no logs or patches", "give its directory or zip"))
            }
        }
    }
}

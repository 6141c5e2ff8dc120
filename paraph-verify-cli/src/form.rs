//! Tells an evidence directory from its zip and from a receipt alone, and hands each to the verifier.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use paraph_verify::layout::{MAX_RECEIPT_BYTES, RECEIPT, ZIP_MAGIC};
use paraph_verify::{Demands, Files, Verification, ZipFiles, read_file};

use crate::files::{DirectoryFiles, ReceiptFile};

pub enum EvidenceForm {
    /// A directory that is read as it stands, since a listing would race with a run that is still writing it.
    Directory(PathBuf),
    /// A zip, or a directory that has been verified. Each read is held to the listed size.
    Listed(Box<dyn Files + Send>),
    ReceiptAlone(ReceiptFile),
}

/// Verifies the evidence at a path. Evidence that cannot be opened is rejected.
pub fn verify(path: &Path, demands: &Demands) -> Verification {
    match EvidenceForm::open(path) {
        Ok(mut evidence) => evidence.verify(demands),
        Err(error) => Verification::unreadable(error.to_string()),
    }
}

impl EvidenceForm {
    pub fn open(path: &Path) -> Result<Self> {
        let unreadable = |error: io::Error| anyhow!("cannot read {}: {error}", path.display());
        let metadata = path.metadata().map_err(unreadable)?;
        if metadata.is_dir() {
            return Ok(Self::Directory(path.to_owned()));
        }
        ensure!(metadata.is_file(), "{} is neither a file nor a directory", path.display());
        let mut file = File::open(path).map_err(unreadable)?;
        let mut magic = [0; ZIP_MAGIC.len()];
        if file.read_exact(&mut magic).is_ok() && magic == ZIP_MAGIC {
            Ok(Self::Listed(Box::new(ZipFiles::list(BufReader::new(file))?)))
        } else {
            Ok(Self::ReceiptAlone(ReceiptFile { path: path.to_owned(), size: metadata.len() }))
        }
    }

    /// Hands the evidence to the verifier. A directory is listed for that, and later reads are held to the listing.
    pub fn verify(&mut self, demands: &Demands) -> Verification {
        match self {
            Self::Directory(path) => match DirectoryFiles::list(path) {
                Ok(mut files) => {
                    let verification = paraph_verify::verify(&mut files, demands);
                    *self = Self::Listed(Box::new(files));
                    verification
                }
                Err(error) => Verification::unreadable(error.to_string()),
            },
            Self::Listed(files) => paraph_verify::verify(files.as_mut(), demands),
            Self::ReceiptAlone(file) => match read_file(file, RECEIPT, MAX_RECEIPT_BYTES) {
                Ok(receipt) => paraph_verify::verify_receipt(&receipt, demands),
                Err(refusal) => Verification::unreadable(refusal.to_string()),
            },
        }
    }
}

//! Step 4: holds the files of some evidence to the digests that its receipt lists.

use std::collections::BTreeMap;
use std::io::{self, Read};

use sha2::{Digest as _, Sha256};

use crate::layout::{LOG, MAX_RECEIPT_BYTES, RECEIPT, is_attestation};
use crate::receipt::Receipt;
use crate::{Digest, Refusal};

const BUFFER_BYTES: usize = 32 << 10;

/// The files of some evidence, such as a directory or a zip. A map from names to contents is one too.
///
/// A name is relative to the top of the evidence, with `/` between its parts. An implementation must list every file,
/// so that an added one is noticed, and must refuse links before it gets here.
pub trait Files {
    /// Lists the name of every file, in ascending order.
    fn names(&self) -> Vec<String>;

    /// Gives the size that a file is declared to have, or `None` if [`names`](Self::names) does not list it.
    fn size(&self, name: &str) -> Option<u64>;

    /// Opens a file that has a size. The verifier refuses content of any other length, and stops reading it early.
    fn open(&mut self, name: &str) -> io::Result<Box<dyn Read + '_>>;
}

impl Files for BTreeMap<String, Vec<u8>> {
    fn names(&self) -> Vec<String> {
        self.keys().cloned().collect()
    }

    fn size(&self, name: &str) -> Option<u64> {
        self.get(name).map(|content| content.len() as u64)
    }

    fn open(&mut self, name: &str) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.get(name).ok_or(io::ErrorKind::NotFound)?.as_slice()))
    }
}

/// Reads a whole file, unless it is missing, is larger than `max_bytes`, or is not of its declared size.
pub fn read_file(files: &mut dyn Files, name: &str, max_bytes: u64) -> Result<Vec<u8>, Refusal> {
    check_size(name, declared_size(files, name)?, max_bytes)?;
    let mut content = Vec::new();
    stream(files, name, |part| content.extend_from_slice(part))?;
    Ok(content)
}

pub(crate) fn check_size(name: &str, size: u64, max_bytes: u64) -> Result<(), Refusal> {
    require!(size <= max_bytes, "{name} is larger than {} MiB", max_bytes >> 20);
    Ok(())
}

pub(crate) fn read_receipt(files: &mut dyn Files) -> Result<Vec<u8>, Refusal> {
    if files.size(RECEIPT).is_some() {
        return read_file(files, RECEIPT, MAX_RECEIPT_BYTES);
    }
    let advice = if files.size(LOG).is_some() {
        "; if the run was killed, `paraph seal` closes it"
    } else if files.size("run-receipt.json").is_some() {
        "; for Bernstein's run-receipt.json, name that file"
    } else {
        ""
    };
    Err(rejection!("there is no {RECEIPT}{advice}"))
}

pub(crate) fn check(files: &mut dyn Files, receipt: &Receipt) -> Result<String, Refusal> {
    for name in files.names() {
        let is_expected = name == RECEIPT || receipt.files.contains_key(&name) || is_attestation(&name);
        require!(is_expected, "{name} was added: the receipt does not list it");
    }
    // No more is ever read than was signed, so a file that has grown is refused at once.
    let mut bytes_left = receipt.bytes;
    for (name, signed_digest) in &receipt.files {
        let size = declared_size(files, name)?;
        if size > bytes_left || digest_of(files, name)? != *signed_digest {
            return Err(match name.as_str() {
                LOG => describe_changed_log(files, receipt),
                _ => rejection!("{name} has been changed"),
            });
        }
        bytes_left -= size;
    }
    Ok(format!("all {} match their signed digests, and there are no others", receipt.files.len()))
}

fn declared_size(files: &dyn Files, name: &str) -> Result<u64, Refusal> {
    files.size(name).ok_or_else(|| rejection!("{name} is missing"))
}

fn digest_of(files: &mut dyn Files, name: &str) -> Result<Digest, Refusal> {
    let mut hash = Sha256::new();
    stream(files, name, |part| hash.update(part))?;
    Ok(Digest::from(<[u8; 32]>::from(hash.finalize())))
}

/// Hands over a file part by part. It reads at most one byte past the declared size, whatever a zip really holds.
fn stream(files: &mut dyn Files, name: &str, mut consume: impl FnMut(&[u8])) -> Result<(), Refusal> {
    let size = declared_size(files, name)?;
    let unreadable = |error: io::Error| rejection!("cannot read {name}: {error}");
    let mut reader = files.open(name).map_err(unreadable)?.take(size.saturating_add(1));
    let mut buffer = [0; BUFFER_BYTES];
    let mut length = 0;
    while let count @ 1.. = reader.read(&mut buffer).map_err(unreadable)? {
        consume(&buffer[..count]);
        length += count as u64;
    }
    require!(length == size, "cannot read {name}: it is not of its declared size");
    Ok(())
}

/// Names the first line at which the log's file differs from the log in the receipt.
fn describe_changed_log(files: &mut dyn Files, receipt: &Receipt) -> Refusal {
    let signed = receipt.log_text().into_bytes();
    let max_bytes = files.size(LOG).unwrap_or(0).min(signed.len() as u64).saturating_add(1);
    let mut found = Vec::new();
    // The log is refused in any case, so an error here only makes the message less exact.
    if let Ok(reader) = files.open(LOG) {
        let _ = reader.take(max_bytes).read_to_end(&mut found);
    }
    let same_bytes = found.iter().zip(&signed).take_while(|(found, signed)| found == signed).count();
    let line = 1 + signed[..same_bytes].iter().filter(|byte| **byte == b'\n').count();
    let fault = if same_bytes < found.len() { "differs from the signed log at" } else { "has been cut short at" };
    let cause = if found[same_bytes..].starts_with(b"\r\n") { ": its line ends were turned into CRLF" } else { "" };
    rejection!("{LOG} {fault} line {line} of {}{cause}", receipt.log.len())
}

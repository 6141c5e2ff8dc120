//! The names of the files in a run's evidence, and how large they may be.

use crate::Digest;

/// The signed statement, which embeds the log and the seal.
pub const RECEIPT: &str = "receipt.json";
/// The log, with one event on each line.
pub const LOG: &str = "audit.jsonl";
/// The seal over the log.
pub const CHECKPOINT: &str = "checkpoint";
/// The patch from the start to the result.
pub const PATCH: &str = "changes.patch";
/// The directory of files that are named by their digests.
pub const BLOBS: &str = "blobs";
/// The directory of timestamps and cosignatures, which are added after signing.
pub const ATTESTATIONS: &str = "attestations";

/// The size of the largest receipt that is read.
pub const MAX_RECEIPT_BYTES: u64 = 256 << 20;
/// The size of the largest timestamp or cosignature that is read.
pub const MAX_ATTESTATION_BYTES: u64 = 1 << 20;
/// The most files that a directory or a zip may hold.
pub const MAX_FILES: usize = 500_000;
/// The bytes with which a zip begins, and a receipt never does.
pub const ZIP_MAGIC: [u8; 2] = *b"PK";

/// Names the file of a blob.
pub fn blob(digest: &Digest) -> String {
    format!("{BLOBS}/{digest}")
}

/// Names the file of a timestamp. The receipt cannot list it, so the name carries a digest, which shows damage.
pub fn timestamp(content: &[u8]) -> String {
    format!("{ATTESTATIONS}/timestamp-{:.16}.tsr", Digest::of(content))
}

/// Names the file of a cosignature, which carries a digest as that of a [`timestamp`] does.
pub fn cosignature(content: &[u8]) -> String {
    format!("{ATTESTATIONS}/witness-{:.16}.note", Digest::of(content))
}

/// Tells whether a file lies directly in the attestations' directory, however a zip spells its name.
pub(crate) fn is_attestation(name: &str) -> bool {
    let Some((directory, rest)) = name.split_once('/') else { return false };
    directory == ATTESTATIONS && rest.split('/').filter(|part| !matches!(*part, "" | ".")).count() == 1
}

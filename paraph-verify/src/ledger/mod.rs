//! Ledger format 1: a list of entries that only grows, under one signed checkpoint. These rules are frozen.
//!
//! A ledger is a set of named files, which paraph keeps on a git branch. [`LedgerHead`] adds an entry, and reads only
//! the last one to do so. [`CheckedLedger`] checks them all.

mod checked;
mod entry;
mod head;
mod subtrees;
#[cfg(test)]
mod tests;

pub use checked::CheckedLedger;
pub use entry::{EntryContent, LedgerEntry};
pub use head::{LedgerCheckpoint, LedgerHead};

use crate::{Digest, PublicKey};

/// The directory that holds a directory for each entry.
pub const ENTRIES: &str = "entries";
/// The file, in an entry's directory, that holds the entry itself.
pub const ENTRY: &str = "entry.json";
/// The file, in an entry's directory, that holds a Sigstore bundle over its receipt.
pub const BUNDLE: &str = "sigstore.json";

/// Names the directory of an entry. Each level has at most 100 names, so that an addition rewrites little.
pub fn entry_directory(number: u64) -> String {
    let pair = |unit: u64| number / unit % 100;
    format!("{ENTRIES}/{:02}/{:02}/{:02}/{:02}", number / 1_000_000, pair(10_000), pair(100), pair(1))
}

/// Names the file that holds the last checkpoint that a witness has cosigned.
pub fn witness_file(witness: &PublicKey) -> String {
    format!("witnesses/{:.16}.note", Digest::of(witness.fingerprint().as_bytes()))
}

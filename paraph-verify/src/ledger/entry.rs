//! One entry of a ledger. The bytes of its file are a leaf of the ledger's Merkle tree.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Digest, PublicKey, Refusal};

pub(super) const FORMAT: u64 = 1;

/// One entry of a ledger.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LedgerEntry {
    pub(super) format: u64,
    /// The name of the ledger, which is also the first line of its checkpoints.
    pub ledger: String,
    /// The entry's position, from 0.
    pub number: u64,
    /// When it was added, by the recorder's clock. No check rests on this.
    pub time: jiff::Timestamp,
    /// What it adds to the ledger.
    pub content: EntryContent,
    /// The public key, in PEM, that signed the checkpoint with which the entry was added.
    pub(super) recorder: String,
    /// The checkpoint that the ledger had before. The first entry has none.
    pub previous: Option<String>,
    /// The right edge of the Merkle tree over the entries before.
    pub(super) subtrees: Vec<Digest>,
}

/// What an entry adds to a ledger.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct EntryContent {
    /// The name and digest of each other file in the entry's directory. An entry for a run has `receipt.json`.
    pub files: BTreeMap<String, Digest>,
    /// The fingerprint of a key that counts for no later entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retires: Option<String>,
    /// What agents were charged in the runs that were first recorded on this entry's day in UTC, up to this one.
    pub spent_today_usd: f64,
}

/// The one member that every format has.
#[derive(Deserialize)]
struct StatedFormat {
    format: u64,
}

impl LedgerEntry {
    /// Reads the content of `entry.json`. That checks nothing but its form.
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        let entry = serde_json::from_slice::<Self>(bytes);
        let stated = || serde_json::from_slice::<StatedFormat>(bytes).map_or(FORMAT, |stated| stated.format);
        match entry.as_ref().map_or_else(|_| stated(), |entry| entry.format) {
            FORMAT => entry.map_err(|error| rejection!("it is malformed: {error}")),
            format => Err(Refusal::unsupported(format!("it has format {format}; read it with a newer paraph"))),
        }
    }

    /// Reads the key that the entry names as its recorder's. Only a checked ledger shows that this is true.
    pub fn recorder_key(&self) -> Result<PublicKey, Refusal> {
        let key = PublicKey::parse(&self.recorder).ok().and_then(|mut keys| keys.pop());
        key.ok_or_else(|| rejection!("entry {} names no key as its recorder's", self.number))
    }
}

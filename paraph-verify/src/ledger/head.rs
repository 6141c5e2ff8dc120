//! The end of a ledger: its checkpoint and its last entry.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::entry::FORMAT;
use super::subtrees::Subtrees;
use super::{EntryContent, LedgerEntry};
use crate::checkpoint::{is_signed_note, sign_note};
use crate::merkle::leaf_hash;
use crate::{PublicKey, Refusal, Sign};

/// What a checkpoint says of a ledger.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LedgerCheckpoint {
    /// The name of the ledger.
    pub ledger: String,
    /// The number of its entries, which is at least 1.
    pub size: u64,
    pub(super) root: [u8; 32],
}

impl LedgerCheckpoint {
    /// Reads the first three lines of a checkpoint, as a person may have saved them. No signature is checked.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
        let mut read = || {
            let ledger = lines.next()?.to_owned();
            let size = lines.next()?.parse().ok().filter(|size| *size > 0)?;
            Some(Self { ledger, size, root: STANDARD.decode(lines.next()?).ok()?.try_into().ok()? })
        };
        read().ok_or_else(|| rejection!("the checkpoint does not start with a name, a size and a root"))
    }

    pub(super) fn of(ledger: &str, subtrees: &Subtrees) -> Self {
        Self { ledger: ledger.to_owned(), size: subtrees.size(), root: subtrees.root().unwrap_or_default() }
    }

    /// Tells whether a note is exactly this checkpoint, signed by this key.
    pub(super) fn is_signed_in(&self, note: &str, key: &PublicKey) -> bool {
        is_signed_note(note, &self.ledger, &self.body(), key)
    }

    fn body(&self) -> String {
        format!("{}\n{}\n{}\n", self.ledger, self.size, STANDARD.encode(self.root))
    }
}

/// The last entry of a ledger, with a checkpoint that its recorder has signed over it and all before it.
#[derive(Debug, Clone)]
pub struct LedgerHead {
    /// The last entry.
    pub entry: LedgerEntry,
    /// The content of its `entry.json`.
    pub entry_bytes: Vec<u8>,
    /// The content of the file `checkpoint`.
    pub checkpoint: String,
    /// The key that signed the checkpoint. Nothing here says that it is one to trust.
    pub recorder: PublicKey,
    pub(super) subtrees: Subtrees,
}

impl LedgerHead {
    /// Checks that a checkpoint ends with this entry, and is signed by the key that the entry names.
    pub fn open(checkpoint: &str, entry_bytes: &[u8]) -> Result<Self, Refusal> {
        let stated = LedgerCheckpoint::parse(checkpoint)?;
        let last = stated.size - 1;
        let entry = LedgerEntry::parse(entry_bytes).map_err(|refusal| refusal.at(format!("entry {last}")))?;
        require!(entry.ledger == stated.ledger, "the checkpoint is of another ledger, {}", stated.ledger);
        let mut subtrees = Subtrees::read(entry.number, &entry.subtrees).unwrap_or_default();
        subtrees.push(leaf_hash(entry_bytes));
        require!(
            entry.number == last && LedgerCheckpoint::of(&entry.ledger, &subtrees) == stated,
            "entry {last} has been changed, or the checkpoint is not this ledger's"
        );
        let recorder = entry.recorder_key()?;
        require!(
            stated.is_signed_in(checkpoint, &recorder),
            "the checkpoint is not signed by the key that recorded entry {last}"
        );
        Ok(Self { entry, entry_bytes: entry_bytes.to_vec(), checkpoint: checkpoint.to_owned(), recorder, subtrees })
    }

    /// Starts a ledger. `id` is random, and tells it from the signer's other ledgers.
    pub fn first(id: [u8; 8], content: EntryContent, time: jiff::Timestamp, signer: &impl Sign) -> Self {
        Self::sign(format!("paraph-ledger/{}", hex::encode(id)), None, content, time, signer)
    }

    /// Adds an entry, and signs a checkpoint over it.
    pub fn next(&self, content: EntryContent, time: jiff::Timestamp, signer: &impl Sign) -> Self {
        Self::sign(self.entry.ledger.clone(), Some(self), content, time, signer)
    }

    fn sign(
        ledger: String,
        before: Option<&Self>,
        content: EntryContent,
        time: jiff::Timestamp,
        signer: &impl Sign,
    ) -> Self {
        let recorder = signer.public_key();
        let mut subtrees = before.map(|head| head.subtrees.clone()).unwrap_or_default();
        let entry = LedgerEntry {
            format: FORMAT,
            ledger,
            number: subtrees.size(),
            time,
            content,
            recorder: recorder.to_pem(),
            previous: before.map(|head| head.checkpoint.clone()),
            subtrees: subtrees.digests(),
        };
        // Every key of an entry is a string, so writing it cannot fail.
        let entry_bytes = (serde_json::to_string_pretty(&entry).unwrap_or_default() + "\n").into_bytes();
        subtrees.push(leaf_hash(&entry_bytes));
        let checkpoint = sign_note(&entry.ledger, &LedgerCheckpoint::of(&entry.ledger, &subtrees).body(), signer);
        Self { entry, entry_bytes, checkpoint, recorder, subtrees }
    }
}

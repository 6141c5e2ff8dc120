//! Checks a whole ledger, and says which of its entries a reader's keys and witnesses stand behind.

use std::collections::BTreeMap;

use super::subtrees::Subtrees;
use super::{EntryContent, LedgerCheckpoint, LedgerEntry, LedgerHead};
use crate::checkpoint::Cosignature;
use crate::merkle::leaf_hash;
use crate::{PublicKey, Refusal};

/// A ledger whose entries are those that its checkpoint covers, each added by the key that it names.
///
/// Anyone can make such a ledger. Only a key that the reader got elsewhere shows who did.
#[derive(Debug)]
pub struct CheckedLedger {
    /// The checkpoint and the last entry.
    pub head: LedgerHead,
    /// What each entry adds, and the key that recorded it, in order.
    pub entries: Vec<(EntryContent, PublicKey)>,
    leaves: Vec<[u8; 32]>,
}

impl CheckedLedger {
    /// Checks the content of `checkpoint` and of each `entry.json`. The files that entries list are left to the caller.
    pub fn check(checkpoint: &str, entry_files: &[impl AsRef<[u8]>]) -> Result<Self, Refusal> {
        let size = LedgerCheckpoint::parse(checkpoint)?.size;
        let (mut entries, mut leaves) = (Vec::new(), Vec::new());
        let mut subtrees = Subtrees::default();
        let mut before: Option<(LedgerEntry, PublicKey)> = None;
        for (number, bytes) in (0..).zip(entry_files) {
            let entry = LedgerEntry::parse(bytes.as_ref()).map_err(|refusal| refusal.at(format!("entry {number}")))?;
            require!(
                entry.number == number,
                "entry {} is in the place of entry {number}, so entries were removed or reordered",
                entry.number
            );
            require!(
                Subtrees::read(number, &entry.subtrees).as_ref() == Some(&subtrees),
                "entry {} has been changed, or entry {number} does not follow it",
                number.saturating_sub(1)
            );
            let recorder = recorder_of(&entry, before.as_ref(), &subtrees)?;
            let leaf = leaf_hash(bytes.as_ref());
            subtrees.push(leaf);
            leaves.push(leaf);
            entries.push((entry.content.clone(), recorder));
            before = Some((entry, recorder));
        }
        let found = subtrees.size();
        require!(found <= size, "entry {size} was added: the checkpoint does not cover it");
        let Some(last) = entry_files.last().filter(|_| found == size) else {
            return Err(rejection!("entry {found} has been removed: the checkpoint covers it"));
        };
        Ok(Self { head: LedgerHead::open(checkpoint, last.as_ref())?, entries, leaves })
    }

    /// Gives the fingerprint of each key that one of `keys` has retired, and the number of the entry that did so.
    ///
    /// A key counts up to that entry. Once it is retired, it cannot retire another.
    pub fn retirements(&self, keys: &[PublicKey]) -> BTreeMap<String, u64> {
        let mut retired = BTreeMap::new();
        for (number, (content, recorder)) in (0..).zip(&self.entries) {
            if let Some(key) = &content.retires
                && keys.contains(recorder)
                && !retired.contains_key(&recorder.fingerprint())
            {
                retired.entry(key.clone()).or_insert(number);
            }
        }
        retired
    }

    /// Checks that the ledger starts with the entries that an earlier checkpoint covered.
    pub fn check_extends(&self, earlier: &LedgerCheckpoint) -> Result<(), Refusal> {
        let (name, size) = (&self.head.entry.ledger, self.leaves.len() as u64);
        require!(*name == earlier.ledger, "the ledger is {name}, not {}, so it was replaced", earlier.ledger);
        require!(size >= earlier.size, "the ledger was rolled back from {} entries to {size}", earlier.size);
        let mut subtrees = Subtrees::default();
        for (_, leaf) in (0..earlier.size).zip(&self.leaves) {
            subtrees.push(*leaf);
        }
        require!(subtrees.root() == Some(earlier.root), "the ledger was rewritten before entry {}", earlier.size);
        Ok(())
    }

    /// Checks a checkpoint that a witness has cosigned, and gives the number of entries that the witness saw.
    pub fn check_cosigned(&self, cosigned: &[u8], witness: &PublicKey) -> Result<u64, Refusal> {
        let text = String::from_utf8_lossy(cosigned);
        let note = text.rfind("\n— ").map_or("", |last_line| &text[..=last_line]);
        require!(
            Cosignature::read(cosigned, note).is_some_and(|cosignature| cosignature.is_by_any(&[*witness])),
            "the cosignature is not by {}",
            witness.fingerprint()
        );
        // A witness signs a note only up to its first blank line, so nothing after that may be read.
        let seen = LedgerCheckpoint::parse(note.split("\n\n").next().unwrap_or_default())?;
        self.check_extends(&seen)?;
        Ok(seen.size)
    }
}

/// Reads the key that recorded an entry. Where that is a new one, the key before must have signed all entries before.
///
/// A recorder checks the checkpoint that it extends. So of several entries in a row by one key, the last speaks for all.
fn recorder_of(
    entry: &LedgerEntry,
    before: Option<&(LedgerEntry, PublicKey)>,
    subtrees: &Subtrees,
) -> Result<PublicKey, Refusal> {
    let Some((earlier, earlier_key)) = before else { return entry.recorder_key() };
    require!(entry.ledger == earlier.ledger, "entry {} is of another ledger", entry.number);
    if entry.recorder == earlier.recorder {
        return Ok(*earlier_key);
    }
    let note = entry.previous.as_deref().unwrap_or_default();
    require!(
        LedgerCheckpoint::of(&entry.ledger, subtrees).is_signed_in(note, earlier_key),
        "the entries up to {} are not those that their recorder signed",
        earlier.number
    );
    entry.recorder_key()
}

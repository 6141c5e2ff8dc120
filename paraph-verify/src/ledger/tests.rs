use ed25519_dalek::{Signer, SigningKey};

use super::*;
use crate::{Sign, checkpoint, merkle};

struct SeededKey(SigningKey);

impl Sign for SeededKey {
    fn public_key(&self) -> PublicKey {
        PublicKey::from_bytes(self.0.verifying_key().as_bytes()).unwrap()
    }

    fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

fn key(seed: u8) -> SeededKey {
    SeededKey(SigningKey::from_bytes(&[seed; 32]))
}

/// Each pair is the seed of an entry's recorder, and of the key that it retires.
fn heads(entries: &[(u8, Option<u8>)]) -> Vec<LedgerHead> {
    let mut heads: Vec<LedgerHead> = Vec::new();
    for (recorder, retired) in entries {
        let retires = retired.map(|seed| key(seed).public_key().fingerprint());
        let (content, time) = (EntryContent { retires, ..EntryContent::default() }, jiff::Timestamp::UNIX_EPOCH);
        heads.push(match heads.last() {
            Some(head) => head.next(content, time, &key(*recorder)),
            None => LedgerHead::first([0; 8], content, time, &key(*recorder)),
        });
    }
    heads
}

fn check(heads: &[LedgerHead]) -> Result<CheckedLedger, String> {
    let files: Vec<_> = heads.iter().map(|head| &head.entry_bytes).collect();
    CheckedLedger::check(&heads.last().unwrap().checkpoint, &files).map_err(|refusal| refusal.to_string())
}

#[test]
fn the_root_is_that_of_rfc_6962_at_every_size() {
    let heads = heads(&[(1, None); 33]);
    let whole = check(&heads).unwrap();
    for size in 1..=heads.len() {
        let leaves: Vec<_> = heads[..size].iter().map(|head| &head.entry_bytes).collect();
        let checkpoint = LedgerCheckpoint::parse(&heads[size - 1].checkpoint).unwrap();
        assert_eq!(checkpoint.root, merkle::root(&leaves));
        whole.check_extends(&checkpoint).unwrap();
    }
}

#[test]
fn a_change_to_any_byte_of_an_entry_is_noticed() {
    let heads = heads(&[(1, None); 3]);
    for number in 0..heads.len() {
        for position in 0..heads[number].entry_bytes.len() {
            let mut changed = heads.clone();
            changed[number].entry_bytes[position] ^= 1;
            assert!(check(&changed).is_err(), "byte {position} of entry {number}");
        }
    }
}

#[test]
fn a_key_cannot_pass_its_own_entries_off_as_those_of_another() {
    let mut forged = heads(&[(2, None)]).remove(0);
    forged.entry.recorder = key(1).public_key().to_pem();
    forged.entry_bytes = serde_json::to_vec(&forged.entry).unwrap();
    forged.subtrees = subtrees::Subtrees::default();
    forged.subtrees.push(merkle::leaf_hash(&forged.entry_bytes));
    let cover = forged.next(EntryContent::default(), jiff::Timestamp::UNIX_EPOCH, &key(2));
    assert_eq!(check(&[forged, cover]).unwrap_err(), "the entries up to 0 are not those that their recorder signed");
}

#[test]
fn only_a_given_key_that_is_not_retired_can_retire_one() {
    let ledger = check(&heads(&[(3, Some(2)), (2, Some(1)), (1, Some(2)), (2, Some(1))])).unwrap();
    let retired = ledger.retirements(&[key(1).public_key(), key(2).public_key()]);
    assert_eq!(Vec::from_iter(retired), [(key(1).public_key().fingerprint(), 1)]);
}

#[test]
fn a_cosignature_covers_the_entries_that_its_witness_saw() {
    let heads = heads(&[(1, None); 3]);
    let cosigned = checkpoint::cosign(&heads[1].checkpoint, "witness", 0, &key(2));
    let seen = |heads, seed| check(heads).unwrap().check_cosigned(cosigned.as_bytes(), &key(seed).public_key()).ok();
    assert_eq!([seen(&heads, 2), seen(&heads, 3), seen(&heads[..1], 2)], [Some(2), None, None]);
}

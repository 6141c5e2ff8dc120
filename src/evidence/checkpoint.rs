//! The seal: a log's size and Merkle root, as a C2SP checkpoint in a signed note.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

use super::{PublicKey, Signer, merkle};

/// The signature type of plain Ed25519, in c2sp.org/signed-note.
const ED25519: u8 = 0x01;
/// That of a witness, in c2sp.org/tlog-cosignature.
const COSIGNATURE: u8 = 0x04;

/// Names the log, and the key that signs it.
pub fn origin(run_id: &str) -> String {
    format!("paraph/{run_id}")
}

/// The signed part.
pub fn body(run_id: &str, lines: &[impl AsRef<[u8]>]) -> String {
    format!("{}\n{}\n{}\n", origin(run_id), lines.len(), STANDARD.encode(merkle::root(lines)))
}

pub fn sign(run_id: &str, lines: &[String], signer: &Signer) -> String {
    let (name, body) = (origin(run_id), body(run_id, lines));
    let signature = [&key_id(&name, ED25519, &signer.public_key())[..], &signer.sign(body.as_bytes())].concat();
    format!("{body}\n— {name} {}\n", STANDARD.encode(signature))
}

/// Whether `note` is exactly `body`, signed by this key and by no other.
pub fn is_signed(note: &str, body: &str, run_id: &str, key: &PublicKey) -> bool {
    let name = origin(run_id);
    let encoded = note.strip_prefix(&format!("{body}\n— {name} ")).and_then(|rest| rest.strip_suffix('\n'));
    let signature = encoded.and_then(|encoded| STANDARD.decode(encoded).ok()).unwrap_or_default();
    signature
        .strip_prefix(&key_id(&name, ED25519, key))
        .is_some_and(|signature| key.has_signed(body.as_bytes(), signature))
}

/// The signed part of a note.
pub fn body_of(note: &str) -> &str {
    note.find("\n\n").map_or(note, |end| &note[..=end])
}

/// A witness's word that it saw a checkpoint at some time.
pub struct Cosignature {
    pub name: String,
    pub time: jiff::Timestamp,
    key_id: [u8; 4],
    signature: [u8; 64],
    message: String,
}

impl Cosignature {
    /// The note with one more signature line.
    pub fn add(note: &str, name: &str, time: jiff::Timestamp, witness: &Signer) -> String {
        let signature = witness.sign(Self::message(note, time).as_bytes());
        let id = key_id(name, COSIGNATURE, &witness.public_key());
        format!("{note}— {name} {}\n", STANDARD.encode([&id[..], &time.as_second().to_be_bytes(), &signature].concat()))
    }

    /// `None` unless `cosigned` is `note` and one more line of the right form.
    pub fn read(cosigned: &[u8], note: &str) -> Option<Self> {
        let line = str::from_utf8(cosigned).ok()?.strip_prefix(note)?.strip_prefix("— ")?.strip_suffix('\n')?;
        let (name, encoded) = line.split_once(' ').filter(|(name, _)| Self::is_name(name))?;
        let bytes = STANDARD.decode(encoded).ok()?;
        let (key_id, rest) = bytes.split_first_chunk()?;
        let (seconds, signature) = rest.split_first_chunk()?;
        let time = jiff::Timestamp::from_second(i64::from_be_bytes(*seconds)).ok()?;
        let (signature, message) = (signature.try_into().ok()?, Self::message(note, time));
        Some(Self { name: name.to_owned(), time, key_id: *key_id, signature, message })
    }

    pub fn is_name(name: &str) -> bool {
        !name.is_empty()
            && !name.contains(|letter: char| letter.is_whitespace() || letter.is_control() || letter == '+')
    }

    pub fn is_by(&self, key: &PublicKey) -> bool {
        self.key_id == key_id(&self.name, COSIGNATURE, key) && key.has_signed(self.message.as_bytes(), &self.signature)
    }

    fn message(note: &str, time: jiff::Timestamp) -> String {
        format!("cosignature/v1\ntime {}\n{}", time.as_second(), body_of(note))
    }
}

fn key_id(name: &str, signature_type: u8, key: &PublicKey) -> [u8; 4] {
    let hash =
        Sha256::new().chain_update(name).chain_update([b'\n', signature_type]).chain_update(key.as_bytes()).finalize();
    [hash[0], hash[1], hash[2], hash[3]]
}

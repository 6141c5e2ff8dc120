//! The seal of a log: its size and Merkle root, as a C2SP checkpoint in a signed note. Witnesses can cosign it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

use crate::{PublicKey, Sign, merkle};

/// The signature type of plain Ed25519, in c2sp.org/signed-note.
const ED25519: u8 = 0x01;
/// The signature type of a witness, in c2sp.org/tlog-cosignature.
const COSIGNATURE: u8 = 0x04;

/// Writes the signed part of a seal: the log's name, its number of lines, and their Merkle root.
pub fn body(run_id: &str, log: &[String]) -> String {
    format!("{}\n{}\n{}\n", log_name(run_id), log.len(), STANDARD.encode(merkle::root(log)))
}

/// Seals a log, and returns the content of the file `checkpoint`.
pub fn sign(run_id: &str, log: &[String], signer: &impl Sign) -> String {
    sign_note(&log_name(run_id), &body(run_id, log), signer)
}

/// Writes a note with one signature, by the key that goes under `name`.
pub(crate) fn sign_note(name: &str, body: &str, signer: &impl Sign) -> String {
    let signature = [&key_id(name, ED25519, &signer.public_key())[..], &signer.sign(body.as_bytes())].concat();
    format!("{body}\n— {name} {}\n", STANDARD.encode(signature))
}

/// Tells whether a note is exactly the seal of this log, signed by this key and by no other.
pub(crate) fn is_seal_of(note: &str, run_id: &str, log: &[String], key: &PublicKey) -> bool {
    is_signed_note(note, &log_name(run_id), &body(run_id, log), key)
}

/// Tells whether a note is exactly what [`sign_note`] writes with this key.
pub(crate) fn is_signed_note(note: &str, name: &str, body: &str, key: &PublicKey) -> bool {
    let Some(rest) = note.strip_prefix(&format!("{body}\n— {name} ")) else { return false };
    let Some(encoded) = rest.strip_suffix('\n') else { return false };
    let Ok(decoded) = STANDARD.decode(encoded) else { return false };
    let Some(signature) = decoded.strip_prefix(&key_id(name, ED25519, key)) else { return false };
    key.has_signed(body.as_bytes(), signature)
}

/// Returns a seal with one more line, in which the witness called `name` says that it saw the seal at `unix_seconds`.
///
/// The result verifies only if the name passes [`is_witness_name`].
pub fn cosign(note: &str, name: &str, unix_seconds: i64, witness: &impl Sign) -> String {
    let id = key_id(name, COSIGNATURE, &witness.public_key());
    let signature = witness.sign(cosigned_message(note, unix_seconds).as_bytes());
    format!("{note}— {name} {}\n", STANDARD.encode([&id[..], &unix_seconds.to_be_bytes(), &signature].concat()))
}

/// Tells whether a witness can have this name. It cannot be empty, or hold a space, a control character or a `+`.
pub fn is_witness_name(name: &str) -> bool {
    let is_forbidden = |character: char| character.is_whitespace() || character.is_control() || character == '+';
    !name.is_empty() && !name.contains(is_forbidden)
}

/// A witness's statement that it saw a seal at some time.
pub(crate) struct Cosignature {
    pub name: String,
    pub time: jiff::Timestamp,
    key_id: [u8; 4],
    signature: [u8; 64],
    message: String,
}

impl Cosignature {
    /// Returns `None` unless `cosigned` is `note` and one more line of the right form.
    pub fn read(cosigned: &[u8], note: &str) -> Option<Self> {
        let line = str::from_utf8(cosigned).ok()?.strip_prefix(note)?;
        let (name, encoded) = line.strip_prefix("— ")?.strip_suffix('\n')?.split_once(' ')?;
        if !is_witness_name(name) {
            return None;
        }
        let bytes = STANDARD.decode(encoded).ok()?;
        let (key_id, rest) = bytes.split_first_chunk()?;
        let (seconds, signature) = rest.split_first_chunk()?;
        let seconds = i64::from_be_bytes(*seconds);
        Some(Self {
            name: name.to_owned(),
            time: jiff::Timestamp::from_second(seconds).ok()?,
            key_id: *key_id,
            signature: signature.try_into().ok()?,
            message: cosigned_message(note, seconds),
        })
    }

    pub fn is_by_any(&self, keys: &[PublicKey]) -> bool {
        keys.iter().any(|key| {
            self.key_id == key_id(&self.name, COSIGNATURE, key)
                && key.has_signed(self.message.as_bytes(), &self.signature)
        })
    }
}

/// Names both the log and the key that signs its seal.
fn log_name(run_id: &str) -> String {
    format!("paraph/{run_id}")
}

/// Lays out what a witness signs: the time, and the note up to its blank line.
fn cosigned_message(note: &str, unix_seconds: i64) -> String {
    let body = note.find("\n\n").map_or(note, |end| &note[..=end]);
    format!("cosignature/v1\ntime {unix_seconds}\n{body}")
}

fn key_id(name: &str, signature_type: u8, key: &PublicKey) -> [u8; 4] {
    let hash = Sha256::digest([name.as_bytes(), &[b'\n', signature_type], key.as_bytes()].concat());
    [hash[0], hash[1], hash[2], hash[3]]
}

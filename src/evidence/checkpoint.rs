//! The seal: a log's size and Merkle root, as a C2SP checkpoint in a signed note.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

use super::{PublicKey, Signer, merkle};

/// The signature type of plain Ed25519, in c2sp.org/signed-note.
const ED25519: u8 = 0x01;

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

pub fn key_id(name: &str, signature_type: u8, key: &PublicKey) -> [u8; 4] {
    let hash =
        Sha256::new().chain_update(name).chain_update([b'\n', signature_type]).chain_update(key.as_bytes()).finalize();
    [hash[0], hash[1], hash[2], hash[3]]
}

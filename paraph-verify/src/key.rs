//! Ed25519 public keys: how they are read and named, and what they have signed.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePublicKey, EncodePublicKey};
use ed25519_dalek::{Signature, VerifyingKey};
use sha2::{Digest, Sha256};

use crate::ParseError;

/// The bytes that come before the 32 of a key in OpenSSH's wire form.
const SSH_PREFIX: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

/// The holder of an Ed25519 private key. This crate lays out what is signed, and never sees that key.
pub trait Sign {
    /// Gives the public half of the key.
    fn public_key(&self) -> PublicKey;

    /// Signs a message, as RFC 8032 describes.
    fn sign(&self, message: &[u8]) -> [u8; 64];
}

/// An Ed25519 public key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    /// Reads the 32 bytes of a key. Returns `None` if they are not a point of the curve.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        VerifyingKey::try_from(bytes).ok().map(Self)
    }

    /// Reads every key in some text: PEM blocks, and OpenSSH lines as in `authorized_keys`. There is at least one.
    pub fn parse(text: &str) -> Result<Vec<Self>, ParseError> {
        let text = tidy_pem(text);
        if text.contains("PRIVATE KEY") {
            return Err(ParseError::PrivateKey);
        }
        let mut keys = Vec::new();
        for block in text.split_inclusive("-----END PUBLIC KEY-----") {
            if let Some(start) = block.find("-----BEGIN") {
                let key = VerifyingKey::from_public_key_pem(&block[start..]);
                keys.push(Self(key.map_err(|_| ParseError::NotAPublicKey)?));
            }
        }
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            if let Some((_options, rest)) = line.split_once("ssh-ed25519 ") {
                keys.push(Self::from_openssh(rest).ok_or(ParseError::NotAPublicKey)?);
            }
        }
        if keys.is_empty() { Err(ParseError::NotAPublicKey) } else { Ok(keys) }
    }

    /// Reads what follows the key's type on an OpenSSH line: its base64, and perhaps a comment.
    fn from_openssh(rest: &str) -> Option<Self> {
        let wire_form = STANDARD.decode(rest.split_whitespace().next()?).ok()?;
        Self::from_bytes(wire_form.strip_prefix(SSH_PREFIX)?)
    }

    /// Writes the key as a SubjectPublicKeyInfo in PEM.
    pub fn to_pem(self) -> String {
        self.0.to_public_key_pem(LineEnding::LF).unwrap_or_default()
    }

    /// Names the key as `ssh-keygen -l` does, which is also the key id that cosign expects.
    pub fn fingerprint(&self) -> String {
        format!("SHA256:{}", STANDARD_NO_PAD.encode(Sha256::digest([SSH_PREFIX, self.as_bytes()].concat())))
    }

    pub(crate) fn as_bytes(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }

    /// Checks a signature strictly, which also refuses keys and signature points of small order.
    pub(crate) fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature).is_ok_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }
}

/// Removes what PEM text picks up when it is pasted: a byte order mark, CRLF, indentation and blank lines.
pub(crate) fn tidy_pem(text: &str) -> String {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    lines.filter(|line| !line.is_empty()).map(|line| format!("{line}\n")).collect()
}

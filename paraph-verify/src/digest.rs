//! SHA-256 digests, which name blobs and receipts and link the lines of a log.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::ParseError;

const HEX_DIGITS: usize = 64;

/// A SHA-256 in lower-case hex. Its form is checked when it is read, so it is always safe as a file name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

impl Digest {
    /// Computes the digest of some bytes.
    pub fn of(bytes: &[u8]) -> Self {
        Self::from(<[u8; 32]>::from(Sha256::digest(bytes)))
    }

    /// Gives the 64 hex digits.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Gives the digest that stands before the first link of a chain.
    pub(crate) fn zero() -> Self {
        Self::from([0; 32])
    }
}

impl From<[u8; 32]> for Digest {
    fn from(hash: [u8; 32]) -> Self {
        Self(hex::encode(hash))
    }
}

impl TryFrom<String> for Digest {
    type Error = ParseError;

    /// Reads a digest as evidence holds it: exactly 64 lower-case hex digits.
    fn try_from(text: String) -> Result<Self, ParseError> {
        let is_hex = text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        if is_hex && text.len() == HEX_DIGITS { Ok(Self(text)) } else { Err(ParseError::NotADigest) }
    }
}

impl std::str::FromStr for Digest {
    type Err = ParseError;

    /// Reads a digest as a person pastes it: in either case, and perhaps with spaces or `sha256:` before it.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::try_from(text.trim().to_lowercase().trim_start_matches("sha256:").to_owned())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}

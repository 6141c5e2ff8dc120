//! The two errors of this crate: evidence that is not accepted, and an argument that cannot be parsed.

use std::fmt;

use crate::{RejectionCause, Verdict};

/// Makes a [`Refusal`] with the verdict `Rejected` from a format string.
macro_rules! rejection {
    ($($message:tt)+) => {
        $crate::Refusal::rejected(format!($($message)+))
    };
}

/// Rejects the evidence with the given message unless a condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(rejection!($($message)+));
        }
    };
}

/// The reason why evidence is not accepted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    pub(crate) verdict: Verdict,
    /// It counts only if the verdict is `Rejected`.
    pub(crate) cause: RejectionCause,
    pub(crate) message: String,
}

impl Refusal {
    pub(crate) fn rejected(message: impl Into<String>) -> Self {
        Self { verdict: Verdict::Rejected, cause: RejectionCause::Damaged, message: message.into() }
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self { verdict: Verdict::Unsupported, ..Self::rejected(message) }
    }

    /// Gives a rejection another cause than damage.
    pub(crate) fn because(self, cause: RejectionCause) -> Self {
        Self { cause, ..self }
    }

    /// Puts the place of the fault, such as a file or a line, before the message.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

/// The reason why some text is not the digest, key, certificate or trusted root that it was given as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParseError {
    /// The text is not 64 hex digits.
    NotADigest,
    /// The text holds no Ed25519 public key, or holds a broken one.
    NotAPublicKey,
    /// The text holds a private key, where a public one belongs.
    PrivateKey,
    /// The text holds no certificate, or holds a broken one.
    NotACertificate,
    /// The text holds no trusted root of Sigstore's, or holds a broken one.
    NotATrustedRoot,
}

impl fmt::Display for ParseError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::NotADigest => "expected a SHA-256 digest: 64 hex digits",
            Self::NotAPublicKey => "it is not an Ed25519 public key in PEM or OpenSSH form",
            Self::PrivateKey => "it is a private key",
            Self::NotACertificate => "it holds no certificate in PEM form",
            Self::NotATrustedRoot => "it is not a Sigstore trusted root in JSON",
        })
    }
}

impl std::error::Error for ParseError {}

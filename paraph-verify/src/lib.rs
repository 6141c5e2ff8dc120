#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

// This crate shares no type with the code that writes events or schedules nodes. What it knows of a format is frozen
// here, so that a later change elsewhere cannot turn an old receipt into a forgery.

#[macro_use]
mod error;

pub mod account;
#[cfg(feature = "zip")]
mod archive;
mod attestations;
#[cfg(feature = "bernstein")]
mod bernstein;
mod checklist;
pub mod checkpoint;
mod claims;
mod demands;
mod digest;
pub mod envelope;
mod files;
mod json;
mod key;
pub mod layout;
pub mod ledger;
mod merkle;
mod receipt;
#[cfg(feature = "sigstore")]
pub mod sigstore;
mod steps;
mod story;
#[cfg(feature = "timestamps")]
pub mod timestamp;
mod verification;

#[cfg(feature = "zip")]
pub use archive::{ZipFiles, verify_zip_or_receipt};
pub use claims::{AgentClaim, ApprovalClaim, Claims, GateClaim};
pub use demands::Demands;
pub use digest::Digest;
pub use error::{ParseError, Refusal};
pub use files::{Files, read_file};
pub use key::{PublicKey, Sign};
pub use receipt::unverified_log;
pub use steps::{verify, verify_receipt};
pub use story::audit_story;
pub use verification::{Check, EvidenceFormat, FinalStatus, RejectionCause, Verdict, Verification, VerifiedRun};

#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

// This crate shares no type with the code that writes events or schedules nodes. What it knows of a format is frozen
// here, so that a later change elsewhere cannot turn an old receipt into a forgery.

#[macro_use]
mod error;

mod attestations;
#[cfg(feature = "bernstein")]
mod bernstein;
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
mod steps;
mod story;
#[cfg(feature = "timestamps")]
pub mod timestamp;
mod verification;

pub use claims::{Claims, GateClaim};
pub use demands::Demands;
pub use digest::Digest;
pub use error::{ParseError, Refusal};
pub use files::{Files, read_file};
pub use key::{PublicKey, Sign};
pub use receipt::unverified_log;
pub use steps::{verify, verify_receipt};
pub use story::audit_story;
pub use verification::{Check, EvidenceFormat, FinalStatus, Verdict, Verification, VerifiedRun};

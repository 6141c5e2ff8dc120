//! What `paraph verify` and the program `paraph-verify` share: the flags, the reading of files, and the printed answer.
//!
//! This library is for those two alone, and any release may change it. To verify evidence from Rust, use the crate
//! `paraph-verify`.
#![doc(hidden)]
#![forbid(unsafe_code)]

pub mod answer;
pub mod files;
pub mod flags;
pub mod form;
pub mod hint;
pub mod signers;
pub mod terminal;
mod text_file;

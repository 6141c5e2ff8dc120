//! The ledger: a git branch that keeps every recorded receipt, and the audit of a project's history against it.
//!
//! The format's own checks are in `paraph_verify::ledger`.

mod append;
pub mod audit;
mod branch;
mod contents;
mod push;
mod stated;
mod witness;

pub use append::Addition;
pub use branch::{BRANCH, Ledger};
pub use stated::charge_of;

/// The file that every commit of the ledger has at its top.
pub const CHECKPOINT: &str = paraph_verify::layout::CHECKPOINT;

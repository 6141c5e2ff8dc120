//! paraph runs coding agents in git worktrees, lands only what passes the project's gates, and signs a receipt that
//! anyone can verify offline.
//!
//! Its interface is the command line, the Action and the evidence format. This library has only the entry point.
//! To verify evidence from Rust, use the crate `paraph-verify`.

mod agent;
mod base;
mod cli;
mod engine;
mod event;
mod evidence;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod gate;
mod git;
mod github;
mod ledger;
mod plan;
mod process;
mod report;
mod schedule;
mod seal;
mod workspace;

/// Does what the process's arguments say. paraph starts helpers by running its own executable again, so call this
/// first in `main`.
pub fn main() -> std::process::ExitCode {
    cli::main()
}

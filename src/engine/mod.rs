//! Carries out the scheduler's orders, and turns what happens into events.

mod attempt;
mod close;
mod combining;
mod drive;
mod journal;
mod judge;
mod planner;
mod preflight;
pub mod publish;
mod resume;
mod review;
mod settings;
mod trays;
mod work;
mod worktrees;

use std::path::PathBuf;

pub use close::seal_late;
pub use preflight::{Ready, preflight};
pub use resume::skip_delivered;
pub use settings::{Document, LoadedPolicy, Settings};

use crate::agent::Agents;
use crate::gate::{Gatekeeper, Rules, Tools};
use crate::plan::Digest;
use crate::report::Summary;

/// A run that has been sealed and signed.
pub struct Sealed {
    pub summary: Summary,
    pub evidence: PathBuf,
    /// The SHA-256 of `receipt.json`.
    pub receipt: Digest,
    /// What went wrong after signing, too late for the log.
    pub warnings: Vec<String>,
}

/// All that the threads of one run share.
struct Engine<'a> {
    tools: Tools<'a>,
    settings: &'a Settings,
    journal: &'a journal::Journal<'a>,
    run: &'a crate::event::RunStart,
    inheritance: &'a resume::Inheritance,
    gates: Gatekeeper<'a>,
    agents: Agents<'a>,
    rules: Rules,
    trays: trays::Trays,
    worktrees: worktrees::Worktrees<'a>,
}

//! Carries out the scheduler's orders, and turns what happens into events.

mod advice;
mod ancestry;
mod assignment;
mod attempt;
mod baseline;
mod combining;
mod condition;
mod daily_budget;
mod dirty;
mod document;
mod drive;
mod earlier;
mod early_notes;
mod follow_up;
mod journal;
mod judge;
mod land;
mod node_worktrees;
mod outputs;
mod patches;
mod planner;
mod planning_run;
mod preflight;
pub mod publish;
mod question;
mod rebuild;
mod request;
mod review;
mod shell;
mod start;
mod take_over;
mod waivers;
mod work;
mod workers;

use std::sync::Arc;

use anyhow::{Context, Result};

pub use document::{Document, LoadedPolicy, OneAgent};
pub use preflight::{CheckedRequest, Rejection, preflight};
pub use request::{Mode, RunRequest};
pub use shell::{Shell, ShellSource};
pub use waivers::WaiverRequest;

use crate::agent::Agents;
use crate::event::{RunStart, TreeId};
use crate::gate::{ChangeRules, Gatekeeper};
use crate::plan::Node;
use crate::workspace::{Exchanges, LentWorktree, Stop, Tools};

/// All that the threads of one run share.
struct Engine<'a> {
    tools: Tools<'a>,
    request: &'a RunRequest,
    journal: &'a journal::Journal<'a>,
    /// The run's first event before masking, since commands and prompts must run as they were written.
    run: &'a RunStart,
    gates: Gatekeeper<'a>,
    agents: Agents<'a>,
    change_rules: ChangeRules,
    exchanges: Exchanges<'a>,
    outputs: outputs::Outputs<'a>,
    worktrees: node_worktrees::NodeWorktrees<'a>,
}

impl<'a> Engine<'a> {
    /// Finds what the plan says of a node.
    fn planned(&self, id: &str) -> Result<&'a Node> {
        let position = self.journal.state().position(id);
        let node = position.and_then(|position| self.run.plan.nodes.get(position));
        node.with_context(|| format!("`{id}` is not in the plan"))
    }

    /// Gives the worktree that the plain commands and `when` tests on this tree share.
    fn shared_worktree(&self, tree: &TreeId) -> Result<Arc<LentWorktree<'a>>, Stop> {
        self.worktrees.shared(tree, || ancestry::trees_still_shared(&self.journal.state()))
    }
}

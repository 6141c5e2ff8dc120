//! Keeps the worktrees in which nodes run: a private one for each candidate, and shared ones for plain commands.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::base::OnceMap;
use crate::event::{Failure, StepOwner, TreeId};
use crate::workspace::{LentWorktree, Stop, Tools, Worktrees};

pub struct NodeWorktrees<'a> {
    pub pool: Worktrees<'a>,
    /// By node and candidate, the worktrees that are kept from one attempt to the next.
    kept: Mutex<HashMap<String, HashMap<u32, LentWorktree<'a>>>>,
    /// By input tree, the worktree in which plain commands and `when` tests run.
    shared: OnceMap<TreeId, SharedWorktree<'a>>,
}

#[derive(Clone)]
enum SharedWorktree<'a> {
    Ready(Arc<LentWorktree<'a>>),
    /// This is remembered, so that a broken `setup` runs once and not once for every node.
    SetupFailed(Failure),
}

impl<'a> NodeWorktrees<'a> {
    pub fn new(tools: Tools<'a>) -> Self {
        Self { pool: Worktrees::for_nodes(tools), kept: Mutex::default(), shared: OnceMap::default() }
    }

    /// Gives the worktree that all plain commands on this tree share, so that one can use what another has built.
    ///
    /// Before another is made, those that hold none of the trees in `still_needed` go back to the pool.
    pub fn shared(
        &self,
        tree: &TreeId,
        still_needed: impl FnOnce() -> HashSet<TreeId>,
    ) -> Result<Arc<LentWorktree<'a>>, Stop> {
        let shared = self.shared.get_or_make(tree, || {
            let needed = still_needed();
            self.shared.retain(|other| other == tree || needed.contains(other));
            match self.pool.set_up(tree, &StepOwner::default()) {
                Ok(worktree) => Ok(SharedWorktree::Ready(Arc::new(worktree))),
                Err(Stop::Refused(failure)) => Ok(SharedWorktree::SetupFailed(failure)),
                Err(Stop::Error(error)) => Err(error),
            }
        })?;
        match shared {
            SharedWorktree::Ready(worktree) => Ok(worktree),
            SharedWorktree::SetupFailed(failure) => Err(failure.into()),
        }
    }

    /// Takes the worktree that a candidate's last attempt left, with its edits.
    pub fn take_kept(&self, node: &str, candidate: u32) -> Option<LentWorktree<'a>> {
        self.kept.lock().get_mut(node)?.remove(&candidate)
    }

    pub fn keep(&self, node: &str, candidate: u32, worktree: LentWorktree<'a>) {
        self.kept.lock().entry(node.to_owned()).or_default().insert(candidate, worktree);
    }

    /// Gives back the worktrees of a node that has ended.
    pub fn release(&self, node: &str) {
        self.kept.lock().remove(node);
    }

    /// Leaves all the worktrees for later runs, once every node has ended.
    pub fn keep_for_later_runs(&self) {
        self.kept.lock().clear();
        self.shared.retain(|_| false);
        self.pool.keep_spares();
    }
}

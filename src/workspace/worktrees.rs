//! Lends worktrees, each as good as a fresh clone.

use anyhow::Result;

use super::setup::{ignore_reports, set_up};
use super::{Stop, Tools};
use crate::base::{Lease, Pool, PoolLimits};
use crate::event::{StepOwner, TreeId};
use crate::git::Worktree;

pub type LentWorktree<'a> = Lease<'a, Worktree<'a>>;

pub struct Worktrees<'a> {
    tools: Tools<'a>,
    pool: Pool<Worktree<'a>>,
}

impl<'a> Worktrees<'a> {
    /// The worktrees in which nodes and reviewers work.
    ///
    /// Only one is checked out at a time for every two cores. In a large repository a spare often turns up sooner than
    /// a new one is ready.
    pub fn for_nodes(tools: Tools<'a>) -> Self {
        let being_made = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        Self { tools, pool: Pool::new(PoolLimits { being_made, ..PoolLimits::NONE }) }
    }

    /// The worktrees in which trees are judged, and where no agent ever runs.
    pub fn for_gates(tools: Tools<'a>) -> Self {
        let in_use = tools.policy.limits.parallel_rounds.max(1) as usize;
        Self { tools, pool: Pool::new(PoolLimits { in_use, ..PoolLimits::NONE }) }
    }

    /// Lends a worktree that holds `tree` and nothing else.
    pub fn checked_out(&self, tree: &TreeId) -> Result<LentWorktree<'a>> {
        let renew = |spare: &mut Worktree| !self.tools.caches.discard_if_saved(spare) && spare.reset(tree).is_ok();
        self.pool.take(renew, || Worktree::create(self.tools.store, tree))
    }

    /// Lends a worktree that holds `tree`, whose home has the caches, and in which `setup` has just run.
    pub fn set_up(&self, tree: &TreeId, owner: &StepOwner) -> Result<LentWorktree<'a>, Stop> {
        let mut worktree = self.checked_out(tree)?;
        ignore_reports(self.tools, &mut worktree)?;
        self.tools.caches.lend_to(&mut worktree, self.tools)?;
        set_up(self.tools, &mut worktree, owner)?;
        Ok(worktree)
    }
}

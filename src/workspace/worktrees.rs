//! Lends worktrees, each as good as a fresh clone.

use std::collections::HashSet;

use anyhow::Result;
use parking_lot::Mutex;

use super::setup::{ignore_reports, set_up};
use super::{Stop, Tools};
use crate::base::{Lease, Pool, PoolLimits};
use crate::event::{StepOwner, TreeId};
use crate::git::Worktree;

pub type LentWorktree<'a> = Lease<'a, Worktree<'a>>;

pub struct Worktrees<'a> {
    tools: Tools<'a>,
    pool: Pool<Worktree<'a>>,
    /// A worktree that is kept for a later run serves only the same purpose there.
    purpose: &'static str,
    /// The trees for which [`Self::set_up_again`] is going to be called.
    needed_again: Mutex<HashSet<TreeId>>,
}

impl<'a> Worktrees<'a> {
    /// The worktrees in which nodes and reviewers work.
    ///
    /// Only one is checked out at a time for every two cores. In a large repository a spare often turns up sooner than
    /// a new one is ready.
    pub fn for_nodes(tools: Tools<'a>) -> Self {
        let being_made = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        Self::new(tools, "nodes", PoolLimits { being_made, ..PoolLimits::NONE })
    }

    /// The worktrees in which trees are judged, and where no agent ever runs.
    pub fn for_gates(tools: Tools<'a>) -> Self {
        let in_use = tools.policy.limits.parallel_rounds.max(1) as usize;
        Self::new(tools, "gates", PoolLimits { in_use, ..PoolLimits::NONE })
    }

    fn new(tools: Tools<'a>, purpose: &'static str, limits: PoolLimits) -> Self {
        Self { tools, pool: Pool::new(limits), purpose, needed_again: Mutex::default() }
    }

    /// Lends a worktree that holds `tree` and nothing else.
    pub fn checked_out(&self, tree: &TreeId) -> Result<LentWorktree<'a>> {
        self.pool.take(|spare| self.renew(spare, tree), || self.make(tree))
    }

    fn renew(&self, spare: &mut Worktree, tree: &TreeId) -> bool {
        !self.tools.caches.discard_if_saved(spare) && spare.reset(tree).is_ok()
    }

    fn make(&self, tree: &TreeId) -> Result<Worktree<'a>> {
        let store = self.tools.store;
        Worktree::from_kept(store, self.purpose, tree).map_or_else(|| Worktree::create(store, tree), Ok)
    }

    /// Lends a worktree that holds `tree`, whose home has the caches, and in which `setup` has just run.
    pub fn set_up(&self, tree: &TreeId, owner: &StepOwner) -> Result<LentWorktree<'a>, Stop> {
        let mut worktree = self.checked_out(tree)?;
        self.prepare(&mut worktree, owner)?;
        if self.needed_again.lock().contains(tree) {
            worktree.set_mark(self.tools.caches.directories());
        }
        Ok(worktree)
    }

    fn prepare(&self, worktree: &mut Worktree, owner: &StepOwner) -> Result<(), Stop> {
        ignore_reports(self.tools, worktree)?;
        self.tools.caches.lend_to(worktree, self.tools)?;
        set_up(self.tools, worktree, owner)
    }

    /// Announces a call of [`Self::set_up_again`] that will follow the gates on this tree.
    pub fn expect_again(&self, tree: &TreeId) {
        let policy = self.tools.policy;
        // A gate could leave its secret in a cache, where a command of the manifest must not find it.
        if policy.setup.is_some() && policy.gates.values().all(|gate| gate.secrets.is_empty()) {
            self.needed_again.lock().insert(tree.clone());
        }
    }

    /// Does what [`Self::set_up`] does, but saves the `setup` if a spare can be brought back to how the last one left it.
    pub fn set_up_again(&self, tree: &TreeId, owner: &StepOwner) -> Result<LentWorktree<'a>, Stop> {
        self.needed_again.lock().remove(tree);
        let mut is_set_up = false;
        let renew = |spare: &mut Worktree| {
            is_set_up = spare.tree == *tree && spare.return_to_mark();
            is_set_up || self.renew(spare, tree)
        };
        let mut worktree = self.pool.take(renew, || self.make(tree))?;
        if !is_set_up {
            self.prepare(&mut worktree, owner)?;
        }
        Ok(worktree)
    }

    /// Leaves the worktrees that nobody is using for later runs.
    pub fn keep_spares(&self) {
        for spare in self.pool.take_spares() {
            spare.keep(self.purpose);
        }
    }
}

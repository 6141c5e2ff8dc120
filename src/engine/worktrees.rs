//! Hands out the worktrees in which nodes run.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use crate::event::{Failure, ObjectId};
use crate::gate::{self, Tools};
use crate::git::Worktree;
use crate::process::Place;

type Shared = Arc<Mutex<Option<Result<Place, Failure>>>>;

pub struct Worktrees<'a> {
    tools: Tools<'a>,
    stock: Mutex<Stock<'a>>,
    restocked: Condvar,
    /// One for each input tree, for plain commands and `when` tests.
    shared: Mutex<HashMap<ObjectId, Shared>>,
}

#[derive(Default)]
struct Stock<'a> {
    spare: Vec<Worktree<'a>>,
    being_made: usize,
    /// By node and candidate, from one attempt to the next.
    desks: HashMap<String, HashMap<u32, Desk<'a>>>,
}

/// A candidate's private worktree, with why its last attempt was refused.
pub struct Desk<'a> {
    pub worktree: Worktree<'a>,
    pub refusal: Option<Failure>,
}

impl<'a> Worktrees<'a> {
    pub fn new(tools: Tools<'a>) -> Self {
        Self { tools, stock: Mutex::default(), restocked: Condvar::new(), shared: Mutex::default() }
    }

    /// The inner error is a failed setup.
    pub fn shared(&self, tree: &ObjectId) -> Result<Result<Place, Failure>> {
        let slot =
            Arc::clone(self.shared.lock().unwrap_or_else(PoisonError::into_inner).entry(tree.clone()).or_default());
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = &*slot {
            return Ok(known.clone());
        }
        Ok(slot.insert(self.prepared(tree)?.map(|worktree| worktree.place())).clone())
    }

    /// The inner error is a failed setup.
    pub fn prepared(&self, tree: &ObjectId) -> Result<Result<Worktree<'a>, Failure>> {
        let mut worktree = self.bare(tree)?;
        Ok(gate::prepare(self.tools, &mut worktree)?.map_or(Ok(worktree), Err))
    }

    /// Without setup. Checkouts take turns, one for two cores: in a large repository, a spare often turns up first.
    pub fn bare(&self, tree: &ObjectId) -> Result<Worktree<'a>> {
        let most = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        let must_wait = |stock: &mut Stock| stock.spare.is_empty() && stock.being_made >= most;
        let mut stock = self.restocked.wait_while(self.stock(), must_wait).unwrap_or_else(PoisonError::into_inner);
        let spare = stock.spare.pop();
        let making = usize::from(spare.is_none());
        stock.being_made += making;
        drop(stock);
        // Its last user may have wrecked it; then a new one serves.
        let reused = spare.and_then(|mut worktree| worktree.reset(tree).is_ok().then_some(worktree));
        let worktree = reused.map_or_else(|| Worktree::create(self.tools.store, tree), Ok);
        self.stock().being_made -= making;
        self.restocked.notify_all();
        worktree
    }

    pub fn give_back(&self, worktree: Worktree<'a>) {
        self.stock().spare.push(worktree);
        self.restocked.notify_all();
    }

    pub fn take_desk(&self, node: &str, candidate: u32) -> Option<Desk<'a>> {
        self.stock().desks.get_mut(node)?.remove(&candidate)
    }

    pub fn keep_desk(&self, node: &str, candidate: u32, desk: Desk<'a>) {
        self.stock().desks.entry(node.to_owned()).or_default().insert(candidate, desk);
    }

    /// The node has ended.
    pub fn release(&self, node: &str) {
        let desks = self.stock().desks.remove(node).unwrap_or_default();
        desks.into_values().for_each(|desk| self.give_back(desk.worktree));
    }

    fn stock(&self) -> MutexGuard<'_, Stock<'a>> {
        self.stock.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

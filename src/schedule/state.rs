//! What the scheduler remembers of each node.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::event::{Failure, NodeStatus, TreeId};
use crate::plan::Node;

pub struct NodeState {
    pub phase: NodePhase,
    pub in_shard: bool,
    /// Dependencies, and members of `onto`, that have not ended.
    pub unmet: usize,
    /// Earlier changes, other than its dependencies, that it builds on since it was sent back.
    pub onto: BTreeSet<usize>,
    pub input: Lineage,
    /// What its dependents build on. Meaningful once it has ended.
    pub output: Lineage,
    pub accepted: Option<TreeId>,
    /// The tree on which it may start.
    pub approved: Option<TreeId>,
    pub was_asked_for_approval: bool,
    pub used_advance_approval: bool,
    pub attempts: u32,
    pub allowed: u32,
    /// The current attempt takes over an earlier run's work.
    pub inherited: bool,
    /// The next attempt starts from the input tree.
    pub clean: bool,
    pub last_failure: Option<Failure>,
    /// It had run before it was reopened, so "blocked" would hide what happened.
    pub if_blocked: Option<Failure>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NodePhase {
    /// Waits for its dependencies.
    Pending,
    /// Waits for a slot.
    Queued,
    /// An order is out.
    Asked(NodeStep),
    /// Waits for an approval, or for a change in its input to be sent back.
    Parked,
    Ended(NodeStatus),
}

/// What a node goes through, in order. All but the last are left out when there is nothing to do.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum NodeStep {
    Combine,
    Condition,
    Approval,
    Attempt,
}

impl NodeState {
    pub fn new(node: &Node, dependencies: usize, in_shard: bool) -> Self {
        Self {
            phase: NodePhase::Pending,
            in_shard,
            unmet: dependencies,
            onto: BTreeSet::new(),
            input: Lineage::default(),
            output: Lineage::default(),
            accepted: None,
            approved: None,
            was_asked_for_approval: false,
            used_advance_approval: false,
            attempts: 0,
            allowed: node.max_attempts,
            inherited: false,
            clean: true,
            last_failure: None,
            if_blocked: None,
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, NodePhase::Ended(_))
    }

    /// For when the last attempt was lost through no fault of its own.
    pub fn grant_another_attempt(&mut self) {
        self.allowed = self.allowed.max(self.attempts).saturating_add(1);
    }
}

/// A set of accepted changes, and the tree that they make if it is known.
#[derive(Debug, Clone, Default)]
pub struct Lineage {
    pub changes: Rc<BTreeSet<usize>>,
    pub tree: Option<TreeId>,
}

impl Lineage {
    /// The union. Its tree is known without combining when one part already holds every change.
    pub fn join<'a>(parts: impl Iterator<Item = &'a Self>, start: &TreeId) -> Self {
        parts.fold(Self { changes: Rc::default(), tree: Some(start.clone()) }, |whole, part| {
            if part.changes == whole.changes {
                Self { tree: whole.tree.or_else(|| part.tree.clone()), ..whole }
            } else if part.changes.is_subset(&whole.changes) {
                whole
            } else if whole.changes.is_subset(&part.changes) {
                part.clone()
            } else {
                let mut changes = Rc::unwrap_or_clone(whole.changes);
                changes.extend(part.changes.iter());
                Self { changes: Rc::new(changes), tree: None }
            }
        })
    }

    pub fn with(&self, change: usize, tree: TreeId) -> Self {
        Self { changes: Rc::new(self.changes.iter().copied().chain([change]).collect()), tree: Some(tree) }
    }
}

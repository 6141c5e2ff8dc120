//! What the scheduler remembers of each node.

use std::collections::BTreeSet;

use super::lineage::Lineage;
use crate::event::{Failure, NodeStatus, TreeId};
use crate::plan::Node;

pub struct NodeState {
    pub phase: NodePhase,
    /// The node belongs to this run's shard, as every node does in a run that is not sharded.
    pub in_shard: bool,
    /// How many of its dependencies, and of the nodes in `onto`, have not ended.
    pub open_dependencies: usize,
    /// The nodes, besides its dependencies, whose changes it builds on since it was sent back.
    pub onto: BTreeSet<usize>,
    /// The changes that it builds on.
    pub input: Lineage,
    /// The changes that its dependents build on. This is set when it ends.
    pub output: Lineage,
    /// The tree of its accepted change.
    pub accepted: Option<TreeId>,
    /// The tree on which a person has let it start.
    pub approved: Option<TreeId>,
    pub was_asked_for_approval: bool,
    pub used_advance_approval: bool,
    /// The number of its latest attempt.
    pub attempts: u32,
    pub allowed_attempts: u32,
    /// Its latest attempt takes over an earlier run's work.
    pub is_inherited: bool,
    /// An attempt has started since it was last opened, so the next one can go on from that attempt's files.
    pub has_run_on_input: bool,
    pub last_failure: Option<Failure>,
    /// The failure to report if a dependency blocks it. A node that had ended before it was reopened has one, because
    /// calling it `blocked` would say that it never ran.
    pub failure_if_blocked: Option<Failure>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NodePhase {
    /// The node waits: for its dependencies, a slot, an approval, or a change in its input to be sent back.
    Waiting,
    /// An order of this kind has been given and not yet answered.
    Asked(OrderKind),
    Ended(NodeStatus),
}

/// The orders that a node gets, in this sequence. All but the last are left out when there is nothing to do.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum OrderKind {
    /// The changes of its ancestors are merged into its input tree.
    Combine,
    /// Its `when` test runs.
    Condition,
    Approval,
    Attempt,
}

impl NodeState {
    pub fn new(node: &Node, dependencies: usize, in_shard: bool) -> Self {
        Self {
            phase: NodePhase::Waiting,
            in_shard,
            open_dependencies: dependencies,
            onto: BTreeSet::new(),
            input: Lineage::default(),
            output: Lineage::default(),
            accepted: None,
            approved: None,
            was_asked_for_approval: false,
            used_advance_approval: false,
            attempts: 0,
            allowed_attempts: node.max_attempts,
            is_inherited: false,
            has_run_on_input: false,
            last_failure: None,
            failure_if_blocked: None,
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, NodePhase::Ended(_))
    }

    /// Makes up for an attempt that the node lost through no fault of its own.
    pub fn grant_another_attempt(&mut self) {
        self.allowed_attempts = self.allowed_attempts.max(self.attempts).saturating_add(1);
    }
}

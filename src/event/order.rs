//! Orders: what the scheduler has decided. Each is logged before the engine carries it out.

use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::{Attempt, Change, Failure, NodeStatus, RunStatus, TreeId};
use crate::plan::NodeId;

const MOST_CHANGES_REPEATED: usize = 20;

/// The first five orders ask for work, and each is answered by one [`super::Fact`]. The others only announce.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Order {
    /// Run the gates on the start tree.
    BaselineStarted,
    /// Merge these changes and judge the tree that they make.
    CombineStarted {
        /// The node whose input this is, or `None` for the result.
        node: Option<NodeId>,
        changes: Vec<Change>,
        /// How many more changes there are, which the log leaves out. See [`Order::shortened`].
        #[serde(default, skip_serializing_if = "Option::is_none")]
        more_changes: Option<usize>,
        /// No further change will come that could make a deferred one pass.
        complete: bool,
    },
    /// Run the node's `when` test.
    ConditionAsked {
        node: NodeId,
        input: TreeId,
    },
    /// Find out whether a person lets the node start on this tree.
    ApprovalAsked {
        node: NodeId,
        tree: TreeId,
        /// Who has approved it already, in an earlier run or as this one was started.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        given_by: Option<String>,
    },
    /// Do the node's work and judge it.
    AttemptStarted(Attempt),
    /// An accepted change does not go with those before it, and is taken back.
    SentBack {
        node: NodeId,
        failure: Failure,
        /// The nodes whose changes its next attempt builds on.
        onto: Vec<NodeId>,
        /// The nodes that had ended and are open again, itself included.
        reopened: Vec<NodeId>,
    },
    NodeEnded {
        node: NodeId,
        status: NodeStatus,
        failure: Option<Failure>,
    },
    RunFinished {
        status: RunStatus,
    },
}

impl Order {
    /// Cuts a long list of the result's changes short. The result is combined again after each change that is sent back,
    /// and with the whole list each time, the log would grow as the square of the changes. They all follow from the facts.
    pub fn shortened(mut self) -> Self {
        if let Self::CombineStarted { node: None, changes, more_changes, .. } = &mut self
            && changes.len() > MOST_CHANGES_REPEATED
        {
            *more_changes = Some(changes.split_off(MOST_CHANGES_REPEATED).len());
        }
        self
    }
}

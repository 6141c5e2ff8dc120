//! Facts: what has happened, as the scheduler is told it. They are all that its decisions depend on.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::{Combination, Failure, RunStart, TreeId};
use crate::plan::NodeId;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Fact {
    /// This is the first event of every log.
    RunStarted(Arc<RunStart>),
    BaselineTaken {
        /// Why a gate could not run at all, if one could not.
        error: Option<Failure>,
    },
    Combined {
        /// The node whose input this is, or `None` for the result.
        node: Option<NodeId>,
        outcome: Combination,
    },
    ConditionAnswered {
        node: NodeId,
        holds: bool,
        /// Why the `when` test gave no answer, if it gave none.
        failure: Option<Failure>,
    },
    ApprovalAnswered {
        node: NodeId,
        tree: TreeId,
        /// Who approved, or `None` if nobody did.
        by: Option<String>,
    },
    AttemptFinished {
        node: NodeId,
        attempt: u32,
        /// The candidate that was chosen, or whose failure this is.
        candidate: u32,
        /// The tree of the accepted change, if there is one.
        tree: Option<TreeId>,
        failure: Option<Failure>,
    },
    BudgetSpent,
    /// The run has been interrupted, so nothing more is to start.
    Stopping {
        cause: String,
    },
    /// Everything that was running at `Stopping` has ended.
    Stopped,
}

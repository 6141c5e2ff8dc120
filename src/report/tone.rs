//! The kinds of news that the terminal and the report page tell apart by colour.

use crate::event::{GateResult, NodeStatus, RunStatus};

/// A kind of news. Its name in lower case is a class in the report page's style sheet.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tone {
    Good,
    Bad,
    /// Nothing has failed, but the reader should take notice.
    Careful,
    Plain,
}

impl Tone {
    pub fn of_node(status: NodeStatus) -> Self {
        match status {
            NodeStatus::Succeeded => Self::Good,
            NodeStatus::Failed => Self::Bad,
            NodeStatus::Blocked | NodeStatus::Cancelled | NodeStatus::Waiting => Self::Careful,
            NodeStatus::Skipped | NodeStatus::Pending | NodeStatus::Running => Self::Plain,
        }
    }

    pub fn of_run(status: RunStatus) -> Self {
        match status {
            RunStatus::Passed => Self::Good,
            RunStatus::Failed | RunStatus::Interrupted => Self::Bad,
            RunStatus::Waiting | RunStatus::Partial | RunStatus::Running => Self::Careful,
        }
    }

    pub fn of_gate(gate: &GateResult) -> Self {
        match (gate.lets_through(), gate.tolerated) {
            (true, 0) => Self::Good,
            (true, _) => Self::Careful,
            (false, _) => Self::Bad,
        }
    }
}

//! The one event enum. The log stores these, the scheduler decides by them, and every view is drawn from them.

mod carried;
mod gates;
mod node_record;
mod outcome;
mod run;
mod state;
mod steps;
mod work;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use carried::*;
pub use gates::*;
pub use node_record::*;
pub use outcome::*;
pub use run::*;
pub use state::RunState;
pub use steps::*;
pub use work::*;

use crate::plan::Digest;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    // Facts: what happened, as told to the scheduler.
    RunStarted(Arc<RunStart>),
    BaselineTaken {
        /// Set when a gate could not run at all.
        error: Option<Failure>,
    },
    Combined {
        /// Whose input this is; `None` for the result.
        node: Option<String>,
        outcome: Combination,
    },
    ConditionAnswered {
        node: String,
        holds: bool,
        failure: Option<Failure>,
    },
    ApprovalAnswered {
        node: String,
        tree: ObjectId,
        /// `None` when nobody has approved.
        by: Option<String>,
    },
    AttemptFinished {
        node: String,
        attempt: u32,
        /// The candidate that was chosen, or whose failure this is.
        candidate: u32,
        /// The tree of an accepted change.
        tree: Option<ObjectId>,
        failure: Option<Failure>,
    },
    BudgetSpent,
    Stopping {
        cause: String,
    },
    /// Nothing is running any more after `Stopping`.
    Stopped,

    // Orders: what the scheduler decided. Each is logged before it is carried out.
    BaselineStarted,
    CombineStarted {
        node: Option<String>,
        changes: Vec<Change>,
        /// Nothing more will come that could make a deferred change pass.
        complete: bool,
    },
    ConditionAsked {
        node: String,
        input: ObjectId,
    },
    ApprovalAsked {
        node: String,
        tree: ObjectId,
        /// Who has approved it already, in an earlier run or as this one was started.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        given_by: Option<String>,
    },
    AttemptStarted(Attempt),
    SentBack {
        node: String,
        failure: Failure,
        /// The changes that its next attempt builds on.
        onto: Vec<String>,
        /// Nodes that had ended and are open again, itself included.
        reopened: Vec<String>,
    },
    NodeEnded {
        node: String,
        status: NodeStatus,
        failure: Option<Failure>,
    },
    RunFinished {
        status: RunStatus,
    },

    // Notes: detail for readers, which changes no decision.
    Warning {
        message: String,
    },
    AgentCalled(Box<AgentCall>),
    WorkFinished(Box<Work>),
    Refused {
        node: String,
        attempt: u32,
        candidate: u32,
        failure: Failure,
    },
    Reviewed(Review),
    StepStarted(Step),
    StepFinished(StepResult),
    GateStarted {
        gate: String,
        round: RoundKind,
        node: Option<String>,
        tree: ObjectId,
    },
    RoundFinished(Round),
    Landed(Landing),
    /// Closes the log of a run that was killed. It may have lost its tail, so it counts as interrupted.
    SealedLate,
    /// An event that a later release added.
    #[serde(other, skip_serializing)]
    Unknown,
}

impl Event {
    pub fn is_order(&self) -> bool {
        matches!(
            self,
            Self::BaselineStarted
                | Self::CombineStarted { .. }
                | Self::ConditionAsked { .. }
                | Self::ApprovalAsked { .. }
                | Self::AttemptStarted(_)
                | Self::SentBack { .. }
                | Self::NodeEnded { .. }
                | Self::RunFinished { .. }
        )
    }
}

/// An event with its time, as readers of the log get it.
#[derive(Debug, Clone, Deserialize)]
pub struct Entry {
    pub time: jiff::Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

/// Where agents, gates and the engine put what they have to show.
pub trait Recorder: Sync {
    fn record(&self, event: Event) -> Result<(), RecordError>;

    /// Masks secrets, stores the bytes, and returns their name.
    fn keep(&self, bytes: &[u8]) -> Result<Digest, RecordError>;
}

/// The evidence cannot be written. Nothing may go on unrecorded, so this ends the run.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {path}: {cause}")]
pub struct RecordError {
    pub path: String,
    pub cause: String,
}

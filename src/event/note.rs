//! Notes: what the engine, the agents and the gates record while they carry out an order.
//!
//! This run's scheduler never sees one. They feed the views, a node's inputs, and a later run that resumes this one.

use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::{
    AgentCall, Excused, Failure, Landing, RefusedHost, Review, Round, RoundKind, Step, StepResult, TreeId, Work,
};
use crate::plan::{Digest, NodeId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Note {
    Warning {
        message: String,
    },
    AgentCalled(Box<AgentCall>),
    WorkFinished(Box<Work>),
    /// One candidate of an attempt was not accepted.
    Refused {
        node: NodeId,
        attempt: u32,
        candidate: u32,
        failure: Failure,
    },
    Reviewed(Review),
    /// One child was refused these hosts.
    HostsRefused {
        hosts: Vec<RefusedHost>,
        /// How many more requests were refused, for hosts that there was no room to name.
        unnamed: u64,
    },
    StepStarted(Step),
    StepFinished(StepResult),
    GateStarted {
        gate: String,
        round: RoundKind,
        node: Option<NodeId>,
        tree: TreeId,
    },
    RoundFinished(Round),
    /// A node's waiver has excused something.
    Waived {
        node: NodeId,
        excused: Excused,
    },
    Landed(Landing),
    /// This closes the log of a run that was killed. The log may have lost its tail, so the run counts as interrupted.
    SealedLate,
}

/// Takes the notes and the files that make up a run's evidence.
pub trait Recorder: Sync {
    fn record(&self, note: Note) -> Result<(), RecordError>;

    /// Masks the secrets in some bytes, stores them as a blob, and returns its digest.
    fn keep(&self, bytes: &[u8]) -> Result<Digest, RecordError>;
}

/// The evidence cannot be written. Nothing may go on unrecorded, so this ends the run.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {path}: {cause}")]
pub struct RecordError {
    pub path: String,
    pub cause: String,
}

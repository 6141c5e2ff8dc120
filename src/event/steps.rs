//! Steps: the commands that run around a node's task and around the gates.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use super::{Exit, RoundKind, TreeId};
use crate::plan::{Digest, NodeId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepKind {
    Setup,
    When,
    Until,
    DoneWhen,
    /// A gate that runs again, unjudged, because a later gate is being retried and may need what it builds.
    EarlierGate,
    /// A kind of step that a later release added.
    #[serde(other)]
    #[strum(to_string = "step")]
    Other,
}

/// What a step ran for. Every field is empty for the `setup` of a worktree that several nodes share.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepOwner {
    pub node: Option<NodeId>,
    pub attempt: Option<u32>,
    pub candidate: Option<u32>,
    /// The round of gates that the step prepares.
    pub round: Option<RoundKind>,
}

/// A step that has started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    #[serde(rename = "step")]
    pub kind: StepKind,
    #[serde(flatten)]
    pub owner: StepOwner,
    /// The tree that was checked out where it ran.
    pub tree: TreeId,
}

/// A step that has ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StepResult {
    #[serde(flatten)]
    pub step: Step,
    pub exit: Exit,
    pub millis: u64,
    /// Its standard output, followed by its standard error.
    pub log: Digest,
}

impl StepResult {
    pub fn duration(&self) -> Duration {
        Duration::from_millis(self.millis)
    }
}

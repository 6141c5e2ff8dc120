//! A person's decision to overrule a refusal.

use serde::{Deserialize, Serialize};

use super::{Names, Reason, Work};
use crate::plan::{Digest, NodeId};

/// Permission for one patch of one node to land in spite of the rules on tests and of the policy's `protect`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Waiver {
    pub node: NodeId,
    pub patch: Digest,
    pub by: String,
    /// What it has excused. This is empty in the run's first event, and later events add to it.
    pub excused: Vec<Excused>,
    /// The run in which it was given, if this run only started from that one's result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
}

impl Waiver {
    pub fn is_for(&self, work: &Work) -> bool {
        work.node == self.node && work.diff.as_ref().is_some_and(|diff| diff.patch == self.patch)
    }
}

/// The tests or the paths for which a patch would have been refused, for one reason.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Excused {
    pub reason: Reason,
    #[serde(flatten)]
    pub what: Names,
}

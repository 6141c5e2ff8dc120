//! What a run carries over from the runs that it resumes.
//!
//! It is part of the run's first event, and its blobs are copied before that is written. So a run that is interrupted
//! at any point can be resumed by itself, and nothing that an earlier run paid for is lost.

use serde::{Deserialize, Serialize};

use super::{AgentCall, Failure, Isolation, RefusedHost, Review, Shard, TreeId, Usage, Waiver, Work};
use crate::plan::{Digest, NodeId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EarlierRun {
    pub run_id: String,
    pub receipt: Digest,
    /// What it spent, which counts against this run's budget.
    pub usage: Usage,
    /// What its budget was charged besides, for models whose price is unknown.
    #[serde(default)]
    pub stand_in_usd: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// Its calls. Their prompts and outputs are copied into the evidence of each run that resumes it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub agents: Vec<AgentCall>,
    /// The sandbox in which its work was done, which may not be this run's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub isolation: Option<Isolation>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_hosts: Vec<RefusedHost>,
    /// Its result is what this run started from. That was other work, so it does not count against this run's budget.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub followed: bool,
}

/// The run from whose result a run started. It is also among the run's `resumes`, with its agents.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FollowedRun {
    pub run_id: String,
    pub receipt: Digest,
    /// The waivers that its result rests on. They excuse nothing in this run.
    pub waivers: Vec<Waiver>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Carried {
    /// At most one piece of work for each node and input tree.
    pub work: Vec<CarriedWork>,
    pub reviews: Vec<Review>,
    pub approvals: Vec<Approval>,
    /// The approvals that an earlier run waited for, and did not get.
    pub awaited: Vec<AwaitedApproval>,
}

/// Work that ran to its end in an earlier run, and what became of it there.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CarriedWork {
    pub run_id: String,
    pub work: Work,
    /// Work that is neither accepted nor refused was interrupted while it was being judged.
    pub accepted: bool,
    pub refusal: Option<Failure>,
    /// It was accepted, and then did not go with the changes before it.
    pub sent_back: bool,
}

/// Tells the scheduler of carried work. The work is taken over if its node meets the same input tree again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub node: NodeId,
    pub input: TreeId,
    pub attempt: u32,
    pub run_id: String,
    /// It was accepted, and then did not go with the changes before it.
    #[serde(default)]
    pub sent_back: bool,
}

/// A person's permission for an interactive node to start on one tree.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub node: NodeId,
    pub tree: TreeId,
    pub by: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AwaitedApproval {
    pub node: NodeId,
    pub tree: TreeId,
}

/// An approval that was given as the run was started, before the node's tree was known.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AdvanceApproval {
    /// The node as the user named it.
    pub node: String,
    pub by: String,
}

impl Carried {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn offers(&self) -> Vec<Offer> {
        let offer = |carried: &CarriedWork| Offer {
            node: carried.work.node.clone(),
            input: carried.work.input.clone(),
            attempt: carried.work.attempt,
            run_id: carried.run_id.clone(),
            sent_back: carried.sent_back,
        };
        self.work.iter().map(offer).collect()
    }

    /// Lists every blob that it names.
    pub fn blobs(&self) -> Vec<&Digest> {
        let mut blobs: Vec<&Digest> = self.reviews.iter().map(|review| &review.comments).collect();
        for CarriedWork { work, .. } in &self.work {
            blobs.extend([&work.stdout, &work.stderr, &work.output]);
            blobs.extend(work.files.values());
            blobs.extend(work.diff.as_ref().map(|diff| &diff.patch));
        }
        blobs
    }
}

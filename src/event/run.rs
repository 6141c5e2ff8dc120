//! What a run starts from, and what it lands.

use serde::{Deserialize, Serialize};

use super::{
    AdvanceApproval, Carried, CommitId, EarlierRun, FollowedRun, Isolation, Offer, StoredMaterial, TreeId, Waiver,
};
use crate::plan::{Digest, NodeId, Plan};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub commit: CommitId,
    pub tree: TreeId,
}

/// Everything that the scheduler knows besides later events, and everything that a receipt says of a run's origin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunStart {
    pub run_id: String,
    /// The version of paraph.
    pub version: String,
    pub plan: Plan,
    /// The stored manifest, or `None` when only the gates run.
    pub manifest: Option<Digest>,
    pub policy: PolicyOrigin,
    /// Every gate that a tree must pass, in order.
    pub gates: Vec<String>,
    pub start: Revision,
    /// The tree before the commits that no node made, if those were judged too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merge_base: Option<TreeId>,
    /// The start is a commit that paraph made of the uncommitted files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dirty: bool,
    /// The commit that those files lay on, which is the start's parent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head: Option<CommitId>,
    /// The project's directory within the repository, which is empty at the root.
    pub directory: String,
    pub identity: Identity,
    /// What agents are shown besides their tasks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub context: Vec<StoredMaterial>,
    pub isolation: Isolation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caches: Option<CacheUse>,
    /// How many nodes may run at a time.
    pub slots: u32,
    pub shard: Option<Shard>,
    pub no_agents: bool,
    /// Every earlier run that this one continues, directly or not.
    pub resumes: Vec<EarlierRun>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<FollowedRun>,
    pub offers: Vec<Offer>,
    #[serde(default, skip_serializing_if = "Carried::is_empty")]
    pub carried: Carried,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub advance_approvals: Vec<AdvanceApproval>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waivers: Vec<Waiver>,
    /// The version of the scheduler's rules. A log is replayed by the rules that decided it.
    #[serde(default)]
    pub scheduler_version: u32,
    /// The run got no further than asking for a plan. Its one node stands for that, and no gate ran.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_planned: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PolicyOrigin {
    pub source: PolicySource,
    pub commit: Option<CommitId>,
    pub digest: Option<Digest>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PolicySource {
    Commit,
    WorkingFile,
    /// There is no policy file.
    Defaults,
    /// A source that a later release added.
    #[serde(other)]
    Other,
}

/// Where the run took place, as its environment told it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub repository: Option<String>,
    pub event: Option<String>,
    pub workflow_ref: Option<String>,
    pub workflow_run: Option<String>,
    pub workflow_attempt: Option<String>,
    pub pull_request: Option<u64>,
    /// The issue on which a person asked for the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issue: Option<u64>,
    pub actor: Option<String>,
    /// The Action's stage. With `all`, only the sandbox stood between the agents and the signing key.
    pub stage: Option<String>,
}

/// The caches that a run used. Each is named by its path from a child's home.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CacheUse {
    pub directories: Vec<String>,
    /// The directories that earlier runs had filled.
    pub warm: Vec<String>,
    /// This is true if the start tree was trusted to add to them.
    pub writable: bool,
}

/// One of the parts into which a plan is split, to run on several machines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// Its number, counted from 1.
    pub number: u32,
    pub of: u32,
}

impl Shard {
    /// The most jobs that a GitHub Actions matrix can have.
    pub const MOST: u32 = 256;
}

impl std::str::FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(k, n)| k.trim().parse().ok().zip(n.trim().parse().ok()));
        let shard =
            numbers.map(|(number, of)| Self { number, of }).filter(|shard| (1..=shard.of).contains(&shard.number));
        shard.ok_or_else(|| format!("`{text}` is not a shard: write K/N with K from 1 to N, such as 2/4"))
    }
}

/// The commits that a run has put on its result branch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Landing {
    pub commit: CommitId,
    pub tree: TreeId,
    pub branch: String,
    /// The node of each commit, in order.
    pub nodes: Vec<NodeId>,
    /// Each commit's own patch. With `committed_at`, they rebuild the commits exactly.
    pub patches: Vec<Digest>,
    /// The time of the commits, in seconds since 1970.
    pub committed_at: i64,
    /// The patch from the start tree to the result.
    pub patch: Digest,
    #[serde(default)]
    pub message_style: MessageStyle,
}

/// How the messages of a run's commits were written. A job that rebuilds the commits must write the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MessageStyle {
    /// The node's id and the start of its task. A log that names no style has this one.
    #[default]
    TaskOnly,
    /// A subject, and the agent's final message.
    Described,
    /// A style that a later release added.
    #[serde(other)]
    Other,
}

//! What a caller asks of a run.

use std::path::PathBuf;
use std::time::Instant;

use super::{Document, LoadedPolicy, WaiverRequest};
use crate::event::{ActivityWatcher, AdvanceApproval, Identity, Material, Revision, Shard, TreeId};
use crate::evidence::Signer;
use crate::git::{Checkout, KeptFolder};
use crate::ledger::Ledger;
use crate::plan::{Digest, Manifest, Plan};
use crate::process::in_ci;
use crate::workspace::CacheAccess;

/// Asks a person whether a node may start on a tree. It gives up once its last argument says that the run is stopping.
pub type AskApproval = Box<dyn Fn(&str, &TreeId, &dyn Fn() -> bool) -> bool + Sync>;

/// Which part of a manifest's work a run is to do.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    /// It does whatever the resumed runs have not done.
    Work,
    /// As `Work`, unless a shard of the resumed runs is missing. That shard may have spent its part of the budget, so
    /// then no agent runs.
    JoinShards,
    /// No agent runs. Resumed work is judged afresh, and plain commands run again.
    Recheck,
    /// The start commit already holds the manifest's changes, so only their `done_when` tests and the gates run.
    Delivered,
}

pub struct RunRequest {
    /// When the user began to wait for the run.
    pub began: Instant,
    pub checkout: Checkout,
    pub start: Revision,
    /// The start is a commit of the uncommitted files, whose parent is HEAD.
    pub dirty: bool,
    pub policy: LoadedPolicy,
    /// Agents get the repository's instructions, skills and deny lists as this tree has them. It is that of the policy's
    /// commit or, beside a working policy, the user's own.
    pub settings_tree: TreeId,
    pub signer: Signer,
    pub mode: Mode,
    /// Without a manifest, the resumed run's is taken, or one is written for the goal, or only the gates run.
    pub manifest: Option<Document>,
    pub goal: Option<String>,
    /// What agents are shown besides their tasks. Without any, that of the resumed runs is taken.
    pub context: Vec<Material>,
    /// Where the evidence goes, if not under the git directory.
    pub out: Option<PathBuf>,
    pub jobs: Option<u32>,
    /// If this is set, the run takes no caches, worktrees or baseline from earlier runs, and leaves none.
    pub no_cache: bool,
    /// The evidence will be thrown away, so no later run may cite this one's baseline.
    pub is_trial: bool,
    /// The evidence of the runs to resume.
    pub resume: Vec<PathBuf>,
    /// The evidence of the run whose result takes the place of `start`.
    pub after: Option<PathBuf>,
    /// Receipts that are accepted although another key signed them.
    pub resume_digests: Vec<Digest>,
    pub shard: Option<Shard>,
    pub approvals: Vec<AdvanceApproval>,
    pub waivers: Vec<WaiverRequest>,
    /// The waivers of the resumed runs go on counting. On GitHub they do not, since only the event can give one.
    pub keeps_waivers: bool,
    /// Reviews and approvals are not carried over if another key signed any resumed run, although its receipt is named.
    pub doubts_other_signers: bool,
    pub ask: Option<AskApproval>,
    /// This is told what agents do while they run.
    pub watcher: ActivityWatcher,
    pub identity: Identity,
    /// The tree before the commits that no node made. The start tree is judged as a change of it.
    pub merge_base: Option<TreeId>,
    /// The ledger that knows what was spent today, if that is not the checkout's own.
    pub ledger: Option<Ledger>,
    /// More files and directories that no child may read.
    pub hidden: Vec<PathBuf>,
    /// More names and values to mask.
    pub secrets: Vec<(String, String)>,
    /// What the caller has to tell the user. It goes into the log.
    pub warnings: Vec<String>,
}

impl RunRequest {
    /// Makes a request to run only the gates, which a caller then adds to.
    pub fn new(checkout: Checkout, start: Revision, policy: LoadedPolicy, signer: Signer) -> Self {
        Self {
            settings_tree: policy.tree.clone().unwrap_or_else(|| start.tree.clone()),
            began: Instant::now(),
            checkout,
            start,
            dirty: false,
            policy,
            signer,
            mode: Mode::Work,
            manifest: None,
            goal: None,
            context: Vec::new(),
            out: None,
            jobs: None,
            no_cache: false,
            is_trial: false,
            resume: Vec::new(),
            after: None,
            resume_digests: Vec::new(),
            shard: None,
            approvals: Vec::new(),
            waivers: Vec::new(),
            keeps_waivers: false,
            doubts_other_signers: false,
            ask: None,
            watcher: |_| {},
            identity: Identity::default(),
            merge_base: None,
            ledger: None,
            hidden: Vec::new(),
            secrets: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Tells whether there is only a goal, with no manifest and no run that could bring one.
    pub fn starts_with_planning(&self) -> bool {
        self.manifest.is_none() && self.goal.is_some() && self.resume.is_empty()
    }

    /// Says what this run may do with the caches that last.
    pub(super) fn cache_access(&self, follows_a_run: bool) -> CacheAccess {
        if self.no_cache || self.mode == Mode::Recheck {
            return CacheAccess::None;
        }
        // A policy that is a working file came with the start commit, and could open the caches by itself.
        let is_policys_own = self.policy.commit.as_ref().is_none_or(|commit| *commit == self.start.commit);
        let is_local = !in_ci() && self.identity.stage.is_none();
        // Uncommitted files may be the work of any agent, and a run's result is.
        let may_be_an_agents = self.dirty || follows_a_run;
        if (is_local || is_policys_own) && !may_be_an_agents { CacheAccess::ReadAndWrite } else { CacheAccess::Read }
    }

    /// Gives the folder in which runs keep worktrees and the baseline for each other, unless this one is to do without.
    pub(super) fn kept_folder(&self) -> Option<KeptFolder> {
        let is_wanted = self.cache_access(false) != CacheAccess::None && self.policy.parsed.cache.is_on;
        KeptFolder::of(&self.checkout, &self.signer.key_for_kept_records().filter(|_| is_wanted)?)
    }

    /// Makes the plan that this request runs for a manifest.
    pub fn plan_for(&self, manifest: &Manifest) -> Plan {
        let plan = Plan::new(manifest, &self.policy.parsed, self.goal.as_deref());
        if self.mode == Mode::Delivered { plan.after_delivery() } else { plan }
    }
}

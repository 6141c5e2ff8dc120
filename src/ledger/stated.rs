//! What the ledger needs to know of a run, as its verified receipt states it.

use anyhow::{Context, Result};
use jiff::Timestamp;
use paraph_verify::VerifiedRun;
use serde::{Deserialize, Serialize};

use crate::agent::stand_in_charge;
use crate::event::{AgentCall, Approval, EarlierRun, Identity, Landing, PolicyOrigin, Revision, TreeId, Waiver};
use crate::plan::Digest;

/// The members of a receipt's predicate, and three facts from its log.
#[derive(Deserialize)]
pub struct StatedRun {
    pub run_id: String,
    pub name: String,
    pub started: Timestamp,
    pub identity: Identity,
    pub start: Revision,
    pub policy: PolicyOrigin,
    pub gates: Vec<GateProof>,
    pub agents: Vec<AgentCall>,
    pub resumes: Vec<EarlierRun>,
    pub approvals: Vec<Approval>,
    #[serde(default)]
    pub waivers: Vec<Waiver>,
    /// The project's directory within the repository.
    #[serde(skip)]
    pub directory: String,
    #[serde(skip)]
    merge_base: Option<TreeId>,
    #[serde(skip)]
    pub landed: Option<Landing>,
}

/// What one gate said of a run's result.
#[derive(Serialize, Deserialize)]
pub struct GateProof {
    pub gate: String,
    pub status: String,
    pub proof: String,
    /// How many failures `only_new_failures` let pass.
    #[serde(default)]
    pub tolerated: usize,
}

#[derive(Deserialize)]
struct LoggedStart {
    directory: String,
    merge_base: Option<TreeId>,
}

#[derive(Deserialize)]
struct LoggedName {
    event: String,
}

impl StatedRun {
    pub fn of(run: &VerifiedRun) -> Result<Self> {
        let is_landing = |line: &&String| {
            line.contains("\"landed\"")
                && serde_json::from_str::<LoggedName>(line).is_ok_and(|logged| logged.event == "landed")
        };
        let read = || -> Result<Self> {
            let LoggedStart { directory, merge_base } =
                serde_json::from_str(run.log.first().context("it has no log")?)?;
            let landed = run.log.iter().rfind(is_landing).map(|line| serde_json::from_str(line)).transpose()?;
            let stated = serde_json::from_slice(&serde_json::to_vec(&run.claims)?)?;
            Ok(Self { directory, merge_base, landed, ..stated })
        };
        read().context("this release cannot read the receipt")
    }

    /// Gives the tree from which the run counted new failures and other people's edits.
    pub fn compared_with(&self) -> &TreeId {
        self.merge_base.as_ref().unwrap_or(&self.start.tree)
    }

    /// Tells whether this run only started from the result of that one.
    pub fn follows(&self, run_id: &str) -> bool {
        self.resumes.iter().any(|earlier| earlier.followed && earlier.run_id == run_id)
    }

    /// Lists the patch of each landed commit, and the patch of them all.
    pub fn patches(&self) -> impl Iterator<Item = &Digest> {
        self.landed.iter().flat_map(|landed| landed.patches.iter().chain([&landed.patch]))
    }

    /// Lists the id and the calls of each run that this one carries on, and then its own.
    pub fn calls_by_run(&self) -> impl Iterator<Item = (&str, &[AgentCall])> {
        let earlier = self.resumes.iter().map(|run| (run.run_id.as_str(), run.agents.as_slice()));
        earlier.chain([(self.run_id.as_str(), self.agents.as_slice())])
    }

    /// Lists the id of each of those runs, and what a budget was charged for it.
    pub fn charges(&self) -> Vec<(String, f64)> {
        let own = self.agents.iter().map(|call| call.usage.priced_usd).sum::<f64>() + stand_in_charge(&self.agents);
        self.resumes.iter().map(charge_of).chain([(self.run_id.clone(), own)]).collect()
    }
}

/// Gives the id of a resumed run, and what a budget was charged for it.
pub fn charge_of(run: &EarlierRun) -> (String, f64) {
    (run.run_id.clone(), run.usage.priced_usd + run.stand_in_usd)
}

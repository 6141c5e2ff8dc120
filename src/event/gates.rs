//! What a gate round found.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::Display;

use super::{Exit, Finding, TreeId};
use crate::plan::{Digest, NodeId};

const MOST_NAMES: usize = 100;

/// One run of every gate on one tree.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub round: RoundKind,
    pub node: Option<NodeId>,
    pub tree: TreeId,
    /// The gates ran on this tree earlier in the run.
    pub reused: bool,
    /// The gates ran in a worktree that equalled a fresh clone, after a fresh `setup`.
    #[serde(default)]
    pub clean: bool,
    pub gates: Vec<GateResult>,
}

impl Round {
    pub fn passed(&self) -> bool {
        self.gates.iter().all(GateResult::lets_through)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RoundKind {
    Baseline,
    /// A pull request's merge base, which `only_new_failures` compares with.
    MergeBase,
    Candidate,
    /// Several changes together: a node's input, or a step in the search for the one at fault.
    Combined,
    Result,
    /// A kind of round that a later release added.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum GateStatus {
    Passed,
    Failed,
    Empty,
    Error,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GateResult {
    pub gate: String,
    pub status: GateStatus,
    /// What the gate proved, or why it did not pass, in one line.
    pub proof: String,
    /// What the user can do about a gate that did not pass, if anything is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    pub exit: Exit,
    pub millis: u64,
    /// This is `None` for a gate without a JUnit report.
    pub tests: Option<TestCounts>,
    /// Tests that run here and did not on the baseline.
    pub added: Names,
    /// Tests that failed on the baseline and pass here.
    pub fixed: Names,
    /// Tests that ran on the baseline, or after an earlier change, and are gone or skipped.
    pub lost: Names,
    /// An earlier tree gave no complete list of its tests, so more may be lost than `lost` names.
    #[serde(default)]
    pub lost_unchecked: bool,
    /// Tests that are gone or skipped, as `may_drop` allows.
    pub dropped: Names,
    /// How many failures `only_new_failures` let pass.
    pub tolerated: usize,
    /// The gate, or one of its tests, failed and then passed.
    pub flaky: bool,
    pub flaky_tests: Names,
    pub findings: Vec<Finding>,
    /// How many findings are beyond the limit, and so only in the reports.
    pub more_findings: usize,
    /// The output of each try.
    pub logs: Vec<Digest>,
    pub reports: BTreeMap<String, Digest>,
}

impl GateResult {
    /// Tells whether this gate lets the tree land: it passed, and no test was lost.
    pub fn lets_through(&self) -> bool {
        self.status == GateStatus::Passed && self.lost.count == 0
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestCounts {
    pub total: usize,
    pub failed: usize,
    pub skipped: usize,
}

/// A count, with the first of the names.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    pub count: usize,
    pub names: Vec<String>,
}

impl<'a> FromIterator<&'a str> for Names {
    fn from_iter<I: IntoIterator<Item = &'a str>>(all: I) -> Self {
        let mut all = all.into_iter();
        let names: Vec<String> = all.by_ref().take(MOST_NAMES).map(str::to_owned).collect();
        Self { count: names.len() + all.count(), names }
    }
}

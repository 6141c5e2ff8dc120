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
    /// The gates ran on this tree earlier in the run, or in the run that `remembered_from` names.
    pub reused: bool,
    /// The id of the earlier run whose baseline this is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remembered_from: Option<String>,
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
    /// A pull request's merge base, which its tests and `only_new_failures` are compared with.
    MergeBase,
    Candidate,
    /// Several changes together: a node's input, or a step in the search for the one at fault.
    Combined,
    Result,
    /// The test files as they were before a change, on the code after it.
    OldTests,
    /// The test files as they are after a change, on the code before it.
    OldCode,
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
    /// Tests that passed before, and whose old form fails on the new code.
    #[serde(default)]
    pub rewritten: Names,
    /// Tests that failed before, and whose old form still fails on the new code.
    #[serde(default)]
    pub weakened: Names,
    /// The new names of tests that only changed their name or their file.
    #[serde(default)]
    pub renamed: Names,
    /// For `needs_test`, the added or edited tests that fail on the old code.
    #[serde(default)]
    pub proven: Names,
    /// What would have refused this tree, had a person not waived it.
    #[serde(default)]
    pub waived: Names,
    /// The edited files that hold both code and tests, so that their old tests could not be run.
    #[serde(default)]
    pub edits_unchecked: Names,
    /// This is `None` for a gate without `coverage`, and for a tree that is no change.
    #[serde(default)]
    pub changed_coverage: Option<ChangedCoverage>,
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

    /// Lists the findings that say of each rewritten or weakened test which expectation no longer holds.
    pub fn changed_expectations(&self) -> impl Iterator<Item = &Finding> {
        let is_changed = |title: &String| self.rewritten.names.contains(title) || self.weakened.names.contains(title);
        self.findings.iter().filter(move |finding| finding.title.as_ref().is_some_and(is_changed))
    }
}

/// Of the changed lines that can run, how many there are and how many the tests ran.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedCoverage {
    pub lines: usize,
    pub run: usize,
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

impl Names {
    /// Writes the first names and how many more there are, such as "a, b and 3 more".
    pub fn listed(&self, most: usize) -> String {
        let shown = &self.names[..self.names.len().min(most)];
        match self.count.saturating_sub(shown.len()) {
            0 => shown.join(", "),
            more => format!("{} and {more} more", shown.join(", ")),
        }
    }
}

impl<'a> FromIterator<&'a str> for Names {
    fn from_iter<I: IntoIterator<Item = &'a str>>(all: I) -> Self {
        let mut all = all.into_iter();
        let names: Vec<String> = all.by_ref().take(MOST_NAMES).map(str::to_owned).collect();
        Self { count: names.len() + all.count(), names }
    }
}

//! The answer of the verifier, and the list of checks from which it is made.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};

use crate::{Claims, Demands, Digest, PublicKey, Refusal};

/// The answer of the verifier. It serializes to the document that `paraph verify --json` prints.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
#[must_use]
pub struct Verification {
    /// The conclusion. This is the one field to act on.
    pub verdict: Verdict,
    /// The checks in the order in which they were made, up to the first that failed.
    pub checks: Vec<Check>,
    /// What the evidence says. It is present whenever every check held, even if no key pins the signer.
    pub run: Option<VerifiedRun>,
}

impl Verification {
    /// Rejects evidence that the caller could not even open, such as a broken zip.
    pub fn unreadable(reason: impl Into<String>) -> Self {
        let failed = FailedCheck::rejected("receipt", reason);
        Checklist::default().conclude(Err(failed), &Demands::default())
    }
}

/// The conclusion about some evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    /// The evidence is intact, and meets every demand.
    Verified,
    /// The evidence is changed, incomplete, signed by another key, or not what was demanded.
    Rejected,
    /// This release cannot judge the evidence.
    Unsupported,
    /// The evidence is intact, but no key pins its signer.
    Unpinned,
    /// The evidence is authentic, but the run did not pass.
    NotPassed,
}

/// One check, and how it came out.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The name of the check, such as `signature` or `story`.
    #[serde(rename = "check")]
    pub name: &'static str,
    /// True if the check held.
    pub ok: bool,
    /// What was found, for people. It can quote the evidence, so escape it before you display it.
    pub detail: String,
}

/// A run, as told by evidence for which every check held.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct VerifiedRun {
    /// The kind of evidence.
    pub format: EvidenceFormat,
    /// The id of the run. It is empty for a Bernstein audit directory.
    pub run_id: String,
    /// How the run ended.
    pub status: FinalStatus,
    /// The digest of the receipt, or of the last checkpoint of a Bernstein audit directory.
    pub receipt_digest: Digest,
    /// The fingerprint of the signer's key, or `PARAPH_AUDIT_KEY` for a Bernstein audit directory.
    pub signer: String,
    /// True if a key in the demands is the signer's.
    pub pinned: bool,
    /// What the receipt states of the run.
    #[serde(rename = "predicate")]
    pub claims: Claims,
    /// Descriptions of what could have been changed unnoticed. Only Bernstein's formats have any.
    pub unsigned: Vec<String>,
    /// The signed lines of the log. Bernstein's formats give none.
    #[serde(skip)]
    pub log: Vec<String>,
    /// The signed text of the seal. It is empty for Bernstein's formats.
    #[serde(skip)]
    pub checkpoint: String,
    /// The signed name and digest of each file. Bernstein's formats give none.
    #[serde(skip)]
    pub files: BTreeMap<String, Digest>,
}

/// A kind of evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum EvidenceFormat {
    /// A receipt of paraph's, with or without its files.
    Paraph,
    /// A `run-receipt.json` of Bernstein's.
    BernsteinReceipt,
    /// An audit directory of Bernstein's.
    BernsteinAudit,
}

/// The status with which a log closes its run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FinalStatus {
    /// No node failed the run, every accepted change landed, and the result passed the gates, if there were any.
    Passed,
    /// A node failed the run or was blocked, a change did not land, or the result did not pass its gates.
    Failed,
    /// A node waits for approval.
    Waiting,
    /// The run is one shard of a larger one.
    Partial,
    /// The run was stopped or killed.
    Interrupted,
    /// The evidence does not say, as is the case with Bernstein's formats.
    Unknown,
}

impl FinalStatus {
    /// Gives the status as logs and receipts spell it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Waiting => "waiting",
            Self::Partial => "partial",
            Self::Interrupted => "interrupted",
            Self::Unknown => "unknown",
        }
    }
}

impl fmt::Display for FinalStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.as_str())
    }
}

impl Serialize for FinalStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// The check that ends a verification.
pub(crate) struct FailedCheck {
    name: &'static str,
    refusal: Refusal,
}

impl FailedCheck {
    pub fn rejected(name: &'static str, message: impl Into<String>) -> Self {
        Self { name, refusal: Refusal::rejected(message) }
    }
}

/// Names the check that a step belongs to, so that its refusal is listed under that name.
pub(crate) fn as_check<T>(name: &'static str, outcome: Result<T, Refusal>) -> Result<T, FailedCheck> {
    outcome.map_err(|refusal| FailedCheck { name, refusal })
}

/// The checks that have held so far.
#[derive(Default)]
pub(crate) struct Checklist(Vec<Check>);

impl Checklist {
    pub fn pass(&mut self, name: &'static str, detail: String) {
        self.0.push(Check { name, ok: true, detail });
    }

    /// Lists a check that held with what it found, or ends the verification with its refusal.
    pub fn record(&mut self, name: &'static str, outcome: Result<String, Refusal>) -> Result<(), FailedCheck> {
        let detail = as_check(name, outcome)?;
        self.pass(name, detail);
        Ok(())
    }

    /// Holds the key whose signature held against the demanded keys, and tells whether one of them pins it.
    pub fn record_signer(&mut self, key: &PublicKey, demands: &Demands) -> Result<bool, FailedCheck> {
        let is_pinned = demands.keys.contains(key) || demands.own_key == Some(*key);
        let signer = key.fingerprint();
        let outcome = match (is_pinned, demands.keys.is_empty()) {
            (true, true) => Ok(format!("signed by your own key, {signer}")),
            (true, false) => Ok(format!("signed by the given key {signer}")),
            (false, true) => Ok(format!("signed by {signer}, which nothing pins")),
            (false, false) => Err(rejection!("signed by {signer}, which is not among the given keys")),
        };
        self.record("signature", outcome)?;
        Ok(is_pinned)
    }

    pub fn conclude(self, outcome: Result<VerifiedRun, FailedCheck>, demands: &Demands) -> Verification {
        let Self(mut checks) = self;
        match outcome {
            Ok(run) => Verification { verdict: verdict_on(&run, demands), checks, run: Some(run) },
            Err(FailedCheck { name, refusal }) => {
                checks.push(Check { name, ok: false, detail: refusal.message });
                Verification { verdict: refusal.verdict, checks, run: None }
            }
        }
    }
}

fn verdict_on(run: &VerifiedRun, demands: &Demands) -> Verdict {
    if !run.pinned && !demands.integrity_only {
        Verdict::Unpinned
    } else if run.format == EvidenceFormat::Paraph && run.status != FinalStatus::Passed && !demands.allow_failed {
        Verdict::NotPassed
    } else {
        Verdict::Verified
    }
}

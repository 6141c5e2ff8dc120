//! The answer of the verifier.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};

use crate::checklist::{Checklist, FailedCheck};
use crate::{Claims, Demands, Digest};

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
    /// Why the verdict is [`Verdict::Rejected`]. No other verdict has a cause.
    pub cause: Option<RejectionCause>,
    /// What paraph's evidence says, if it was rejected only for [`OtherTree`](RejectionCause::OtherTree) or
    /// [`UnmetDemand`](RejectionCause::UnmetDemand). It is authentic only if it is `pinned`.
    pub intact_run: Option<VerifiedRun>,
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

/// Why evidence is rejected. With any cause but `Damaged`, the evidence was checked and is as it was signed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RejectionCause {
    /// The evidence is changed or incomplete, tells an impossible story, or is not evidence at all.
    Damaged,
    /// The demanded key or identity did not sign it, so anyone could have made it.
    OtherSigner,
    /// It vouches for another tree than the demanded one.
    OtherTree,
    /// It does not meet one of the other demands.
    UnmetDemand,
}

/// One check, and how it came out.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The name of the check, such as `signature` or `story`.
    #[serde(rename = "check")]
    pub name: &'static str,
    /// False if the check failed.
    pub ok: bool,
    /// False if the check could not be made, for want of a file, a key or a feature of this crate.
    pub made: bool,
    /// What was found, for people. It can quote the evidence, so escape it before you display it.
    pub detail: String,
}

/// A run, as told by evidence that is intact.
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
    /// True if a key in the demands is the signer's, or the demanded identity signed the receipt's digest.
    pub pinned: bool,
    /// The demanded identity, which signed the receipt's digest through Sigstore.
    pub attested_by: Option<String>,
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

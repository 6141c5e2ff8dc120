//! What a receipt states of its run, for callers to read.

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::json::{list, optional_text, text};

/// What a receipt states of its run. A field is `None` where the receipt has no text for it.
///
/// Every field but `one_time_key` has been compared with the log. Bernstein's formats fill none of them. The whole
/// signed predicate, less the log, the seal and the list of files, is what this serializes to.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Claims {
    /// The name that the manifest gave the run.
    pub name: Option<String>,
    /// When the run started by the signer's clock, in RFC 3339.
    pub started: Option<String>,
    /// The repository in which the run took place, as `OWNER/NAME`.
    pub repository: Option<String>,
    /// The workflow file and its ref, for a run in CI.
    pub workflow_ref: Option<String>,
    /// The id of the workflow run, for a run in CI.
    pub workflow_run: Option<String>,
    /// The commit that the run started from.
    pub start_commit: Option<String>,
    /// True if that commit was made of uncommitted files.
    pub dirty: bool,
    /// The commit that landed, if one did.
    pub result_commit: Option<String>,
    /// The tree of the commit that landed.
    pub result_tree: Option<String>,
    /// The digest of the policy file, if there was one.
    pub policy_digest: Option<String>,
    /// The commit that the policy was read from, unless it was a working file.
    pub policy_commit: Option<String>,
    /// True if the policy had a gate.
    pub checked: bool,
    /// What each gate said of the result.
    pub gates: Vec<GateClaim>,
    /// The backend of the sandbox.
    pub sandbox: Option<String>,
    /// True if the signing key was made for this run alone, so that it names no signer.
    pub one_time_key: bool,
    predicate: Value,
}

/// What one gate said of the result of a run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GateClaim {
    /// The name of the gate in the policy.
    pub name: String,
    /// The status of the gate. Only `passed` lets a tree land, and later releases may add others.
    pub status: String,
    /// What the gate proved, or why it did not pass, in one line.
    pub proof: String,
}

impl Claims {
    pub(crate) fn read(predicate: Value) -> Self {
        let read_gate = |gate: &Value| GateClaim {
            name: text(&gate["gate"]).to_owned(),
            status: text(&gate["status"]).to_owned(),
            proof: text(&gate["proof"]).to_owned(),
        };
        Self {
            name: optional_text(&predicate["name"]),
            started: optional_text(&predicate["started"]),
            repository: optional_text(&predicate["identity"]["repository"]),
            workflow_ref: optional_text(&predicate["identity"]["workflow_ref"]),
            workflow_run: optional_text(&predicate["identity"]["workflow_run"]),
            start_commit: optional_text(&predicate["start"]["commit"]),
            dirty: predicate["dirty"] == true,
            result_commit: optional_text(&predicate["result"]["commit"]),
            result_tree: optional_text(&predicate["result"]["tree"]),
            policy_digest: optional_text(&predicate["policy"]["digest"]),
            policy_commit: optional_text(&predicate["policy"]["commit"]),
            checked: predicate["checked"] == true,
            gates: list(&predicate["gates"]).iter().map(read_gate).collect(),
            sandbox: optional_text(&predicate["isolation"]["backend"]),
            one_time_key: predicate["signer"]["origin"] == "one-time",
            predicate,
        }
    }
}

impl Serialize for Claims {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.predicate.serialize(serializer)
    }
}

//! What a receipt states of its run, for callers to read.

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::json::{list, optional_text, text};

/// What a receipt states of its run. A field is `None` where the receipt has no text for it.
///
/// All fields are signed, and all but `agents`, `approvals` and `one_time_key` have been compared with the log.
/// Bernstein's formats fill none of them. The whole signed predicate, less the log, the seal and the list of files, is
/// what this serializes to.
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
    /// The account whose action started the workflow, for a run in CI.
    pub requester: Option<String>,
    /// The number of the pull request that the run was for.
    pub pull_request: Option<u64>,
    /// The number of the issue on which the run was asked for.
    pub issue: Option<u64>,
    /// Each call of an agent, beginning with those of the runs that this one resumed.
    pub agents: Vec<AgentClaim>,
    /// Who let each interactive node start.
    pub approvals: Vec<ApprovalClaim>,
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
    pub(crate) predicate: Value,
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

/// One call of an agent program.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct AgentClaim {
    /// The node that made the call. Planning has none.
    pub node: Option<String>,
    /// What the call was for: `plan`, `work` or `review`. Later releases may add others.
    pub purpose: String,
    /// The name of the program in the policy.
    pub program: String,
    /// The version that the program gave.
    pub version: Option<String>,
    /// The model that it used.
    pub model: Option<String>,
}

/// A person's permission for an interactive node to start.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ApprovalClaim {
    /// The id of the node.
    pub node: String,
    /// Who gave the permission.
    pub by: String,
}

impl Claims {
    pub(crate) fn read(predicate: Value) -> Self {
        let read_gate = |gate: &Value| GateClaim {
            name: text(&gate["gate"]).to_owned(),
            status: text(&gate["status"]).to_owned(),
            proof: text(&gate["proof"]).to_owned(),
        };
        let read_agent = |call: &Value| AgentClaim {
            node: optional_text(&call["node"]),
            purpose: text(&call["purpose"]).to_owned(),
            program: text(&call["cli"]).to_owned(),
            version: optional_text(&call["version"]),
            model: optional_text(&call["model"]),
        };
        let read_approval = |approval: &Value| ApprovalClaim {
            node: text(&approval["node"]).to_owned(),
            by: text(&approval["by"]).to_owned(),
        };
        let runs = list(&predicate["resumes"]).iter().chain([&predicate]);
        Self {
            name: optional_text(&predicate["name"]),
            started: optional_text(&predicate["started"]),
            repository: optional_text(&predicate["identity"]["repository"]),
            workflow_ref: optional_text(&predicate["identity"]["workflow_ref"]),
            workflow_run: optional_text(&predicate["identity"]["workflow_run"]),
            requester: optional_text(&predicate["identity"]["actor"]),
            pull_request: predicate["identity"]["pull_request"].as_u64(),
            issue: predicate["identity"]["issue"].as_u64(),
            agents: runs.flat_map(|run| list(&run["agents"])).map(read_agent).collect(),
            approvals: list(&predicate["approvals"]).iter().map(read_approval).collect(),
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

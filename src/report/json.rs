//! A run as JSON: the document that `--json` prints.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use crate::event::{GateResult, NodeRecord, NodeStatus, Reason, RoundKind, RunState, TreeId};
use crate::plan::{Digest, NodeId};

/// A gate's result together with its round, since the document lists the gates of all rounds in one array.
#[derive(Serialize)]
struct ListedGate<'a> {
    round: RoundKind,
    node: &'a Option<NodeId>,
    tree: &'a TreeId,
    reused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    remembered_from: Option<&'a str>,
    clean: bool,
    #[serde(flatten)]
    result: &'a GateResult,
}

/// A node as both the document and the receipt list it.
#[derive(Serialize)]
pub struct ListedNode<'a> {
    id: &'a str,
    status: NodeStatus,
    reason: Option<Reason>,
    message: Option<&'a str>,
    attempts: u32,
    inherited: bool,
    output: Option<&'a Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<&'a BTreeMap<String, Digest>>,
}

impl<'a> ListedNode<'a> {
    pub fn of(node: &'a NodeRecord) -> Self {
        Self {
            id: &node.id,
            status: node.status,
            reason: node.failure.as_ref().map(|failure| failure.reason),
            message: node.failure.as_ref().map(|failure| failure.message.as_str()),
            attempts: node.attempts(),
            inherited: node.inherited().is_some(),
            output: node.work.as_ref().map(|work| &work.output),
            files: node.work.as_ref().map(|work| &work.files).filter(|files| !files.is_empty()),
        }
    }
}

/// Builds the document that `--json` prints.
pub fn document(state: &RunState, evidence: &Path) -> Value {
    let mut gates = Vec::new();
    for round in &state.rounds {
        gates.extend(round.gates.iter().map(|result| ListedGate {
            round: round.round,
            node: &round.node,
            tree: &round.tree,
            reused: round.reused,
            remembered_from: round.remembered_from.as_deref(),
            clean: round.clean,
            result,
        }));
    }
    let result = state
        .landed
        .as_ref()
        .map(|landed| json!({"commit": landed.commit, "tree": landed.tree, "branch": landed.branch}));
    json!({
        "run_id": state.run.run_id,
        "name": state.run.plan.name,
        "status": state.status,
        "started": state.started,
        "spec_digest": state.run.plan.spec_digest,
        "checked": !state.run.gates.is_empty(),
        "result": result,
        "nodes": state.nodes.iter().map(ListedNode::of).collect::<Vec<_>>(),
        "agents": state.calls,
        "approvals": state.approvals,
        "waivers": state.waivers,
        "cost_usd": state.usage().cost_usd(),
        "tokens": state.usage().tokens(),
        "start": state.run.start.commit,
        "dirty": state.run.dirty,
        "after": state.run.after,
        "resumes": state.run.resumes,
        "evidence": evidence.display().to_string(),
        "sandbox": state.run.isolation.backend,
        "refused_hosts": state.first_refused_hosts().unwrap_or_default(),
        "gates": gates,
        "steps": state.steps,
        "warnings": state.warnings,
    })
}

//! Sorts the nodes that failed into those that fail the run and those that were allowed to fail.

use crate::event::{Failure, NodeRecord, NodeStatus, RunState};

/// This marks a node with `allow_failure` that failed.
pub const ALLOWED: &str = "allowed to fail";

pub struct FailedNode<'a> {
    pub node: &'a NodeRecord,
    pub failure: &'a Failure,
    pub is_allowed: bool,
}

/// Lists the nodes that have a failure, in plan order, but with the allowed failures last.
pub fn failed_nodes(state: &RunState) -> Vec<FailedNode<'_>> {
    let mut failed = Vec::new();
    for node in &state.nodes {
        if let Some(failure) = &node.failure {
            failed.push(FailedNode { node, failure, is_allowed: is_allowed_failure(state, node) });
        }
    }
    failed.sort_by_key(|failed| failed.is_allowed);
    failed
}

pub fn is_allowed_failure(state: &RunState, node: &NodeRecord) -> bool {
    node.status == NodeStatus::Failed && state.planned(&node.id).is_some_and(|planned| planned.allow_failure)
}

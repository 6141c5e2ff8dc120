//! Works out from a run's state which trees a node builds on.

use std::collections::{BTreeSet, HashSet};

use crate::event::{RunState, TreeId};

/// Lists the trees whose tests a change by this node must keep, besides the start tree.
///
/// Its input is enough when every change in it passed the gates, since each of those kept the tests before it. A
/// deferred change had no round, so then the tree of every earlier change counts.
pub fn trees_to_compare_with(state: &RunState, id: &str, input: &TreeId) -> Vec<TreeId> {
    let mut changes = Vec::new();
    let mut any_deferred = false;
    for position in ancestors(state, id) {
        if let Some(tree) = &state.nodes[position].accepted {
            changes.push(tree.clone());
            any_deferred |= state.run.plan.nodes[position].defer_gates;
        }
    }
    if !any_deferred {
        changes.clear();
    }
    if !changes.contains(input) {
        changes.push(input.clone());
    }
    changes
}

/// Finds the positions of the nodes whose changes may be in this node's input.
fn ancestors(state: &RunState, id: &str) -> BTreeSet<usize> {
    let own = state.position(id);
    let mut found = BTreeSet::new();
    let mut unvisited = Vec::from_iter(own);
    while let Some(position) = unvisited.pop() {
        let record = &state.nodes[position];
        // A node that made no change hands on only what its dependencies gave it.
        let onto = record.onto.iter().filter(|_| Some(position) == own || record.accepted.is_some());
        for parent in state.run.plan.nodes[position].depends_on.iter().chain(onto) {
            let Some(parent) = state.position(parent).filter(|parent| *parent < position) else { continue };
            if found.insert(parent) {
                unvisited.push(parent);
            }
        }
    }
    found
}

/// Finds the trees whose shared worktree a node that has not ended may still run in.
pub fn trees_still_shared(state: &RunState) -> HashSet<TreeId> {
    let mut needed = HashSet::from([state.run.start.tree.clone()]);
    // For each node, the trees that its dependents may get from it. They are listed in plan order.
    let mut handed_on: Vec<BTreeSet<&TreeId>> = Vec::new();
    for (record, node) in state.nodes.iter().zip(&state.run.plan.nodes) {
        let inputs = match record.history.last() {
            Some(attempt) => BTreeSet::from([&attempt.input]),
            None => {
                let parents = node.depends_on.iter().filter_map(|id| handed_on.get(state.position(id)?));
                parents.flatten().copied().collect()
            }
        };
        if !record.has_ended() && (node.is_plain() || node.when.is_some()) {
            needed.extend(inputs.iter().copied().cloned());
        }
        handed_on.push(record.accepted.as_ref().map_or(inputs, |tree| BTreeSet::from([tree])));
    }
    needed
}

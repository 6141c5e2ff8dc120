//! Works out from a run's state which trees a node builds on.

use std::collections::{BTreeSet, HashSet};

use crate::event::{RunState, TreeId};
use crate::gate::Basis;
use crate::plan::Node;

/// Says what a change by this node is compared with.
///
/// Its input is enough when every change in it passed the gates, since each of those answered for the tests before it.
/// A deferred change had no round, so then the start tree and the tree of every earlier change count too.
pub fn basis(state: &RunState, node: &Node, input: &TreeId) -> Basis {
    let start = &state.run.start.tree;
    let mut basis = Basis { earlier: vec![start.clone()], ..Basis::after(input) };
    let mut settled = vec![start.clone()];
    let mut any_deferred = false;
    for position in ancestors(state, &node.id) {
        let record = &state.nodes[position];
        let Some(tree) = &record.accepted else { continue };
        basis.earlier.push(tree.clone());
        basis.waived.push(record.id.clone());
        if state.run.plan.nodes[position].defer_gates {
            any_deferred = true;
        } else {
            settled.push(tree.clone());
        }
    }
    if !any_deferred {
        basis = Basis::after(input);
        settled = vec![input.clone()];
    }
    Basis { settled: node.needs_test.then_some(settled), ..basis }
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

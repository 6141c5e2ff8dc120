//! Deals the agents and changes of a plan out to several machines.

use crate::event::Shard;
use crate::plan::{Graph, Plan};

/// Sorts nodes into the groups that must stay on one machine: each agent or change with its ancestors, where groups
/// that overlap are one. Plain commands that nothing of that kind depends on are in no group.
fn groups(plan: &Plan, graph: &Graph) -> Vec<Vec<usize>> {
    let mut needs_a_group: Vec<bool> = plan.nodes.iter().map(|node| !node.is_plain()).collect();
    for index in (0..plan.nodes.len()).rev() {
        needs_a_group[index] |= graph.dependents[index].iter().any(|dependent| needs_a_group[*dependent]);
    }
    let mut groups = Vec::new();
    for first in 0..plan.nodes.len() {
        let mut group = Vec::new();
        let mut unvisited = vec![first];
        while let Some(index) = unvisited.pop() {
            if needs_a_group[index] {
                needs_a_group[index] = false;
                group.push(index);
                unvisited.extend(graph.dependencies[index].iter().chain(&graph.dependents[index]));
            }
        }
        if !group.is_empty() {
            groups.push(group);
        }
    }
    groups
}

/// Tells for each node whether this shard takes it. The groups are dealt out in plan order.
pub(super) fn membership(plan: &Plan, graph: &Graph, shard: Option<Shard>) -> Vec<bool> {
    let Some(Shard { number, of }) = shard else { return vec![true; plan.nodes.len()] };
    let mut is_taken = vec![false; plan.nodes.len()];
    let dealt = groups(plan, graph).into_iter().skip(number.saturating_sub(1) as usize).step_by(of.max(1) as usize);
    for index in dealt.flatten() {
        is_taken[index] = true;
    }
    is_taken
}

/// Lists the shards of a matrix of at most `most` jobs, as `K/N`. None of them is without work, unless all are.
pub fn shards(plan: &Plan, most: u32) -> Vec<String> {
    let count = groups(plan, &plan.graph()).len().clamp(1, most.max(1) as usize);
    (1..=count).map(|number| format!("{number}/{count}")).collect()
}

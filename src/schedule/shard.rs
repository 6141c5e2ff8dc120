//! Deals the agents and changes of a plan out to several machines.

use crate::event::Shard;
use crate::plan::{Graph, Plan};

/// Each agent and change with its ancestors, overlapping groups merged, in plan order.
fn groups(plan: &Plan, graph: &Graph) -> Vec<Vec<usize>> {
    let mut wanted: Vec<bool> = plan.nodes.iter().map(|node| !node.is_plain()).collect();
    for index in (0..wanted.len()).rev() {
        wanted[index] |= graph.dependents[index].iter().any(|dependent| wanted[*dependent]);
    }
    let mut groups = Vec::new();
    for first in 0..wanted.len() {
        let (mut group, mut frontier) = (Vec::new(), vec![first]);
        while let Some(index) = frontier.pop() {
            if std::mem::take(&mut wanted[index]) {
                group.push(index);
                frontier.extend(graph.dependencies[index].iter().chain(&graph.dependents[index]));
            }
        }
        if !group.is_empty() {
            group.sort_unstable();
            groups.push(group);
        }
    }
    groups
}

/// For each node, whether this run takes it.
pub(super) fn membership(plan: &Plan, graph: &Graph, shard: Option<Shard>) -> Vec<bool> {
    let mut here = vec![shard.is_none(); plan.nodes.len()];
    if let Some(Shard { number, of }) = shard {
        let dealt = groups(plan, graph).into_iter().skip(number.saturating_sub(1) as usize).step_by(of.max(1) as usize);
        dealt.flatten().for_each(|index| here[index] = true);
    }
    here
}

/// The shards of a matrix of at most `most` jobs, as `K/N`. None of them is without work, unless all are.
pub fn shards(plan: &Plan, most: u32) -> Vec<String> {
    let count = groups(plan, &plan.graph()).len().clamp(1, most.max(1) as usize);
    (1..=count).map(|number| format!("{number}/{count}")).collect()
}

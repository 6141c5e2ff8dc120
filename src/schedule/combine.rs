//! Applies changes in plan order and finds the first one at fault. This serves a node's input and the result alike.
//!
//! A deferred change, such as tests written first, may be red by itself. So changes are judged in groups: each change
//! that is not deferred, together with the deferred ones that it is the first to build on.

use std::collections::HashSet;

use crate::event::{Change, Failure, Fault, TreeId};
use crate::plan::NodeId;

/// What combining needs from git and from the gates. The scheduler's tests put a model in their place.
pub trait Combiner {
    type Error;

    /// Merges one change into a tree.
    fn merge(&self, onto: &TreeId, change: &Change) -> Result<Merged, Self::Error>;

    /// Runs the gates on a tree that was made from these changes.
    fn judge(&self, tree: &TreeId, changes: &[AppliedChange]) -> Result<Judgement, Self::Error>;
}

pub enum Merged {
    Tree(TreeId),
    Conflict(Failure),
}

pub enum Judgement {
    Passed,
    Refused(Failure),
}

#[derive(Clone)]
pub struct AppliedChange<'a> {
    pub change: &'a Change,
    /// The tree that it makes on top of the changes before it.
    pub tree: TreeId,
}

pub enum CombineOutcome<'a> {
    Passed {
        /// Every change.
        all: Vec<AppliedChange<'a>>,
        /// The changes that were judged, which leaves out deferred ones that nothing builds on yet. The last tree here
        /// passed the gates.
        judged: Vec<AppliedChange<'a>>,
    },
    Fault(Fault),
}

/// Some changes, applied up to the first that was refused.
struct Trial<'a> {
    applied: Vec<AppliedChange<'a>>,
    failure: Option<Failure>,
}

/// The nodes whose changes are judged as one. The last is the one that gets the blame.
type Group<'a> = Vec<&'a NodeId>;

/// Merges and judges `changes`, which are in plan order.
///
/// `complete` says that no further change will come. Until then, a deferred change that no other builds on is merged
/// but not judged, since a later change may still make it pass.
pub fn merge_and_judge<'a, C: Combiner>(
    combiner: &C,
    start: &TreeId,
    changes: &'a [Change],
    complete: bool,
) -> Result<CombineOutcome<'a>, C::Error> {
    let Trial { applied: all, failure: conflict } = merge_all(combiner, start, changes.iter())?;
    // A change before the conflict may fail the gates, and then it is the first at fault.
    let groups = groups(&changes[..all.len()], complete && conflict.is_none());
    let try_first = |count: usize| judge_groups(combiner, start, &all, &groups[..count]);

    let whole = try_first(groups.len())?;
    let Some(mut failure) = whole.failure else {
        let Some(failure) = conflict else { return Ok(CombineOutcome::Passed { all, judged: whole.applied }) };
        let onto = all.iter().map(|applied| applied.change.node.clone()).collect();
        return Ok(CombineOutcome::Fault(Fault { node: changes[all.len()].node.clone(), failure, onto }));
    };

    // This is a binary search, in which the first `good` groups are known to pass and the first `bad` to fail.
    let (mut good, mut bad) = (0, groups.len());
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        match try_first(middle)?.failure {
            None => good = middle,
            Some(earlier) => {
                bad = middle;
                failure = earlier;
            }
        }
    }
    let mut onto: Vec<NodeId> = groups[..bad].iter().flatten().copied().cloned().collect();
    // A failure needs at least one change, so the list is never empty.
    let node = onto.pop().unwrap_or_else(|| changes[0].node.clone());
    Ok(CombineOutcome::Fault(Fault { node, failure, onto }))
}

/// Merges changes one after another, and stops at the first conflict.
fn merge_all<'a, C: Combiner>(
    combiner: &C,
    start: &TreeId,
    changes: impl Iterator<Item = &'a Change>,
) -> Result<Trial<'a>, C::Error> {
    let mut applied: Vec<AppliedChange> = Vec::new();
    for change in changes {
        match combiner.merge(applied.last().map_or(start, |last| &last.tree), change)? {
            Merged::Tree(tree) => applied.push(AppliedChange { change, tree }),
            Merged::Conflict(failure) => return Ok(Trial { applied, failure: Some(failure) }),
        }
    }
    Ok(Trial { applied, failure: None })
}

/// Merges only those of `all` that are in these groups, and runs the gates on the tree that they make.
fn judge_groups<'a, C: Combiner>(
    combiner: &C,
    start: &TreeId,
    all: &[AppliedChange<'a>],
    groups: &[Group],
) -> Result<Trial<'a>, C::Error> {
    let chosen: HashSet<&NodeId> = groups.iter().flatten().copied().collect();
    let mut trial = if chosen.len() == all.len() {
        Trial { applied: all.to_vec(), failure: None }
    } else {
        let changes = all.iter().map(|applied| applied.change).filter(|change| chosen.contains(&change.node));
        merge_all(combiner, start, changes)?
    };
    if let (None, Some(last)) = (&trial.failure, trial.applied.last())
        && let Judgement::Refused(failure) = combiner.judge(&last.tree, &trial.applied)?
    {
        trial.failure = Some(failure);
    }
    Ok(trial)
}

/// Sorts changes into groups. With `with_leftovers`, the deferred changes that nothing builds on come last.
fn groups(changes: &[Change], with_leftovers: bool) -> Vec<Group<'_>> {
    let built_on: HashSet<&NodeId> = changes.iter().flat_map(|change| &change.deferred_ancestors).collect();
    let gated = changes.iter().filter(|change| !change.deferred);
    let leftovers =
        changes.iter().filter(|change| with_leftovers && change.deferred && !built_on.contains(&change.node));
    let mut taken = HashSet::new();
    let mut groups = Vec::new();
    for change in gated.chain(leftovers) {
        let members = change.deferred_ancestors.iter().chain([&change.node]);
        groups.push(members.filter(|node| taken.insert(*node)).collect());
    }
    groups
}

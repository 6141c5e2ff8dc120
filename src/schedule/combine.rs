//! Applies changes in plan order and finds the first one at fault. It serves a node's input and the result alike.

use std::collections::HashSet;

use crate::event::{Change, Failure, Fault, TreeId};
use crate::plan::NodeId;

/// What combining needs from git and from the gates.
pub trait Combiner {
    type Error;

    fn apply(&self, onto: &TreeId, change: &Change) -> Result<Result<TreeId, Failure>, Self::Error>;

    /// Says why the tree that these changes make does not pass the gates, if it does not.
    fn refusal(&self, tree: &TreeId, changes: &[&Change]) -> Result<Option<Failure>, Self::Error>;
}

/// Changes, each with the tree after it.
type Steps<'a> = Vec<(&'a Change, TreeId)>;

pub struct Combined<'a> {
    /// Every change.
    pub all: Steps<'a>,
    /// The same, less the deferred changes that were not judged. Its last tree passed the gates.
    pub gated: Steps<'a>,
}

/// Unless `complete`, a deferred change with no gated one on top is applied but not judged: its time is yet to come.
pub fn combine<'a, B: Combiner>(
    combiner: &B,
    start: &TreeId,
    changes: &'a [Change],
    complete: bool,
) -> Result<Result<Combined<'a>, Fault>, B::Error> {
    let (applied, conflict) = apply(combiner, start, changes.iter())?;
    // A change before the conflict may be at fault too, and it comes first.
    let units = units(&changes[..applied.len()], complete && conflict.is_none());
    let judge = |count: usize| -> Result<Result<Steps<'a>, Failure>, B::Error> {
        let steps = if count == units.len() && members(&units).count() == applied.len() {
            applied.clone()
        } else {
            let chosen: HashSet<&NodeId> = members(&units[..count]).collect();
            match apply(combiner, start, changes.iter().filter(|change| chosen.contains(&change.node)))? {
                (_, Some(conflict)) => return Ok(Err(conflict)),
                (steps, None) => steps,
            }
        };
        let Some((_, tree)) = steps.last() else { return Ok(Ok(steps)) };
        let members: Vec<&Change> = steps.iter().map(|(change, _)| *change).collect();
        let refusal = combiner.refusal(tree, &members)?;
        Ok(refusal.map_or(Ok(steps), Err))
    };

    Ok(match (judge(units.len())?, conflict) {
        (Ok(gated), None) => Ok(Combined { all: applied, gated }),
        (Ok(_), Some(failure)) => {
            let onto = applied.iter().map(|(change, _)| change.node.clone()).collect();
            Err(Fault { node: changes[applied.len()].node.clone(), failure, onto })
        }
        (Err(mut failure), _) => {
            // The first `good` units pass and the first `bad` do not.
            let (mut good, mut bad) = (0, units.len());
            while bad - good > 1 {
                let middle = good.midpoint(bad);
                match judge(middle)? {
                    Ok(_) => good = middle,
                    Err(earlier) => (bad, failure) = (middle, earlier),
                }
            }
            let mut onto: Vec<NodeId> = members(&units[..bad]).cloned().collect();
            Err(Fault { node: onto.pop().unwrap_or_else(|| changes[0].node.clone()), failure, onto })
        }
    })
}

type Applied<'a> = (Steps<'a>, Option<Failure>);

/// Stops at the first conflict.
fn apply<'a, B: Combiner>(
    combiner: &B,
    start: &TreeId,
    changes: impl Iterator<Item = &'a Change>,
) -> Result<Applied<'a>, B::Error> {
    let mut steps: Steps = Vec::new();
    for change in changes {
        match combiner.apply(steps.last().map_or(start, |(_, tree)| tree), change)? {
            Ok(tree) => steps.push((change, tree)),
            Err(conflict) => return Ok((steps, Some(conflict))),
        }
    }
    Ok((steps, None))
}

/// What is judged as one: a change, last, with the deferred changes that it is the first to build on.
fn units(changes: &[Change], with_leftovers: bool) -> Vec<Vec<&NodeId>> {
    let built_on: HashSet<&NodeId> = changes.iter().flat_map(|change| &change.carries).collect();
    let gated = changes.iter().filter(|change| !change.deferred);
    let leftovers =
        changes.iter().filter(|change| with_leftovers && change.deferred && !built_on.contains(&change.node));
    let mut taken = HashSet::new();
    let unit = |change| with_carried(change).filter(|node| taken.insert(*node)).collect();
    gated.chain(leftovers).map(unit).collect()
}

fn with_carried(change: &Change) -> impl Iterator<Item = &NodeId> {
    change.carries.iter().chain([&change.node])
}

fn members<'a>(units: &[Vec<&'a NodeId>]) -> impl Iterator<Item = &'a NodeId> {
    units.iter().flatten().copied()
}

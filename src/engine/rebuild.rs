//! Makes a tree of an earlier run again, from the patches in its evidence and the merges that its log names.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};

use crate::base::with_hint;
use crate::event::{Change, Combination, Entry, Event, Fact, Note, Order, RunState, TreeId};
use crate::evidence::Evidence;
use crate::git::{MergeOutcome, Store};
use crate::plan::{Digest, suggest};
use crate::process::Halted;

/// How a run came by one of its trees.
enum TreeSource<'a> {
    Patch {
        onto: &'a TreeId,
        patch: &'a Digest,
    },
    /// These changes were merged, in order, into the start tree.
    Merge(&'a [Change]),
}

/// A tree of a run, with the words that say which it is.
pub struct ChosenTree {
    pub tree: TreeId,
    pub description: String,
}

/// Chooses the tree that a node last left or, with no node, the run's result. Without a result it is the start tree.
pub fn choose(state: &RunState, node: Option<&str>) -> Result<ChosenTree> {
    let run = &state.run.run_id;
    let chosen = |tree: &TreeId, description| Ok(ChosenTree { tree: tree.clone(), description });
    let Some(id) = node else {
        return match &state.landed {
            Some(landed) => chosen(&landed.tree, format!("the result of run {run}")),
            None => chosen(&state.run.start.tree, format!("the start of run {run}, in which nothing landed")),
        };
    };
    let Some(node) = state.node(id) else {
        let known = state.nodes.iter().map(|node| node.id.as_str());
        bail!(with_hint(format!("run {run} has no node `{id}`"), suggest(id, known)));
    };
    for attempt in node.history.iter().rev() {
        let candidates = attempt.chosen.and_then(|number| attempt.candidates.get(&number)).into_iter();
        let mut works = candidates.chain(attempt.candidates.values()).filter_map(|candidate| candidate.work.as_ref());
        if let Some(diff) = works.find_map(|work| work.diff.as_ref()) {
            return chosen(&diff.tree, format!("what attempt {} of `{id}` left in run {run}", attempt.number));
        }
    }
    let attempt = node.history.last().with_context(|| {
        with_hint(format!("`{id}` has no tree, since it never started; it is {}", node.status), "name another node")
    })?;
    chosen(&attempt.input, format!("the input of `{id}` in run {run}, where it changed nothing"))
}

/// Puts a tree of the run into a store that has the run's start, with the trees that it was made from.
pub fn rebuild(store: &Store, entries: &[Entry], evidence: &Evidence, wanted: &TreeId) -> Result<()> {
    // A tree is made only from earlier ones, so one walk backwards finds all that are needed.
    let mut needed = vec![wanted];
    let mut steps = Vec::new();
    for (tree, source) in sources(&store.start.tree, entries).into_iter().rev() {
        if needed.contains(&tree) {
            match source {
                TreeSource::Patch { onto, .. } => needed.push(onto),
                TreeSource::Merge(changes) => {
                    needed.extend(changes.iter().flat_map(|change| [&change.base, &change.tree]))
                }
            }
            steps.push((tree, source));
        }
    }
    for (tree, source) in steps.into_iter().rev() {
        let made = match source {
            TreeSource::Patch { onto, patch } => store.apply_patch(onto, &evidence.blob(patch)?),
            TreeSource::Merge(changes) => merge(store, changes),
        };
        match made {
            Err(error) if error.is::<Halted>() => return Err(error),
            made => ensure!(
                made.is_ok_and(|made| made == *tree),
                with_hint(
                    format!("the evidence does not rebuild the tree {}; a secret in it may be masked", tree.short()),
                    "`paraph show --patch NODE` prints what was kept"
                )
            ),
        }
    }
    Ok(())
}

/// Lists each tree that the log says was made, in order, with the first way in which it was.
fn sources<'a>(start: &'a TreeId, entries: &'a [Entry]) -> Vec<(&'a TreeId, TreeSource<'a>)> {
    let mut being_combined = HashMap::new();
    let mut sources = Vec::new();
    for entry in entries {
        match &entry.event {
            Event::Note(Note::WorkFinished(work)) => {
                if let Some(diff) = &work.diff {
                    sources.push((&diff.tree, TreeSource::Patch { onto: &work.input, patch: &diff.patch }));
                }
            }
            Event::Order(Order::CombineStarted { node: Some(node), changes, .. }) => {
                being_combined.insert(node, changes);
            }
            Event::Fact(Fact::Combined { node: Some(node), outcome: Combination::Tree(tree) }) => {
                sources.extend(being_combined.remove(node).map(|changes| (tree, TreeSource::Merge(changes))));
            }
            Event::Note(Note::Landed(landed)) => {
                sources.push((&landed.tree, TreeSource::Patch { onto: start, patch: &landed.patch }));
            }
            _ => {}
        }
    }
    let mut known = HashSet::from([start]);
    sources.retain(|(tree, _)| known.insert(tree));
    sources
}

fn merge(store: &Store, changes: &[Change]) -> Result<TreeId> {
    let mut tree = store.start.tree.clone();
    for change in changes {
        tree = match store.merge(&change.base, &tree, &change.tree)? {
            MergeOutcome::Clean(merged) => merged,
            MergeOutcome::Conflict(_) => bail!("the change of `{}` conflicts", change.node),
        };
    }
    Ok(tree)
}

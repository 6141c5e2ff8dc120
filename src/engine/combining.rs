//! Gives the scheduler's combining real git and real gates.

use anyhow::Result;

use super::Engine;
use crate::event::{Change, Combination, Failure, Finding, Reason, RoundKind, TreeId};
use crate::git::MergeOutcome;
use crate::plan::NodeId;
use crate::report::text::headline;
use crate::schedule::{AppliedChange, CombineOutcome, Combiner, Judgement, Merged, merge_and_judge};

/// The most conflicting files that a refusal lists.
const MOST_CONFLICTS: usize = 50;

struct GitAndGates<'a, 'run> {
    engine: &'a Engine<'run>,
    node: Option<&'a NodeId>,
}

impl Combiner for GitAndGates<'_, '_> {
    type Error = anyhow::Error;

    fn merge(&self, onto: &TreeId, change: &Change) -> Result<Merged> {
        Ok(match self.engine.tools.store.merge(&change.base, onto, &change.tree)? {
            MergeOutcome::Clean(tree) => Merged::Tree(tree),
            MergeOutcome::Conflict(paths) => Merged::Conflict(conflict(&paths)),
        })
    }

    fn judge(&self, tree: &TreeId, changes: &[AppliedChange]) -> Result<Judgement> {
        let verdict = self.engine.gates.round(RoundKind::Combined, self.node, tree, &own_trees(changes))?;
        let Err(failure) = verdict.check() else { return Ok(Judgement::Passed) };
        let message = format!("together with the changes before it, {}", failure.message);
        Ok(Judgement::Refused(Failure { message, ..failure }))
    }
}

/// Lists the tree that each change made by itself. A combination must keep the tests of every one.
fn own_trees(changes: &[AppliedChange]) -> Vec<TreeId> {
    changes.iter().map(|applied| applied.change.tree.clone()).collect()
}

fn conflict(paths: &[String]) -> Failure {
    let message = format!("it conflicts with an earlier change in {}", headline(&paths.join(", "), 200));
    let finding = |path: &String| Finding::in_file(path, "an earlier change edits the same lines");
    Failure {
        findings: paths.iter().take(MOST_CONFLICTS).map(finding).collect(),
        ..Failure::new(Reason::Conflict, message)
    }
}

impl Engine<'_> {
    /// Combines changes into a node's input or, with no node, into the result, which it then lands.
    pub(super) fn combine(&self, node: Option<&NodeId>, changes: &[Change], complete: bool) -> Result<Combination> {
        let start = &self.run.start.tree;
        let combined = merge_and_judge(&GitAndGates { engine: self, node }, start, changes, complete)?;
        match (combined, node) {
            (CombineOutcome::Fault(fault), _) => Ok(Combination::Fault(fault)),
            (CombineOutcome::Passed { all, .. }, Some(_)) => Ok(Combination::Tree(self.last_tree(&all))),
            (CombineOutcome::Passed { judged, .. }, None) => self.judge_and_land(&judged),
        }
    }

    /// Records the result's own round, which the receipt cites, and lands the result if it passed.
    fn judge_and_land(&self, changes: &[AppliedChange]) -> Result<Combination> {
        let tree = self.last_tree(changes);
        if self.run.gates.is_empty() {
            return Ok(Combination::Tree(tree));
        }
        let verdict = self.gates.round(RoundKind::Result, None, &tree, &own_trees(changes))?;
        let Some(approved) = verdict.approved() else { return Ok(Combination::Red) };
        if !changes.is_empty() {
            self.land(&approved, changes)?;
        }
        Ok(Combination::Tree(tree))
    }

    fn last_tree(&self, changes: &[AppliedChange]) -> TreeId {
        changes.last().map_or(&self.run.start.tree, |last| &last.tree).clone()
    }
}

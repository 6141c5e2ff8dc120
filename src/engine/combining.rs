//! Gives the scheduler's combining real git and real gates.

use anyhow::Result;

use super::Engine;
use crate::event::{Change, Combination, Failure, Finding, Reason, RoundKind, TreeId};
use crate::git::MergeOutcome;
use crate::plan::NodeId;
use crate::report::text::headline;
use crate::schedule::{Combined, Combiner, combine};

/// The most conflicting files that a refusal lists.
const MOST_CONFLICTS: usize = 50;

struct GitAndGates<'a, 'run> {
    engine: &'a Engine<'run>,
    node: Option<&'a NodeId>,
}

impl Combiner for GitAndGates<'_, '_> {
    type Error = anyhow::Error;

    fn apply(&self, onto: &TreeId, change: &Change) -> Result<Result<TreeId, Failure>> {
        Ok(match self.engine.tools.store.merge(&change.base, onto, &change.tree)? {
            MergeOutcome::Clean(tree) => Ok(tree),
            MergeOutcome::Conflict(paths) => Err(conflict(&paths)),
        })
    }

    fn refusal(&self, tree: &TreeId, changes: &[&Change]) -> Result<Option<Failure>> {
        let ancestors: Vec<TreeId> = changes.iter().map(|change| change.tree.clone()).collect();
        let Err(failure) = self.engine.gates.round(RoundKind::Combined, self.node, tree, &ancestors)?.check() else {
            return Ok(None);
        };
        Ok(Some(Failure { message: format!("together with the changes before it, {}", failure.message), ..failure }))
    }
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
        let Combined { all, gated } = match combine(&GitAndGates { engine: self, node }, start, changes, complete)? {
            Ok(combined) => combined,
            Err(fault) => return Ok(Combination::Fault(fault)),
        };
        let commits = if node.is_some() { all } else { gated };
        let tree = commits.last().map_or(start, |(_, tree)| tree).clone();
        if node.is_none() && !self.run.gates.is_empty() {
            let ancestors: Vec<TreeId> = commits.iter().map(|(change, _)| change.tree.clone()).collect();
            let Some(approved) = self.gates.round(RoundKind::Result, None, &tree, &ancestors)?.approved() else {
                return Ok(Combination::Red);
            };
            if !commits.is_empty() {
                self.land(&approved, &commits)?;
            }
        }
        Ok(Combination::Tree(tree))
    }
}

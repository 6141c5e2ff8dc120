//! Gives the scheduler's combining real git and real gates.

use anyhow::Result;

use super::Engine;
use crate::event::{Change, Combination, Failure, Finding, Reason, RoundKind, TreeId};
use crate::gate::{Basis, Objections, Subject};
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
        let subject = Subject { kind: RoundKind::Combined, node: self.node, tree };
        self.engine.extend_waivers(subject, changes)?;
        let verdict = self.engine.gates.round(subject, &self.engine.basis_of(changes))?;
        let Err(failure) = verdict.check() else { return Ok(Judgement::Passed) };
        let message = format!("together with the changes before it, {}", failure.message);
        Ok(Judgement::Refused(Failure { message, ..failure }))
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
        let verdict =
            self.gates.round(Subject { kind: RoundKind::Result, node: None, tree: &tree }, &self.basis_of(changes))?;
        let Some(approved) = verdict.approved() else { return Ok(Combination::Red) };
        if !changes.is_empty() {
            self.land(&approved, changes)?;
        }
        Ok(Combination::Tree(tree))
    }

    /// Says what a tree that these changes make together is compared with.
    fn basis_of(&self, changes: &[AppliedChange]) -> Basis {
        let mut basis = Basis::after(&self.run.start.tree);
        for AppliedChange { change, .. } in changes {
            basis.parts.push(change.tree.clone());
            // No round has compared a deferred change with its own input.
            if change.deferred {
                basis.earlier.push(change.base.clone());
            }
            if self.is_waived(&change.node) {
                basis.waived.push(change.node.clone());
            }
        }
        basis
    }

    /// Tells whether a node's accepted change is a patch that a person has waived.
    fn is_waived(&self, node: &NodeId) -> bool {
        let state = self.journal.state();
        let work = state.node(node).and_then(|record| record.work.as_ref());
        work.is_some_and(|work| self.run.waivers.iter().any(|waiver| waiver.is_for(work)))
    }

    /// Lets each waiver also excuse what its patch causes only together with the changes before it, and nothing else.
    fn extend_waivers(&self, subject: Subject, changes: &[AppliedChange]) -> Result<()> {
        let objections_to_first = |count: usize| match changes[..count].last() {
            Some(last) => {
                self.gates.objections(Subject { tree: &last.tree, ..subject }, &self.basis_of(&changes[..count]))
            }
            None => Ok(Objections::default()),
        };
        for (position, AppliedChange { change, .. }) in changes.iter().enumerate() {
            if self.is_waived(&change.node) && !objections_to_first(changes.len())?.is_empty() {
                let caused = objections_to_first(position + 1)?.without(&objections_to_first(position)?);
                self.gates.waive(&change.node, &caused)?;
            }
        }
        Ok(())
    }

    fn last_tree(&self, changes: &[AppliedChange]) -> TreeId {
        changes.last().map_or(&self.run.start.tree, |last| &last.tree).clone()
    }
}

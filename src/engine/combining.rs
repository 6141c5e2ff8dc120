//! Gives the scheduler's combining real git and real gates, and lands the result.

use anyhow::{Result, ensure};

use super::Engine;
use crate::event::{
    Change, Combination, Event, Failure, Finding, Landing, ObjectId, Reason, Recorder, RoundKind, RunStart,
};
use crate::gate::Approved;
use crate::plan::Task;
use crate::report::text::{harmless, headline};
use crate::schedule::{Bench, Combined, combine};

struct RealBench<'a, 'run> {
    engine: &'a Engine<'run>,
    node: Option<&'a str>,
}

impl Bench for RealBench<'_, '_> {
    type Error = anyhow::Error;

    fn apply(&self, onto: &ObjectId, change: &Change) -> Result<Result<ObjectId, Failure>> {
        Ok(self.engine.tools.store.merge(&change.base, onto, &change.tree)?.map_err(|paths| Failure {
            findings: paths
                .iter()
                .take(50)
                .map(|path| Finding::in_file(path, "an earlier change edits the same lines"))
                .collect(),
            ..Failure::new(
                Reason::Conflict,
                format!("it conflicts with an earlier change in {}", headline(&paths.join(", "), 200)),
            )
        }))
    }

    fn refusal(&self, tree: &ObjectId) -> Result<Option<Failure>> {
        let refusal = self.engine.gates.round(RoundKind::Combined, self.node, tree)?.refusal();
        Ok(refusal.map(|failure| Failure {
            message: format!("together with the changes before it, {}", failure.message),
            ..failure
        }))
    }
}

impl Engine<'_> {
    /// For a node's input, or with no node for the result.
    pub(super) fn combine(&self, node: Option<&str>, changes: &[Change], complete: bool) -> Result<Combination> {
        let start = &self.run.start.tree;
        let Combined { all, gated } = match combine(&RealBench { engine: self, node }, start, changes, complete)? {
            Ok(combined) => combined,
            Err(fault) => return Ok(Combination::Fault(fault)),
        };
        let steps = if node.is_some() { all } else { gated };
        let tree = steps.last().map_or(start, |(_, tree)| tree).clone();
        if node.is_none() && !self.run.gates.is_empty() {
            let Some(approved) = self.gates.round(RoundKind::Result, None, &tree)?.approved() else {
                return Ok(Combination::Red);
            };
            if !steps.is_empty() {
                self.land(&approved, &steps)?;
            }
        }
        Ok(Combination::Tree(tree))
    }

    /// The one way for a change to reach the user's repository.
    fn land(&self, approved: &Approved, steps: &[(&Change, ObjectId)]) -> Result<()> {
        let store = self.tools.store;
        ensure!(
            steps.last().is_some_and(|(_, tree)| tree == approved.tree()),
            "the last commit is not the tree that passed"
        );
        let committed_at = jiff::Timestamp::now().as_second();
        let (mut commit, mut before, mut patches) = (self.run.start.commit.clone(), &self.run.start.tree, Vec::new());
        // The summary's copy of the plan is masked.
        let run = std::sync::Arc::clone(&self.journal.pages().summary.run);
        for (change, tree) in steps {
            commit = store.commit(&commit, tree, &commit_message(&run, &change.node), committed_at)?;
            patches.push(self.journal.keep(&store.patch(before, tree, true)?)?);
            before = tree;
        }
        let landing = Landing {
            commit,
            patches,
            committed_at,
            tree: approved.tree().clone(),
            branch: store.result_branch(&self.run.run_id),
            nodes: steps.iter().map(|(change, _)| change.node.clone()).collect(),
            patch: self.journal.keep(&store.patch(&self.run.start.tree, approved.tree(), true)?)?,
        };
        self.journal.record(Event::Landed(landing.clone()))?;
        store.export(&landing.commit, &landing.branch)
    }
}

/// It holds nothing that an agent wrote, which could pose as a trailer or close an issue.
pub(super) fn commit_message(run: &RunStart, id: &str) -> String {
    let task = run.plan.nodes.iter().find(|node| node.id == id).map_or("", |node| match &node.task {
        Task::Agent(agent) => &agent.prompt,
        Task::Command(command) => command,
    });
    let subject = harmless(&headline(&format!("{id}: {}", task.trim()), 71));
    format!("{subject}\n\nParaph-Node: {id}\nParaph-Spec: {}\nParaph-Run: {}\n", run.plan.spec_digest, run.run_id)
}

//! Lands the result. This is the one way for a change to reach the user's repository.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::{Engine, patches};
use crate::event::{Landing, Note, Recorder, RunStart, TreeId};
use crate::gate::Approved;
use crate::plan::{Digest, NodeId, Task};
use crate::report::text::{headline, sanitize};
use crate::schedule::AppliedChange;

impl Engine<'_> {
    /// Makes one commit for each change, and puts them on a new branch.
    pub(super) fn land(&self, approved: &Approved, changes: &[AppliedChange]) -> Result<()> {
        let (store, start) = (self.tools.store, &self.run.start);
        ensure!(
            changes.last().is_some_and(|last| last.tree == *approved.tree()),
            "the last commit is not the tree that passed"
        );
        // The logged plan is masked, and a job that rebuilds these commits has only that one.
        let logged = Arc::clone(&self.journal.state().run);
        let committed_at = jiff::Timestamp::now().as_second();
        let (mut commit, mut before, mut patches) = (start.commit.clone(), &start.tree, Vec::new());
        for AppliedChange { change, tree } in changes {
            commit = store.commit(&commit, tree, &commit_message(&logged, &change.node), committed_at)?;
            patches.push(self.store_patch(before, tree)?);
            before = tree;
        }

        let patch = self.store_patch(&start.tree, approved.tree())?;
        let rebuilt = store.apply_patch(&start.tree, &self.journal.blobs.get(&patch)?);
        ensure!(
            rebuilt.context("the result's patch does not apply")? == *approved.tree(),
            "the result's patch does not give the tree that passed"
        );
        // The branch is made first, so that the log never names one that does not exist.
        let branch = store.export_result(&commit, &self.run.run_id)?;
        let nodes = changes.iter().map(|applied| applied.change.node.clone()).collect();
        let landing = Landing { commit, tree: approved.tree().clone(), branch, nodes, patches, committed_at, patch };
        Ok(self.journal.record(Note::Landed(landing))?)
    }

    fn store_patch(&self, from: &TreeId, to: &TreeId) -> Result<Digest> {
        let patch = patches::without_secrets(self.tools.store, &self.tools.launcher.secrets, from, to)?;
        Ok(self.journal.blobs.put(&patch)?)
    }
}

/// Writes the message of a node's commit. It holds no word of an agent's, which could pose as a trailer or close an
/// issue.
pub(super) fn commit_message(run: &RunStart, id: &NodeId) -> String {
    let task = run.plan.nodes.iter().find(|node| node.id == *id).map_or("", |node| match &node.task {
        Task::Agent(agent) => &agent.prompt,
        Task::Command(command) => command,
    });
    let subject = sanitize(&headline(&format!("{id}: {}", task.trim()), 71));
    format!("{subject}\n\nParaph-Node: {id}\nParaph-Spec: {}\nParaph-Run: {}\n", run.plan.spec_digest, run.run_id)
}

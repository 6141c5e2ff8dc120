//! Lands the result. This is the one way for a change to reach the user's repository.

use anyhow::{Context, Result, ensure};

use super::{Engine, patches};
use crate::event::{Landing, MessageStyle, Note, Recorder, TreeId};
use crate::gate::Approved;
use crate::plan::Digest;
use crate::report::commit_message;
use crate::schedule::AppliedChange;

impl Engine<'_> {
    /// Makes one commit for each change, and puts them on a new branch.
    pub(super) fn land(&self, approved: &Approved, changes: &[AppliedChange]) -> Result<()> {
        let (store, start) = (self.tools.store, &self.run.start);
        ensure!(
            changes.last().is_some_and(|last| last.tree == *approved.tree()),
            "the last commit is not the tree that passed"
        );
        let message_style = MessageStyle::Described;
        let read_blob = |digest: &Digest| self.journal.blobs.get(digest).ok();
        let committed_at = jiff::Timestamp::now().as_second();
        let (mut commit, mut before, mut patches) = (start.commit.clone(), &start.tree, Vec::new());
        for AppliedChange { change, tree } in changes {
            let message = commit_message::write(&self.journal.state(), &change.node, message_style, read_blob);
            commit = store.commit(&commit, tree, &message, committed_at)?;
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
        let landing = Landing {
            commit,
            tree: approved.tree().clone(),
            branch,
            nodes,
            patches,
            committed_at,
            patch,
            message_style,
        };
        Ok(self.journal.record(Note::Landed(landing))?)
    }

    fn store_patch(&self, from: &TreeId, to: &TreeId) -> Result<Digest> {
        let patch = patches::without_secrets(self.tools.store, &self.tools.launcher.secrets, from, to)?;
        Ok(self.journal.blobs.put(&patch)?)
    }
}

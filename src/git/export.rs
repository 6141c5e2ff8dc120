//! Copies a run's result into the user's repository as a new branch. Nothing else writes to that repository.

use anyhow::Result;
use git2::{ObjectType, Odb, Oid, Repository};

use super::{Store, oid};
use crate::event::CommitId;

impl Store {
    /// A result's branch is named by one of these and then the run's id.
    ///
    /// The first is the usual one. The second is needed because git cannot have `paraph/…` beside a branch, or a stale
    /// file, that is itself called `paraph`.
    pub const RESULT_BRANCH_PREFIXES: [&str; 2] = ["paraph/", "paraph-"];

    /// Puts a run's result on a new branch of the user's repository, and returns the branch's name.
    pub fn export_result(&self, commit: &CommitId, run_id: &str) -> Result<String> {
        let [usual, flat] = Self::RESULT_BRANCH_PREFIXES.map(|prefix| format!("{prefix}{run_id}"));
        let Err(error) = self.export(commit, &usual) else { return Ok(usual) };
        self.export(commit, &flat).map_err(|_| error.context(format!("cannot make the branch {usual}")))?;
        Ok(flat)
    }

    /// Copies a commit into the user's repository, under a branch that must not exist yet.
    pub fn export(&self, commit: &CommitId, branch: &str) -> Result<()> {
        let ours = self.repository();
        let theirs = self.checkout.open()?;
        let destination = theirs.odb()?;
        let mut missing = vec![ours.find_commit(oid(commit)?)?];
        while let Some(last) = missing.last().filter(|last| !destination.exists(last.id())) {
            missing.push(last.parent(0)?);
        }
        for commit in missing.iter().rev() {
            copy_object(&ours, &destination, commit.tree_id())?;
            copy_object(&ours, &destination, commit.id())?;
        }
        theirs.reference(&format!("refs/heads/{branch}"), oid(commit)?, false, "paraph: result of a run")?;
        Ok(())
    }
}

/// Copies an object that the destination lacks. A tree's entries go first, so that the destination never holds a tree
/// that it cannot read.
fn copy_object(source: &Repository, destination: &Odb, object: Oid) -> Result<()> {
    if destination.exists(object) {
        return Ok(());
    }
    if let Ok(tree) = source.find_tree(object) {
        for entry in tree.iter().filter(|entry| entry.kind() != Some(ObjectType::Commit)) {
            copy_object(source, destination, entry.id())?;
        }
    }
    let objects = source.odb()?;
    let found = objects.read(object)?;
    destination.write(found.kind(), found.data())?;
    Ok(())
}

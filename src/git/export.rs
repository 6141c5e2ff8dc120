//! Copies a run's result into the user's repository as a new branch.

use anyhow::Result;

use super::Store;
use super::scratch::is_run_id;
use crate::event::CommitId;

impl Store {
    /// A result's branch is named by one of these and then the run's id.
    ///
    /// The first is the usual one. The second is needed because git cannot have `paraph/…` beside a branch, or a stale
    /// file, that is itself called `paraph`.
    pub const RESULT_BRANCH_PREFIXES: [&str; 2] = ["paraph/", "paraph-"];

    /// Finds the id of the run that made a branch. A user's own branch, such as `paraph/mine`, has none.
    pub fn run_id_of_branch(branch: &str) -> Option<&str> {
        Self::RESULT_BRANCH_PREFIXES.iter().find_map(|prefix| branch.strip_prefix(prefix)).filter(|id| is_run_id(id))
    }

    /// Puts a run's result on a new branch of the user's repository, and returns the branch's name.
    pub fn export_result(&self, commit: &CommitId, run_id: &str) -> Result<String> {
        let [usual, flat] = Self::RESULT_BRANCH_PREFIXES.map(|prefix| format!("{prefix}{run_id}"));
        let Err(error) = self.export(commit, &usual) else { return Ok(usual) };
        self.export(commit, &flat).map_err(|_| error.context(format!("cannot make the branch {usual}")))?;
        Ok(flat)
    }

    /// Copies a commit into the user's repository, under a branch that must not exist yet.
    pub fn export(&self, commit: &CommitId, branch: &str) -> Result<()> {
        self.export_lfs_files(commit)?;
        let range = format!("{commit}\n^{}\n", self.start.commit);
        let pack = self.git()?.stdin(range.as_bytes()).run(&["pack-objects", "--revs", "--stdout", "--window=0"])?;
        let theirs = self.checkout.git(&self.halt)?;
        theirs.clone().stdin(&pack).run(&["unpack-objects"])?;
        // The empty old value demands that the branch is new.
        let name = format!("refs/heads/{branch}");
        theirs.run(&["update-ref", "-m", "paraph: result of a run", &name, commit.as_str(), ""])?;
        Ok(())
    }
}

//! Merges trees, with the outcome that `git merge` gives.

use anyhow::Result;

use super::Store;
use crate::event::ObjectId;

impl Store {
    /// The files that moved between two trees, as a merge would detect them: each old path with its new path.
    pub fn renames(&self, from: &ObjectId, to: &ObjectId) -> Result<Vec<(String, String)>> {
        // A merge compares up to 7,000 files, and never pairs empty ones.
        let detection = ["--find-renames", "-l7000", "--no-rename-empty"];
        let listing = ["diff-tree", "-r", "-z", "--name-status", "--diff-filter=R"];
        let fields = self.git()?.paths(&[&listing[..], &detection, &[&from.0, &to.0]].concat())?;
        let (records, _) = fields.as_chunks();
        Ok(records.iter().map(|[_status, old, new]| (old.clone(), new.clone())).collect())
    }
}

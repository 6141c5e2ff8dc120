//! Finds the submodules that a tree needs, and the commit that it needs of each.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use git2::{ObjectType, Oid};

use super::checkout::is_checkout;
use super::{Checkout, Store, id, oid};
use crate::base::with_hint;
use crate::event::{CommitId, TreeId};
use crate::process::Halt;

/// A submodule, as one tree has it.
#[derive(Clone, PartialEq)]
pub(super) struct Submodule {
    /// Its path from the top of the outermost repository.
    pub path: PathBuf,
    pub tree: TreeId,
}

impl Store {
    /// Lists those of the start tree's submodules that a tree has, outer ones first. A merge base can have one at
    /// another commit, or not at all.
    pub(super) fn submodules_of(&self, tree: &TreeId) -> Result<Vec<Submodule>> {
        let top = Submodule { path: PathBuf::new(), tree: tree.clone() };
        let mut found: Vec<Submodule> = Vec::new();
        self.with_repository(|repository| {
            for Submodule { path, .. } in &self.submodules {
                let outer = found.iter().rfind(|outer| path.starts_with(&outer.path)).unwrap_or(&top);
                let entry = repository.find_tree(oid(&outer.tree)?)?.get_path(path.strip_prefix(&outer.path)?);
                if let Ok(entry) = entry
                    && entry.kind() == Some(ObjectType::Commit)
                {
                    let commit = repository.find_commit(entry.id()).map_err(|_| lacks_commit(path, entry.id()))?;
                    found.push(Submodule { path: path.clone(), tree: id(commit.tree_id()) });
                }
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// Names the submodules that a tree does not have as the start tree has them.
    pub fn changed_submodules(&self, tree: &TreeId) -> Result<Vec<String>> {
        let found = self.submodules_of(tree)?;
        let changed = self.submodules.iter().filter(|submodule| !found.contains(submodule));
        Ok(changed.map(|submodule| submodule.path.display().to_string()).collect())
    }
}

impl Checkout {
    /// Lists the submodules of a tree that are checked out here, each with the commit that the tree names.
    pub fn submodules(&self, tree: &TreeId, halt: &Halt) -> Result<Vec<(Checkout, CommitId)>> {
        let mut submodules = Vec::new();
        for entry in self.git(halt)?.paths(&["ls-tree", "-r", "-z", tree.as_str()])? {
            let Some((commit, path)) = entry.strip_prefix("160000 commit ").and_then(|rest| rest.split_once('\t'))
            else {
                continue;
            };
            let root = self.root.join(path);
            // A path must not lead out of this checkout, by a link or by `..`.
            if is_checkout(&root) && root.canonicalize().is_ok_and(|real| real == root && real.starts_with(&self.root))
            {
                submodules.push((Checkout::of_any_owner(&root)?, CommitId::from(commit.to_owned())));
            }
        }
        Ok(submodules)
    }
}

pub(super) fn not_checked_out(path: &Path) -> anyhow::Error {
    anyhow!(with_hint(
        format!("the submodule {} is not checked out", path.display()),
        "run `git submodule update --init --recursive`; in a workflow, give actions/checkout `submodules: recursive` \
        and a `ref` that has this submodule"
    ))
}

pub(super) fn lacks_commit(path: &Path, commit: Oid) -> anyhow::Error {
    anyhow!(with_hint(
        format!("the submodule {} lacks the commit {commit}", path.display()),
        format!("run `git fetch origin {commit}` in it")
    ))
}

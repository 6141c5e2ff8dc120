//! Looks through the start tree for what a plain checkout would get wrong.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use git2::{ObjectType, Oid, Repository, Tree};

use super::{Checkout, id};
use crate::event::ObjectId;

#[derive(Default)]
pub struct Inventory {
    /// Each submodule's path and tree, outer ones first.
    pub submodules: Vec<(String, ObjectId)>,
    /// Object directories of the submodules.
    pub object_dirs: Vec<PathBuf>,
    /// Filters that some `.gitattributes` names, and that would change files in the user's own checkout.
    pub filters: Vec<String>,
    pub has_attributes: bool,
}

impl Inventory {
    pub fn take(checkout: &Checkout, tree: Oid) -> Result<Self> {
        let mut inventory = Self::default();
        inventory.add_repository(&checkout.open()?, tree, &checkout.root, "")?;
        inventory.filters.sort();
        inventory.filters.dedup();
        Ok(inventory)
    }

    fn add_repository(&mut self, repository: &Repository, tree: Oid, root: &Path, prefix: &str) -> Result<()> {
        let config = repository.config()?;
        let mut is_partial = false;
        config.entries(Some(r"promisor$|partialclone$"))?.for_each(|_| is_partial = true)?;
        let objects = repository.odb()?;
        let mut pending = vec![(prefix.to_owned(), tree)];
        while let Some((directory, tree)) = pending.pop() {
            let tree: Tree = repository.find_tree(tree).map_err(|_| not_fetched(&directory))?;
            for entry in &tree {
                let path = || format!("{directory}{}", String::from_utf8_lossy(entry.name_bytes()));
                match entry.kind() {
                    Some(ObjectType::Tree) => pending.push((path() + "/", entry.id())),
                    Some(ObjectType::Commit) => self.add_submodule(root, &path(), entry.id())?,
                    _ if is_partial && !objects.exists(entry.id()) => return Err(not_fetched(&path())),
                    _ if entry.name_bytes() == b".gitattributes" => {
                        self.has_attributes = true;
                        let blob = repository.find_blob(entry.id())?;
                        let text = String::from_utf8_lossy(blob.content());
                        let named = text.split_whitespace().filter_map(|word| word.strip_prefix("filter="));
                        let defined = |name: &str| {
                            ["smudge", "process"]
                                .iter()
                                .any(|key| config.get_entry(&format!("filter.{name}.{key}")).is_ok())
                        };
                        self.filters.extend(named.filter(|name| *name == "lfs" || defined(name)).map(str::to_owned));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn add_submodule(&mut self, root: &Path, path: &str, commit: Oid) -> Result<()> {
        let found = Repository::open(root.join(path)).ok().and_then(|module| {
            let tree = module.find_commit(commit).ok()?.tree_id();
            Some((module, tree))
        });
        let Some((module, tree)) = found else {
            bail!(
                "the submodule {path} is not checked out at {commit}\nhelp: run `git submodule update --init --recursive`, or give actions/checkout `submodules: recursive`"
            );
        };
        self.submodules.push((path.to_owned(), id(tree)));
        self.object_dirs.push(module.commondir().join("objects").canonicalize()?);
        self.add_repository(&module, tree, root, &format!("{path}/"))
    }
}

fn not_fetched(path: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "this is a partial clone, and `{path}` has not been fetched\nhelp: gates need every file: run `git sparse-checkout disable`, or clone without a filter"
    )
}

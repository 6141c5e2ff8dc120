//! Looks through the start tree for what a plain checkout would get wrong.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use git2::{ObjectType, Oid, Repository};

use super::{Checkout, Git, id};
use crate::base::with_hint;
use crate::event::TreeId;

/// What the start tree needs besides its own files.
#[derive(Default)]
pub struct Inventory {
    /// Each submodule's path and tree, outer ones first.
    pub submodules: Vec<(PathBuf, TreeId)>,
    /// The object directories of the submodules.
    pub object_dirs: Vec<PathBuf>,
    /// The filters that some `.gitattributes` names, and that would change files in the user's own checkout.
    pub filters: Vec<String>,
}

/// The user's repository or one of its submodules, with the tree that the run takes from it.
struct RepositoryTree<'a> {
    repository: Repository,
    tree: Oid,
    /// The repository's path from the top of the user's checkout.
    prefix: &'a Path,
}

impl Inventory {
    /// Looks through a tree and its submodules. `git` serves to read `.gitmodules`, and needs no repository.
    pub fn take(checkout: &Checkout, tree: Oid, git: &Git) -> Result<Self> {
        let mut inventory = Self::default();
        let top = RepositoryTree { repository: checkout.open()?, tree, prefix: Path::new("") };
        inventory.add_repository(&top, checkout, git)?;
        inventory.filters.sort();
        inventory.filters.dedup();
        Ok(inventory)
    }

    fn add_repository(&mut self, source: &RepositoryTree, checkout: &Checkout, git: &Git) -> Result<()> {
        let repository = &source.repository;
        let config = repository.config()?;
        let is_partial = config.entries(Some(r"promisor$|partialclone$"))?.next().transpose()?.is_some();
        let objects = repository.odb()?;
        let mut gitlinks = Vec::new();
        let mut pending = vec![(source.prefix.to_owned(), source.tree)];
        while let Some((directory, tree)) = pending.pop() {
            for entry in &repository.find_tree(tree).map_err(|_| not_fetched(&directory))? {
                let path = || directory.join(OsStr::from_bytes(entry.name_bytes()));
                match entry.kind() {
                    Some(ObjectType::Tree) => pending.push((path(), entry.id())),
                    Some(ObjectType::Commit) => gitlinks.push((path(), entry.id())),
                    _ if is_partial && !objects.exists(entry.id()) => return Err(not_fetched(&path())),
                    _ if entry.name_bytes() == b".gitattributes" => {
                        self.add_filters(repository.find_blob(entry.id())?.content(), &config);
                    }
                    _ => {}
                }
            }
        }
        if gitlinks.is_empty() {
            return Ok(());
        }
        // A gitlink that `.gitmodules` does not name stays an empty directory, as it does in any clone.
        let declared = declared_submodules(source, git)?;
        for (path, commit) in gitlinks.iter().filter(|(path, _)| declared.contains(path)) {
            let submodule = open_submodule(checkout, path, *commit)?;
            self.submodules.push((path.clone(), id(submodule.tree)));
            self.object_dirs.push(submodule.repository.commondir().join("objects").canonicalize()?);
            self.add_repository(&submodule, checkout, git)?;
        }
        Ok(())
    }

    fn add_filters(&mut self, attributes: &[u8], config: &git2::Config) {
        let text = String::from_utf8_lossy(attributes);
        for name in text.split_whitespace().filter_map(|word| word.strip_prefix("filter=")) {
            let is_set = |key| config.get_entry(&format!("filter.{name}.{key}")).is_ok();
            if name == "lfs" || is_set("smudge") || is_set("process") {
                self.filters.push(name.to_owned());
            }
        }
    }
}

/// Lists the paths that a repository's `.gitmodules` names, from the top of the user's checkout.
fn declared_submodules(source: &RepositoryTree, git: &Git) -> Result<Vec<PathBuf>> {
    let tree = source.repository.find_tree(source.tree)?;
    let Some(entry) = tree.get_name(".gitmodules").filter(|entry| entry.kind() == Some(ObjectType::Blob)) else {
        return Ok(Vec::new());
    };
    let git = git.clone().stdin(source.repository.find_blob(entry.id())?.content());
    let query = ["config", "--file", "-", "--no-includes", "-z", "--get-regexp", r"^submodule\..*\.path$"];
    let answer = git.ask(&query).map_err(|error| {
        let file = source.prefix.join(".gitmodules");
        anyhow!(with_hint(format!("cannot read {}: {error:#}", file.display()), "mend that file and commit it"))
    })?;
    // Each setting is its key, a line break and its value.
    let settings = answer.stdout.split(|byte| *byte == 0);
    let values = settings.filter_map(|setting| setting.splitn(2, |byte| *byte == b'\n').nth(1));
    Ok(values.map(|path| source.prefix.join(OsStr::from_bytes(path))).collect())
}

fn open_submodule<'a>(checkout: &Checkout, path: &'a Path, commit: Oid) -> Result<RepositoryTree<'a>> {
    if let Ok(repository) = Repository::open(checkout.root.join(path))
        && let Ok(tree) = repository.find_commit(commit).map(|commit| commit.tree_id())
    {
        return Ok(RepositoryTree { repository, tree, prefix: path });
    }
    bail!(with_hint(
        format!("the submodule {} is not checked out at {commit}", path.display()),
        "run `git submodule update --init --recursive`, or give actions/checkout `submodules: recursive`"
    ))
}

fn not_fetched(path: &Path) -> anyhow::Error {
    anyhow!(with_hint(
        format!("this is a partial clone, and `{}` has not been fetched", path.display()),
        "gates need every file: run `git sparse-checkout disable`, or clone without a filter"
    ))
}

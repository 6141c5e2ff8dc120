//! Looks through the start tree for what a plain checkout would get wrong.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use git2::{ObjectType, Oid, Repository};

use super::checkout::{common_git_dir, is_checkout};
use super::submodules::{Submodule, lacks_commit, not_checked_out};
use super::{Checkout, Git, id, lfs};
use crate::base::with_hint;
use crate::process::Halt;

/// The settings that tell of a partial clone, of filters, and of where Git LFS keeps its files.
const SETTINGS: &str = r"promisor$|partialclone$|^filter\.|^lfs\.storage$";

/// What the start tree needs besides its own files.
#[derive(Default)]
pub(super) struct Inventory {
    /// The submodules, outer ones first.
    pub submodules: Vec<Submodule>,
    /// The object directories of the user's repository, and then of its submodules.
    pub object_dirs: Vec<PathBuf>,
    /// The directories in which Git LFS would keep the files of each of those.
    pub lfs_dirs: Vec<PathBuf>,
    /// The filters that some `.gitattributes` names, and that would change files in the user's own checkout.
    pub filters: Vec<String>,
}

/// What taking an inventory works with.
pub(super) struct InventoryTaker<'a> {
    pub checkout: &'a Checkout,
    /// The run's repository. It borrows from the user's, and is made to borrow from each submodule that is found.
    pub repository: &'a Repository,
    /// A git for the run's repository.
    pub git: &'a Git,
    /// A directory for links to the submodules.
    pub scratch: &'a Path,
    pub halt: &'a Halt,
}

/// The user's repository or one of its submodules, with the tree that the run takes from it.
struct RepositoryTree {
    git: Git,
    git_dir: PathBuf,
    tree: Oid,
    /// The repository's path from the top of the user's checkout.
    prefix: PathBuf,
}

impl InventoryTaker<'_> {
    /// Looks through a tree and its submodules.
    pub fn take(&self, tree: Oid) -> Result<Inventory> {
        let mut inventory = Inventory::default();
        let git = self.checkout.git(self.halt)?;
        let top = RepositoryTree { git, git_dir: self.checkout.git_dir.clone(), tree, prefix: PathBuf::new() };
        self.add_repository(&top, &mut inventory)?;
        inventory.filters.sort();
        inventory.filters.dedup();
        Ok(inventory)
    }

    fn add_repository(&self, source: &RepositoryTree, inventory: &mut Inventory) -> Result<()> {
        let settings = read_settings(&source.git, &["config", "-z", "--get-regexp", SETTINGS])?;
        let lfs_storage = settings.get("lfs.storage").map_or(Path::new("lfs"), PathBuf::as_path);
        inventory.lfs_dirs.push(source.git_dir.join(lfs_storage).join("objects"));
        inventory.object_dirs.push(source.git_dir.join("objects"));

        let is_partial = settings.keys().any(|key| key.ends_with("promisor") || key.ends_with("partialclone"));
        let objects = self.repository.odb()?;
        let mut gitlinks = Vec::new();
        let mut pending = vec![(source.prefix.clone(), source.tree)];
        while let Some((directory, tree)) = pending.pop() {
            for entry in &self.repository.find_tree(tree).map_err(|_| not_fetched(&directory))? {
                let path = || directory.join(OsStr::from_bytes(entry.name_bytes()));
                match entry.kind() {
                    Some(ObjectType::Tree) => pending.push((path(), entry.id())),
                    Some(ObjectType::Commit) => gitlinks.push((path(), entry.id())),
                    _ if is_partial && !objects.exists(entry.id()) => return Err(not_fetched(&path())),
                    _ if entry.name_bytes() == b".gitattributes" => {
                        let attributes = self.repository.find_blob(entry.id())?;
                        inventory.filters.extend(active_filters(attributes.content(), &settings));
                    }
                    _ => {}
                }
            }
        }
        if gitlinks.is_empty() {
            return Ok(());
        }
        // A gitlink that `.gitmodules` does not name stays an empty directory, as it does in any clone.
        let declared = self.declared_submodules(source)?;
        for (path, commit) in gitlinks.into_iter().filter(|(path, _)| declared.contains(path)) {
            let submodule = self.open_submodule(&path, commit, inventory.submodules.len())?;
            inventory.submodules.push(Submodule { path, tree: id(submodule.tree) });
            self.add_repository(&submodule, inventory)?;
        }
        Ok(())
    }

    /// Lists the paths that a repository's `.gitmodules` names, from the top of the user's checkout.
    fn declared_submodules(&self, source: &RepositoryTree) -> Result<Vec<PathBuf>> {
        let tree = self.repository.find_tree(source.tree)?;
        let Some(entry) = tree.get_name(".gitmodules").filter(|entry| entry.kind() == Some(ObjectType::Blob)) else {
            return Ok(Vec::new());
        };
        let git = self.git.clone().stdin(self.repository.find_blob(entry.id())?.content());
        let query = ["config", "--file", "-", "--no-includes", "-z", "--get-regexp", r"^submodule\..*\.path$"];
        let settings = read_settings(&git, &query).map_err(|error| {
            let file = source.prefix.join(".gitmodules");
            anyhow!(with_hint(format!("cannot read {}: {error:#}", file.display()), "mend that file and commit it"))
        })?;
        Ok(settings.values().map(|path| source.prefix.join(path)).collect())
    }

    /// Borrows a submodule's objects, and finds the tree of its commit. Each submodule has its own `number`.
    fn open_submodule(&self, path: &Path, commit: Oid, number: usize) -> Result<RepositoryTree> {
        let root = self.checkout.root.join(path);
        if !is_checkout(&root) {
            return Err(not_checked_out(path));
        }
        // A command's directory has to be UTF-8, which a submodule's path need not be.
        let link = self.scratch.join(format!("submodule-{number}"));
        std::os::unix::fs::symlink(&root, &link)?;
        let git = Git::as_user(&link, self.halt)?;
        let cannot_open = || format!("cannot open the submodule {}", path.display());
        let git_dir = common_git_dir(&git, &root).with_context(cannot_open)?;
        let objects = git_dir.join("objects");
        self.repository.odb()?.add_disk_alternate(&objects.to_string_lossy()).with_context(cannot_open)?;
        let tree = self.repository.find_commit(commit).map_err(|_| lacks_commit(path, commit))?.tree_id();
        Ok(RepositoryTree { git, git_dir, tree, prefix: path.to_owned() })
    }
}

/// Runs a `git config -z` that lists settings, and gives the last value of each.
fn read_settings(git: &Git, query: &[&str]) -> Result<BTreeMap<String, PathBuf>> {
    let mut settings = BTreeMap::new();
    for setting in git.ask(query)?.stdout.split(|byte| *byte == 0).filter(|setting| !setting.is_empty()) {
        // Each setting is its key, and then a line break and its value if it has one.
        let mut parts = setting.splitn(2, |byte| *byte == b'\n');
        let key = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
        settings.insert(key, PathBuf::from(OsStr::from_bytes(parts.next().unwrap_or_default())));
    }
    Ok(settings)
}

/// Lists the filters that a `.gitattributes` names, and that these settings give a program. Git LFS always counts.
fn active_filters(attributes: &[u8], settings: &BTreeMap<String, PathBuf>) -> Vec<String> {
    let text = String::from_utf8_lossy(attributes);
    let mut filters = Vec::new();
    for name in text.split_whitespace().filter_map(|word| word.strip_prefix("filter=")) {
        let is_set = |key| settings.contains_key(&format!("filter.{name}.{key}"));
        if name == lfs::FILTER || is_set("smudge") || is_set("process") {
            filters.push(name.to_owned());
        }
    }
    filters
}

fn not_fetched(path: &Path) -> anyhow::Error {
    anyhow!(with_hint(
        format!("this is a partial clone, and `{}` has not been fetched", path.display()),
        "gates need every file: run `git sparse-checkout disable`, or clone without a filter"
    ))
}

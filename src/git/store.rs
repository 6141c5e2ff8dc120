//! A run's private repository. It borrows the user's objects and holds every tree that the run makes.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, bail, ensure};
use git2::{Repository, Signature};
use parking_lot::{Mutex, MutexGuard};

use super::borrowed::BorrowedObjects;
use super::git_dir::{with_alternates, write_alternates, write_git_dir};
use super::inventory::InventoryTaker;
use super::lfs::{self, LfsStores};
use super::merge::KnownMerges;
use super::refs::VisibleRefs;
use super::scratch::Scratch;
use super::submodules::Submodule;
use super::{Checkout, Git, KeptFolder, id, oid};
use crate::base::with_hint;
use crate::event::{CommitId, Revision, TreeId};
use crate::process::Halt;

pub const AUTHOR_NAME: &str = "paraph[bot]";
pub const AUTHOR_EMAIL: &str = "paraph[bot]@users.noreply.github.com";

pub struct Store {
    /// The directory that holds the repository and every worktree. It is removed when the run ends.
    scratch: Scratch,
    repository: Mutex<Repository>,
    borrowed: Arc<BorrowedObjects>,
    /// Each new directory is named by this count.
    directories_made: AtomicUsize,
    /// The commit that worktrees of each tree have as their HEAD.
    heads: Mutex<HashMap<TreeId, CommitId>>,
    pub(super) merges: KnownMerges,
    pub(super) halt: Halt,
    /// The repository's own object directory, and then those that it borrows from.
    pub(super) object_dirs: Vec<PathBuf>,
    /// The submodules of the start tree, outer ones first.
    pub(super) submodules: Vec<Submodule>,
    pub(super) refs: VisibleRefs,
    /// This is set if the start tree asks for Git LFS.
    pub(super) lfs: Option<LfsStores>,
    /// This is set if the run may use what earlier runs kept, and keep things for later ones.
    pub kept: Option<KeptFolder>,
    pub checkout: Checkout,
    pub start: Revision,
}

impl Store {
    /// Gives the directory in which the run with this id keeps its files while it lasts.
    pub fn scratch_root(run_id: &str) -> PathBuf {
        Scratch::path_for(run_id)
    }

    /// Makes a repository in which trees can be patched and merged, but not checked out.
    pub fn without_worktrees(checkout: &Checkout, start: &Revision, run_id: &str, halt: &Halt) -> Result<Self> {
        let scratch = Scratch::create(run_id)?;
        scratch.remove_abandoned_neighbours();
        let git_dir = scratch.path.join("store");
        write_git_dir(&git_dir, &[checkout.git_dir.join("objects")], &start.commit, checkout, true)?;
        Ok(Self {
            repository: Mutex::new(Repository::open_bare(&git_dir)?),
            object_dirs: Vec::new(),
            borrowed: Arc::new(BorrowedObjects { git_dir, roots: Vec::new() }),
            directories_made: AtomicUsize::new(0),
            heads: Mutex::new(HashMap::from([(start.tree.clone(), start.commit.clone())])),
            merges: KnownMerges::default(),
            halt: halt.clone(),
            submodules: Vec::new(),
            refs: VisibleRefs::read(&checkout.git(halt)?)?,
            lfs: None,
            kept: None,
            checkout: checkout.clone(),
            start: start.clone(),
            scratch,
        })
    }

    /// Makes the repository of a run, or refuses a start tree of which no worktree would equal a clone.
    pub fn create(checkout: &Checkout, start: &Revision, run_id: &str, halt: &Halt) -> Result<Self> {
        let mut store = Self::without_worktrees(checkout, start, run_id, halt)?;
        let (git_dir, git) = (store.git_dir().to_owned(), store.git()?);
        let (repository, scratch) = (store.repository.get_mut(), &store.scratch.path);
        let inventory = InventoryTaker { checkout, repository, git: &git, scratch, halt }.take(oid(&start.tree)?)?;
        write_alternates(&git_dir, &inventory.object_dirs)?;
        check_project_is_committed(repository, checkout, start)?;

        let mut roots = vec![oid(&start.commit)?];
        for submodule in &inventory.submodules {
            roots.push(oid(&submodule.tree)?);
        }
        store.object_dirs = with_alternates(vec![git_dir.join("objects")]);
        store.borrowed = Arc::new(BorrowedObjects { git_dir, roots });
        store.submodules = inventory.submodules;
        for filter in &inventory.filters {
            if filter == lfs::FILTER {
                store.start_lfs(inventory.lfs_dirs.clone())?;
            } else {
                store.refuse_filter(filter)?;
            }
        }
        Ok(store)
    }

    /// Lists the start tree, and then the trees of its submodules.
    pub(super) fn start_trees(&self) -> impl Iterator<Item = &TreeId> {
        std::iter::once(&self.start.tree).chain(self.submodules.iter().map(|submodule| &submodule.tree))
    }

    /// Refuses a start tree in which any file is stored through this filter. Worktrees would hold the stored bytes and
    /// not the real files, so gates would judge the wrong thing.
    fn refuse_filter(&self, filter: &str) -> Result<()> {
        if let Some((path, _)) = self.files_with_filter(&self.start.tree, filter)?.first() {
            bail!(with_hint(
                format!("`{path}` is stored through the git filter `{filter}`, which paraph does not support"),
                "gates would see the stored bytes, not the file; keep such files out of the repository that paraph \
                runs in"
            ));
        }
        Ok(())
    }

    /// Lists the directories from which a child's git reads objects, and the files of Git LFS.
    pub(super) fn readable_by_children(&self) -> Vec<PathBuf> {
        self.object_dirs.iter().cloned().chain(self.lfs.iter().flat_map(LfsStores::directories)).collect()
    }

    pub(super) fn git_dir(&self) -> &Path {
        &self.borrowed.git_dir
    }

    /// Makes an empty directory that nothing else uses.
    pub fn new_directory(&self) -> Result<PathBuf> {
        let path = self.scratch.path.join(self.directories_made.fetch_add(1, Relaxed).to_string());
        fs::create_dir(&path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(path)
    }

    pub(super) fn git(&self) -> Result<Git> {
        self.git_at(&self.scratch.path)
    }

    fn git_at(&self, directory: &Path) -> Result<Git> {
        let git = Git::isolated(directory, &self.halt)?.borrowing(&self.borrowed);
        Ok(git.env("GIT_DIR", self.borrowed.git_dir.display()))
    }

    /// Prepares git for a worktree, with our repository and our index, so that nothing a child wrote there is obeyed.
    pub(super) fn git_in(&self, worktree: &Path, index: &Path) -> Result<Git> {
        let git = self.git_at(worktree)?;
        Ok(git.env("GIT_WORK_TREE", worktree.display()).env("GIT_INDEX_FILE", index.display()))
    }

    pub(super) fn repository(&self) -> MutexGuard<'_, Repository> {
        self.repository.lock()
    }

    /// Works with libgit2 on our repository. A failure says so if borrowed objects have vanished.
    pub(super) fn with_repository<T>(&self, work: impl FnOnce(&Repository) -> Result<T>) -> Result<T> {
        work(&self.repository()).map_err(|error| self.borrowed.explain(error))
    }

    /// Makes a commit at the given Unix time. The same arguments give the same commit on every machine.
    pub fn commit(&self, parent: &CommitId, tree: &TreeId, message: &str, seconds: i64) -> Result<CommitId> {
        let author = Signature::new(AUTHOR_NAME, AUTHOR_EMAIL, &git2::Time::new(seconds, 0))?;
        self.with_repository(|repository| {
            let tree = repository.find_tree(oid(tree)?)?;
            let parent = repository.find_commit(oid(parent)?)?;
            Ok(id(repository.commit(None, &author, &author, message, &tree, &[&parent])?))
        })
    }

    /// Gives a commit with this tree, for a worktree's HEAD.
    pub(super) fn head_for(&self, tree: &TreeId) -> Result<CommitId> {
        let mut heads = self.heads.lock();
        if let Some(commit) = heads.get(tree) {
            return Ok(commit.clone());
        }
        let now = jiff::Timestamp::now().as_second();
        let commit = self.commit(&self.start.commit, tree, "Changes made earlier in this run\n", now)?;
        heads.insert(tree.clone(), commit.clone());
        Ok(commit)
    }
}

fn check_project_is_committed(repository: &Repository, checkout: &Checkout, start: &Revision) -> Result<()> {
    if checkout.directory.is_empty() {
        return Ok(());
    }
    let is_committed = repository.find_tree(oid(&start.tree)?)?.get_path(Path::new(&checkout.directory)).is_ok();
    ensure!(
        is_committed,
        with_hint(
            format!("the project's directory {} is not in the start commit", checkout.directory),
            "commit it first"
        )
    );
    Ok(())
}

//! A run's private repository. It borrows the user's objects and holds every tree that the run makes.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, bail, ensure};
use git2::{FileMode, ObjectType, Odb, Oid, Repository, Signature};
use parking_lot::{Mutex, MutexGuard};

use super::borrowed::Borrowed;
use super::inventory::Inventory;
use super::merge::Merges;
use super::scratch::Scratch;
use super::{Checkout, Git, id, oid};
use crate::base::with_hint;
use crate::event::{CommitId, FileId, Revision, TreeId};
use crate::process::Halt;

pub(super) const AUTHOR: (&str, &str) = ("paraph[bot]", "paraph[bot]@users.noreply.github.com");

pub struct Store {
    /// Holds the repository and every worktree, and goes when the run ends.
    scratch: Scratch,
    repository: Mutex<Repository>,
    borrowed: Arc<Borrowed>,
    names: AtomicUsize,
    heads: Mutex<HashMap<TreeId, CommitId>>,
    pub(super) merges: Merges,
    pub(super) halt: Halt,
    /// Ours first, then those that it borrows from.
    pub(super) object_dirs: Vec<PathBuf>,
    /// Each submodule's path and tree, outer ones first.
    pub(super) submodules: Vec<(PathBuf, TreeId)>,
    pub checkout: Checkout,
    pub start: Revision,
}

pub struct ChangedFile {
    pub path: String,
    pub old: Option<FileId>,
    pub new: Option<FileId>,
}

impl Store {
    /// Where the run with this id keeps its files while it lasts.
    pub fn scratch_root(run_id: &str) -> PathBuf {
        Scratch::path_for(run_id)
    }

    pub fn create(checkout: &Checkout, start: &Revision, run_id: &str, halt: &Halt) -> Result<Self> {
        // Paths reach children, and their sandbox, as text.
        ensure!(
            checkout.private_paths().iter().all(|path| path.to_str().is_some()),
            with_hint(
                format!("the path of the repository at {} is not UTF-8", checkout.root.display()),
                "move it, or clone it elsewhere"
            )
        );
        let is_committed =
            |directory| anyhow::Ok(checkout.open()?.find_tree(oid(&start.tree)?)?.get_path(directory).is_ok());
        ensure!(
            checkout.directory.is_empty() || is_committed(Path::new(&checkout.directory))?,
            with_hint(
                format!("the project's directory {} is not in the start commit", checkout.directory),
                "commit it first"
            )
        );
        let scratch = Scratch::create(run_id)?;
        scratch.remove_abandoned_neighbours();
        let git_dir = scratch.path.join("store");
        // With a repository of its own named, git does not look for one above the temporary directory.
        let git = Git::isolated(&scratch.path, halt)?.env("GIT_DIR", git_dir.display());
        let inventory = Inventory::take(checkout, oid(&start.tree)?, &git)?;

        let mut lenders = vec![checkout.git_dir.join("objects")];
        lenders.extend(inventory.object_dirs);
        lay_out(&git_dir, &lenders, &start.commit, checkout, true)?;
        let roots = std::iter::once(oid(&start.commit)).chain(inventory.submodules.iter().map(|(_, tree)| oid(tree)));
        let store = Self {
            repository: Mutex::new(Repository::open_bare(&git_dir)?),
            object_dirs: with_alternates(vec![git_dir.join("objects")]),
            borrowed: Arc::new(Borrowed { git_dir, roots: roots.collect::<Result<_>>()? }),
            names: AtomicUsize::new(0),
            heads: Mutex::new(HashMap::from([(start.tree.clone(), start.commit.clone())])),
            merges: Merges::default(),
            halt: halt.clone(),
            submodules: inventory.submodules,
            checkout: checkout.clone(),
            start: start.clone(),
            scratch,
        };
        inventory.filters.iter().try_for_each(|filter| store.refuse_filter(filter))?;
        Ok(store)
    }

    /// Worktrees would hold the stored bytes, not the real files, and gates would judge the wrong thing.
    fn refuse_filter(&self, filter: &str) -> Result<()> {
        let empty = self.new_directory()?;
        let git = self.git_in(&empty, &empty.with_extension("index"))?;
        git.run(&["read-tree", self.start.tree.as_str()])?;
        if let Some(path) = git.paths(&["ls-files", "-z", "--", &format!(":(attr:filter={filter})")])?.first() {
            let name = if filter == "lfs" { "Git LFS".to_owned() } else { format!("the git filter `{filter}`") };
            bail!(with_hint(
                format!("`{path}` is stored through {name}, which paraph does not support"),
                "gates would see the stored bytes, not the file; keep such files out of the repository that paraph runs in"
            ));
        }
        Ok(())
    }

    /// An empty directory that nothing else uses.
    pub fn new_directory(&self) -> Result<PathBuf> {
        let path = self.scratch.path.join(self.names.fetch_add(1, Relaxed).to_string());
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

    /// Git on a worktree, with our repository and our index: nothing that a child wrote there is obeyed.
    pub(super) fn git_in(&self, worktree: &Path, index: &Path) -> Result<Git> {
        let git = self.git_at(worktree)?;
        Ok(git.env("GIT_WORK_TREE", worktree.display()).env("GIT_INDEX_FILE", index.display()))
    }

    fn repository(&self) -> MutexGuard<'_, Repository> {
        self.repository.lock()
    }

    /// Works with libgit2 on our repository. A failure says so if borrowed objects have vanished.
    pub(super) fn with_repository<T>(&self, work: impl FnOnce(&Repository) -> Result<T>) -> Result<T> {
        work(&self.repository()).map_err(|error| self.borrowed.explain(error))
    }

    /// The paths of a tree's files and links. Bytes that are not UTF-8 are replaced.
    pub fn files(&self, tree: &TreeId) -> Result<Vec<String>> {
        let files = self.with_repository(|repository| files_in(repository, oid(tree)?))?;
        let mut paths: Vec<String> = files.iter().map(|file| file.path.to_string_lossy().into_owned()).collect();
        paths.sort();
        Ok(paths)
    }

    pub fn changed_files(&self, from: &TreeId, to: &TreeId) -> Result<Vec<ChangedFile>> {
        let listing = self.git()?.paths(&["diff-tree", "-r", "-z", "--no-renames", from.as_str(), to.as_str()])?;
        let file = |record: &[String]| {
            let fields: Vec<&str> = record.first()?.trim_start_matches(':').split(' ').collect();
            // Modes that start with 10 or 12 are files and links.
            let blob = |side: usize| {
                Some(FileId::from((*fields.get(side + 2)?).to_owned()))
                    .filter(|_| ["10", "12"].iter().any(|kind| fields[side].starts_with(kind)))
            };
            Some(ChangedFile { path: record.get(1)?.clone(), old: blob(0), new: blob(1) })
        };
        Ok(listing.chunks(2).filter_map(file).collect())
    }

    pub fn blob(&self, blob: &FileId) -> Result<Vec<u8>> {
        self.with_repository(|repository| Ok(repository.find_blob(oid(blob)?)?.content().to_vec()))
    }

    /// A patch that `git apply` takes. Without `binary` it only names the binary files that differ.
    pub fn patch(&self, from: &TreeId, to: &TreeId, binary: bool) -> Result<Vec<u8>> {
        // A name is not quoted, or a secret in it could not be masked.
        let git = self.git()?.config("core.quotePath", "false");
        let form = if binary { "--binary" } else { "--patch" };
        git.run(&["diff-tree", "-r", "--patch", form, "--full-index", "--no-renames", from.as_str(), to.as_str()])
    }

    pub fn apply_patch(&self, onto: &TreeId, patch: &[u8]) -> Result<TreeId> {
        let git = self.git()?.env("GIT_INDEX_FILE", self.new_directory()?.join("index").display());
        git.run(&["read-tree", onto.as_str()])?;
        if !patch.is_empty() {
            git.clone().stdin(patch).run(&["apply", "--cached", "--whitespace=nowarn"])?;
        }
        Ok(TreeId::from(git.text(&["write-tree"])?))
    }

    pub fn commit(&self, parent: &CommitId, tree: &TreeId, message: &str, seconds: i64) -> Result<CommitId> {
        let author = Signature::new(AUTHOR.0, AUTHOR.1, &git2::Time::new(seconds, 0))?;
        self.with_repository(|repository| {
            let (tree, parent) = (repository.find_tree(oid(tree)?)?, repository.find_commit(oid(parent)?)?);
            Ok(id(repository.commit(None, &author, &author, message, &tree, &[&parent])?))
        })
    }

    /// A commit with this tree, for a worktree's HEAD.
    pub(super) fn head_for(&self, tree: &TreeId) -> Result<CommitId> {
        let mut heads = self.heads.lock();
        if let Some(commit) = heads.get(tree) {
            return Ok(commit.clone());
        }
        let commit = self.commit(
            &self.start.commit,
            tree,
            "Changes made earlier in this run\n",
            jiff::Timestamp::now().as_second(),
        )?;
        heads.insert(tree.clone(), commit.clone());
        Ok(commit)
    }

    /// Puts a run's result on a new branch of the user's repository, and returns the branch's name.
    pub fn export_result(&self, commit: &CommitId, run_id: &str) -> Result<String> {
        let (usual, flat) = (format!("paraph/{run_id}"), format!("paraph-{run_id}"));
        let Err(error) = self.export(commit, &usual) else { return Ok(usual) };
        // Git cannot have `paraph/…` beside a branch, or a stale file, that is itself called `paraph`.
        self.export(commit, &flat).map_err(|_| error.context(format!("cannot make the branch {usual}")))?;
        Ok(flat)
    }

    /// Copies a commit into the user's repository, under a branch that must not exist yet.
    pub fn export(&self, commit: &CommitId, branch: &str) -> Result<()> {
        let (ours, theirs) = (self.repository(), self.checkout.open()?);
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

/// A file or a link in a tree.
pub(super) struct TreeFile {
    pub path: PathBuf,
    pub blob: Oid,
    pub is_link: bool,
}

/// Every file and link of a tree, at any depth. The walk in `git2` fails on a directory whose name is not UTF-8.
pub(super) fn files_in(repository: &Repository, tree: Oid) -> Result<Vec<TreeFile>> {
    let mut files = Vec::new();
    let mut pending = vec![(PathBuf::new(), tree)];
    while let Some((directory, tree)) = pending.pop() {
        for entry in &repository.find_tree(tree)? {
            let path = directory.join(OsStr::from_bytes(entry.name_bytes()));
            let is_link = entry.filemode() == i32::from(FileMode::Link);
            match entry.kind() {
                Some(ObjectType::Tree) => pending.push((path, entry.id())),
                Some(ObjectType::Blob) => files.push(TreeFile { path, blob: entry.id(), is_link }),
                _ => {}
            }
        }
    }
    Ok(files)
}

/// A tree's entries go first, so that the destination never holds a tree that it cannot read.
fn copy_object(source: &Repository, destination: &Odb, object: Oid) -> Result<()> {
    if destination.exists(object) {
        return Ok(());
    }
    if let Ok(tree) = source.find_tree(object) {
        let mut entries = tree.iter().filter(|entry| entry.kind() != Some(ObjectType::Commit));
        entries.try_for_each(|entry| copy_object(source, destination, entry.id()))?;
    }
    let objects = source.odb()?;
    let found = objects.read(object)?;
    destination.write(found.kind(), found.data())?;
    Ok(())
}

/// The smallest git directory: no hooks, no remotes, and none of the user's configuration.
pub(super) fn lay_out(
    git_dir: &Path,
    borrowed: &[PathBuf],
    head: &CommitId,
    checkout: &Checkout,
    bare: bool,
) -> Result<()> {
    fs::create_dir_all(git_dir.join("objects/info"))?;
    fs::create_dir(git_dir.join("refs"))?;
    let alternates: String = borrowed.iter().map(|directory| format!("{}\n", directory.display())).collect();
    fs::write(git_dir.join("objects/info/alternates"), alternates)?;
    fs::write(git_dir.join("HEAD"), format!("{head}\n"))?;
    let (name, email) = AUTHOR;
    let config =
        format!("[core]\nrepositoryformatversion = 0\nbare = {bare}\n[user]\nname = {name}\nemail = {email}\n");
    fs::write(git_dir.join("config"), config)?;
    if let Ok(shallow) = fs::read(checkout.git_dir.join("shallow")) {
        fs::write(git_dir.join("shallow"), shallow)?;
    }
    Ok(())
}

/// Adds every directory that these borrow from, directly or not.
fn with_alternates(mut directories: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut next = 0;
    while let Some(directory) = directories.get(next).cloned() {
        let listed = fs::read_to_string(directory.join("info/alternates")).unwrap_or_default();
        for borrowed in listed.lines().filter_map(|line| directory.join(line).canonicalize().ok()) {
            if !directories.contains(&borrowed) {
                directories.push(borrowed);
            }
        }
        next += 1;
    }
    directories
}

//! Lets worktrees hold the real files of Git LFS, while trees hold their pointers.
//!
//! The `git-lfs` program converts between the two, in a store of the run's own. That has links to the user's files,
//! and the files that changes add. Nothing is downloaded, and only a result's files reach the user's store.

use std::collections::HashSet;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;

use super::{Checkout, Store, oid};
use crate::base::with_hint;
use crate::event::{CommitId, FileId, TreeId};
use crate::plan::Digest;
use crate::process::Halt;

/// The name by which `.gitattributes` asks for Git LFS.
pub(super) const FILTER: &str = "lfs";
/// The specification of Git LFS says that a pointer is shorter than this.
const POINTER_BYTES: usize = 1024;
/// How a child's git starts the program that converts.
const CHILDS_PROCESS: &str = "git-lfs filter-process";
/// Our own git starts it outside the sandbox. It runs in an empty directory, and so reads nothing that a child wrote.
const OWN_PROCESS: &str = r#"cd \"$GIT_DIR/refs\" && env -u GIT_WORK_TREE -u GIT_INDEX_FILE git-lfs filter-process"#;
/// These overrule a `.lfsconfig`, which could name a server, or files to leave as pointers.
const SETTINGS: &str = "[lfs]
url = file:///dev/null
fetchinclude =
fetchexclude =
skipdownloaderrors = false
";

/// The stores of Git LFS that a run uses.
pub(super) struct LfsStores {
    own: PathBuf,
    /// The store of the user's repository, and then those of its submodules and of what they borrow from.
    users: Vec<PathBuf>,
    /// The trees whose files are all in our own store.
    complete: Mutex<HashSet<TreeId>>,
}

/// What a tree holds in place of a file.
struct LfsPointer {
    digest: Digest,
    size: u64,
}

impl LfsPointer {
    fn parse(blob: &[u8]) -> Option<Self> {
        let text = str::from_utf8(blob).ok().filter(|text| text.trim_start().starts_with("version "))?;
        let value = |key| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        Some(Self { digest: value("oid sha256:")?.parse().ok()?, size: value("size ")?.parse().ok()? })
    }

    fn path_in(&self, store: &Path) -> PathBuf {
        let name = self.digest.as_str();
        store.join(&name[..2]).join(&name[2..4]).join(name)
    }

    fn is_in(&self, store: &Path) -> bool {
        self.path_in(store).metadata().is_ok_and(|found| found.len() == self.size)
    }
}

impl LfsStores {
    /// Lists the stores that a child's git needs to read.
    pub fn directories(&self) -> impl Iterator<Item = PathBuf> {
        std::iter::once(&self.own).chain(&self.users).filter(|store| store.is_dir()).cloned()
    }

    /// Turns Git LFS on in a child's git directory. It finds the files beside the objects that it borrows.
    pub fn turn_on_for_child(&self, git_dir: &Path) -> Result<()> {
        turn_on(git_dir, CHILDS_PROCESS)
    }

    /// Makes sure that our own store has a file, and tells whether any store had it.
    fn borrow(&self, pointer: &LfsPointer) -> Result<bool> {
        if pointer.size == 0 || pointer.is_in(&self.own) {
            return Ok(true);
        }
        let Some(store) = self.users.iter().find(|store| pointer.is_in(store)) else { return Ok(false) };
        let link = pointer.path_in(&self.own);
        fs::create_dir_all(link.parent().unwrap_or(&self.own))?;
        match std::os::unix::fs::symlink(pointer.path_in(store), link) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
            _ => Ok(true),
        }
    }
}

impl Store {
    /// Turns Git LFS on for this run, or refuses a start tree whose files cannot be had. `users` are the user's stores.
    pub(super) fn start_lfs(&mut self, mut users: Vec<PathBuf>) -> Result<()> {
        if self.git()?.run(&["lfs", "version"]).is_err() {
            self.halt.check()?;
            for tree in self.start_trees() {
                if let Some((path, _)) = self.lfs_pointers(tree)?.first() {
                    let message = format!("`{path}` is stored through Git LFS, and `git-lfs` is not on PATH");
                    return Err(anyhow!(with_hint(message, "install Git LFS, and run `git lfs pull`")));
                }
            }
            return Ok(());
        }
        users.extend(self.object_dirs.iter().skip(1).map(|objects| objects.with_file_name("lfs").join("objects")));
        let stores = LfsStores { own: self.git_dir().join("lfs/objects"), users, complete: Mutex::default() };
        fs::create_dir_all(&stores.own)?;
        turn_on(self.git_dir(), OWN_PROCESS)?;
        self.lfs = Some(stores);
        self.start_trees().try_for_each(|tree| self.require_lfs_files(tree))
    }

    /// Gets the files that a tree points to ready for a checkout, or names one that this machine lacks.
    pub(super) fn require_lfs_files(&self, tree: &TreeId) -> Result<()> {
        let Some(stores) = &self.lfs else { return Ok(()) };
        if stores.complete.lock().contains(tree) {
            return Ok(());
        }
        for (path, pointer) in self.lfs_pointers(tree)? {
            let hint = if self.start_trees().any(|start| start == tree) {
                "run `git lfs pull --exclude=` in the repository or the submodule that has it"
            } else {
                "if a commit has it, `git lfs fetch` that commit; if an earlier run or job made it, make the change \
                again in one run, since evidence holds only the pointer"
            };
            let message = format!("`{path}` is stored through Git LFS, and its content is not on this machine");
            ensure!(stores.borrow(&pointer)?, with_hint(message, hint));
        }
        stores.complete.lock().insert(tree.clone());
        Ok(())
    }

    /// Copies the files that the commits after the start point to into the user's store, unless it has them.
    pub(super) fn export_lfs_files(&self, result: &CommitId) -> Result<()> {
        let Some(stores) = &self.lfs else { return Ok(()) };
        let theirs = stores.users.first().context("the repository has no place for the files of Git LFS")?;
        let range = format!("{}..{result}", self.start.commit);
        for tree in self.git()?.text(&["log", "--format=%T", &range])?.lines() {
            let tree = TreeId::from(tree.to_owned());
            self.require_lfs_files(&tree)?;
            for (path, pointer) in self.lfs_pointers(&tree)? {
                if pointer.size > 0 && !pointer.is_in(theirs) {
                    copy_whole(&pointer.path_in(&stores.own), &pointer.path_in(theirs))
                        .with_context(|| format!("cannot copy `{path}` into {}", theirs.display()))?;
                }
            }
        }
        Ok(())
    }

    /// Reads the file that a blob points to. This gives `None` for any other blob, and if the file is not here.
    pub fn lfs_file(&self, blob: &FileId) -> Result<Option<Vec<u8>>> {
        let Some(stores) = &self.lfs else { return Ok(None) };
        match self.lfs_pointer(blob)? {
            Some(pointer) if stores.borrow(&pointer)? => Ok(fs::read(pointer.path_in(&stores.own)).ok()),
            _ => Ok(None),
        }
    }

    /// Lists a tree's pointers, with their paths. A file that was committed whole, despite its attributes, is none.
    fn lfs_pointers(&self, tree: &TreeId) -> Result<Vec<(String, LfsPointer)>> {
        let mut pointers = Vec::new();
        for (path, blob) in self.files_with_filter(tree, FILTER)? {
            if let Some(pointer) = self.lfs_pointer(&blob)? {
                pointers.push((path, pointer));
            }
        }
        Ok(pointers)
    }

    fn lfs_pointer(&self, blob: &FileId) -> Result<Option<LfsPointer>> {
        let (size, _) = self.with_repository(|repository| Ok(repository.odb()?.read_header(oid(blob)?)?))?;
        Ok(if size < POINTER_BYTES { LfsPointer::parse(&self.blob(blob)?) } else { None })
    }
}

impl Checkout {
    /// Tells whether a tree's attributes ask for Git LFS, and its program is installed.
    pub fn uses_lfs(&self, tree: &TreeId, halt: &Halt) -> Result<bool> {
        let git = self.git(halt)?;
        let search = ["grep", "--quiet", "filter=lfs", tree.as_str(), "--", ":(glob)**/.gitattributes"];
        Ok(git.clone().config("submodule.recurse", "false").ask(&search)?.is_yes
            && git.run(&["lfs", "version"]).is_ok())
    }
}

fn turn_on(git_dir: &Path, process: &str) -> Result<()> {
    let mut config = fs::File::options().append(true).open(git_dir.join("config"))?;
    Ok(write!(config, "[filter \"{FILTER}\"]\nprocess = {process}\nrequired = true\n{SETTINGS}")?)
}

/// Copies a file so that no reader ever finds a part of it.
fn copy_whole(from: &Path, to: &Path) -> Result<()> {
    let directory = to.parent().context("it has no directory")?;
    fs::create_dir_all(directory)?;
    let unfinished = tempfile::NamedTempFile::new_in(directory)?;
    fs::copy(from, &unfinished)?;
    unfinished.persist(to)?;
    Ok(())
}

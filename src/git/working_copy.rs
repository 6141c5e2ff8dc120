//! Keeps one tree's files in one directory. They are a worktree's own, or those of one of its submodules.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};

use super::removal::{OWNER_ALL, OWNER_READ_EXECUTE, add_permissions, remove, remove_tree};
use super::stamps::{Differences, Stamps};
use super::submodules::Submodule;
use super::{Git, Store};
use crate::base::with_hint;
use crate::event::TreeId;

/// Python keeps the bytecode of a directory's modules under this name.
const BYTECODE_DIRECTORY: &str = "__pycache__";

pub(super) struct WorkingCopy<'a> {
    store: &'a Store,
    /// The copy's path from the worktree's root, which is empty unless it is a submodule.
    pub prefix: PathBuf,
    pub root: PathBuf,
    /// The tree that was last checked out.
    pub tree: TreeId,
    pub stamps: Stamps,
    /// The untracked files and whole directories that `setup` made. They never count as a change.
    pub left_by_setup: HashSet<PathBuf>,
    /// A directory for our own files, which children cannot reach.
    private: PathBuf,
}

impl<'a> WorkingCopy<'a> {
    /// Prepares a working copy, which has no files until [`Self::check_out`].
    pub fn new(store: &'a Store, worktree: &Path, prefix: &Path, tree: &TreeId) -> Result<Self> {
        let root: PathBuf = worktree.join(prefix).components().collect();
        let private = store.new_directory()?;
        // A command's directory has to be UTF-8, which a submodule's path need not be.
        std::os::unix::fs::symlink(&root, private.join("files"))?;
        Ok(Self {
            store,
            prefix: prefix.to_owned(),
            root,
            tree: tree.clone(),
            stamps: Stamps::default(),
            left_by_setup: HashSet::new(),
            private,
        })
    }

    /// Gives the place of one of our own files about this copy.
    pub fn private_file(&self, name: &str) -> PathBuf {
        self.private.join(name)
    }

    /// Gives the path of the checkout's index. Nothing but a checkout writes to it.
    pub fn index(&self) -> PathBuf {
        self.private_file("index")
    }

    /// Prepares git for these files, with an index of ours.
    pub fn git(&self, index: &Path) -> Result<Git> {
        self.store.git_in(&self.private_file("files"), index)
    }

    /// Removes every path that is not exactly as the last checkout left it. `get_rid_of` takes those that are new or
    /// touched. Tells whether the whole checkout is still there.
    pub fn remove_differences(&mut self, get_rid_of: &dyn Fn(&Path) -> Result<()>) -> Result<bool> {
        self.left_by_setup.clear();
        if !self.root.exists() {
            return Ok(false);
        }
        let differences = self.differences()?;
        for touched in &differences.directories {
            let directory = self.root.join(&touched.path);
            if touched.has_other_access {
                remove(&directory)?;
            } else if directory.exists() {
                fs::File::open(&directory)?.set_modified(SystemTime::now())?;
            }
        }
        for path in differences.touched.iter().chain(&differences.untracked) {
            get_rid_of(&self.root.join(path))?;
        }
        let altered = differences.directories.iter().map(|directory| &directory.path);
        for path in altered.chain(&differences.touched) {
            self.remove_empty_directories(path);
        }
        // The directory of a gitlink is empty, so one that was touched has just been removed.
        let has_lost_gitlink = differences.directories.iter().any(|touched| self.stamps.is_gitlink(&touched.path));
        Ok(differences.are_only_additions() && !has_lost_gitlink)
    }

    /// Removes the empty directories from `path` upwards. Git leaves one if it did not itself remove the last file.
    fn remove_empty_directories(&self, path: &Path) {
        for directory in path.ancestors().filter(|directory| *directory != Path::new("")) {
            if fs::remove_dir(self.root.join(directory)).is_err_and(|error| error.kind() != ErrorKind::NotFound) {
                break;
            }
        }
    }

    /// Writes the files of `tree` that are absent or different. Call [`Self::remove_differences`] first.
    ///
    /// `submodules` are all those of the worktree, whose directories are left to their own copies.
    pub fn check_out(&mut self, tree: &TreeId, submodules: &[Submodule]) -> Result<()> {
        self.store.require_lfs_files(tree)?;
        self.remove_files_whose_attributes_change(tree)?;
        fs::create_dir_all(&self.root)?;
        // Zero asks for a worker on each core, which git starts only if there are many files to write.
        self.git(&self.index())?.config("checkout.workers", 0).run(&["read-tree", "--reset", "-u", tree.as_str()])?;
        self.tree = tree.clone();
        let submodules = submodules.iter().filter_map(|submodule| submodule.path.strip_prefix(&self.prefix).ok());
        let submodules = submodules.filter(|path| *path != Path::new("")).map(Path::to_owned).collect();
        self.stamps = Stamps::take(&self.root, submodules)?;
        self.stamps.wait_for_next_tick(&self.private_file("clock"))
    }

    /// Removes each directory whose `.gitattributes` differs in `tree`. Git would keep a file whose blob is the same,
    /// even if `tree` asks for other line endings or another encoding.
    pub fn remove_files_whose_attributes_change(&self, tree: &TreeId) -> Result<()> {
        if *tree == self.tree {
            return Ok(());
        }
        let mut compare = vec!["diff-tree", "-r", "-z", "--name-only", self.tree.as_str(), tree.as_str()];
        compare.extend(["--", ":(glob)**/.gitattributes"]);
        for attributes in self.store.git()?.exact_paths(&compare)? {
            if let Some(directory) = attributes.parent().filter(|directory| self.stamps.is_directory(directory)) {
                remove(&self.root.join(directory))?;
                self.remove_empty_directories(directory);
            }
        }
        Ok(())
    }

    pub fn differences(&self) -> Result<Differences> {
        ensure!(
            self.root.canonicalize().is_ok_and(|real| real == self.root) && self.root.is_dir(),
            with_hint(
                format!("the directory {} was moved or removed", self.root.display()),
                "a command may change the files in its worktree, but not the worktree itself"
            )
        );
        self.stamps.compare(&self.root)
    }

    /// Lists the tracked paths that are gone or edited, in order.
    pub fn modified(&self, differences: &Differences) -> Result<Vec<PathBuf>> {
        let mut modified = self.edited(differences)?;
        modified.extend(differences.missing.iter().filter(|path| self.stamps.is_tracked(path)).cloned());
        modified.sort();
        Ok(modified)
    }

    /// Lists the touched files and links that differ from a new checkout of them.
    ///
    /// Git would compare them after converting them back, and that does not always give the blob: not for a file that
    /// was committed with other line endings than `.gitattributes` asks for.
    pub fn edited(&self, differences: &Differences) -> Result<Vec<PathBuf>> {
        let mut edited = Vec::new();
        let mut to_compare = Vec::new();
        // Python rewrites bytecode that was committed by mistake whenever it runs in a new checkout.
        for path in differences.touched.iter().filter(|path| !is_bytecode(path)) {
            let found = self.root.join(path).symlink_metadata()?;
            // Of the mode, only this counts: whether the owner can read the file, and run it.
            let looks_the_same = self.stamps.get(path).is_some_and(|recorded| {
                recorded.size == found.len()
                    && recorded.access.mode & OWNER_READ_EXECUTE == found.mode() & OWNER_READ_EXECUTE
            });
            if looks_the_same { to_compare.push(path.clone()) } else { edited.push(path.clone()) }
        }
        if to_compare.is_empty() {
            return Ok(edited);
        }
        let originals = self.check_out_aside(&to_compare)?;
        for path in to_compare {
            let original = content(&originals.join(&path))?;
            if !content(&self.root.join(&path)).is_ok_and(|found| found == original) {
                edited.push(path);
            }
        }
        remove_tree(&originals);
        Ok(edited)
    }

    /// Puts back the tracked paths that are gone or edited.
    pub fn restore(&self) -> Result<()> {
        let differences = self.differences()?;
        let mut files = self.modified(&differences)?;
        files.retain(|path| !self.stamps.is_gitlink(path));
        for directory in &differences.directories {
            add_permissions(&self.root.join(&directory.path), OWNER_ALL);
        }
        for directory in differences.missing.iter().filter(|path| self.stamps.is_directory(path)) {
            remove(&self.root.join(directory))?;
            fs::create_dir(self.root.join(directory))?;
        }
        if files.is_empty() {
            return Ok(());
        }
        let originals = self.check_out_aside(&files)?;
        for path in &files {
            remove(&self.root.join(path))?;
            fs::rename(originals.join(path), self.root.join(path))?;
            // Python trusts bytecode by its source's size and whole seconds, which the edit may have left the same.
            let bytecode = path.with_file_name(BYTECODE_DIRECTORY);
            if differences.untracked.contains(&bytecode) {
                remove(&self.root.join(bytecode))?;
            }
        }
        Ok(())
    }

    /// Checks out some files in a directory of ours, and gives that directory. There, no `.gitattributes` that a child
    /// wrote can alter them or block git.
    fn check_out_aside(&self, paths: &[PathBuf]) -> Result<PathBuf> {
        let directory = self.private_file("originals");
        remove(&directory)?;
        fs::create_dir(&directory)?;
        self.store.git_in(&directory, &self.index())?.stdin_paths(paths).run(&["checkout-index", "-z", "--stdin"])?;
        Ok(directory)
    }
}

/// Tells whether a path is in Python's cache of bytecode, which never counts as a change.
pub(super) fn is_bytecode(path: &Path) -> bool {
    path.iter().any(|name| name == BYTECODE_DIRECTORY)
}

/// Reads a file's bytes, or a link's target.
fn content(path: &Path) -> std::io::Result<Vec<u8>> {
    if path.is_symlink() { Ok(fs::read_link(path)?.into_os_string().into_encoded_bytes()) } else { fs::read(path) }
}

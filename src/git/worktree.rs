//! A worktree is a directory where children work, with a home and a temporary directory beside it.
//!
//! Children get a small repository of their own in it, to use as they like. We never obey that one: what changed is
//! found from outside, with stamps and an index that they cannot reach.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::git_dir::write_git_dir;
use super::mark::Mark;
use super::removal::{remove, remove_tree};
use super::stamps::Stamp;
use super::untracked::Untracked;
use super::working_copy::WorkingCopy;
use super::{Snapshot, Store};
use crate::event::TreeId;
use crate::process::{ChildSettings, Halted, HomeLayer, accounts_with_home, add_version_managers};

/// What tools drop into a project without being asked. It never counts as a change.
const ALWAYS_IGNORED: &str = "__pycache__/\n.aider*\n";
/// A directory in which `setup` made more files than this holds installed packages, and is ignored whole.
const MOST_FILES_IGNORED_BY_NAME: usize = 500;
/// The children's git tries every rule on every path, so it is told no more than this many of setup's files.
const MOST_RULES_FOR_CHILDREN: usize = 2000;

pub struct Worktree<'a> {
    pub(super) store: &'a Store,
    /// The directory that holds `home`, `tmp`, `system-tmp`, and `work` with the root in it.
    pub(super) base: PathBuf,
    /// A reset may move the worktree, so this and [`Self::child_settings`] hold only until the next one.
    pub root: PathBuf,
    /// The tree that was last checked out.
    pub tree: TreeId,
    /// This is false until this run's first checkout. The files that an earlier run kept may be those of any tree.
    is_checked_out: bool,
    /// The caches that lie under the home directory, until the next reset.
    pub home_layer: Option<Arc<HomeLayer>>,
    /// How everything was after `setup`, if that has been noted since the last reset.
    pub(super) mark: Option<Mark>,
    pub(super) own: WorkingCopy<'a>,
    /// The submodules' files, with outer submodules first.
    submodules: Vec<WorkingCopy<'a>>,
    /// Our own ignore rules, as in `.gitignore`.
    excludes: String,
    /// The ignore rules that tell the children's git of what `setup` made.
    rules_for_children: Vec<Vec<u8>>,
}

impl<'a> Worktree<'a> {
    pub fn create(store: &'a Store, tree: &TreeId) -> Result<Self> {
        let mut worktree = Self::without_files(store, tree)?;
        worktree.check_out(tree)?;
        worktree.complete()?;
        Ok(worktree)
    }

    pub(super) fn without_files(store: &'a Store, tree: &TreeId) -> Result<Self> {
        let base = store.new_directory()?;
        // Some tools name a project after its directory.
        let root = base.join("work").join(store.checkout.root.file_name().unwrap_or("project".as_ref()));
        let needed = store.submodules_of(tree)?;
        let submodules =
            needed.iter().map(|submodule| WorkingCopy::new(store, &root, &submodule.path, &submodule.tree));
        let worktree = Self {
            own: WorkingCopy::new(store, &root, Path::new(""), tree)?,
            submodules: submodules.collect::<Result<_>>()?,
            tree: tree.clone(),
            is_checked_out: false,
            home_layer: None,
            mark: None,
            excludes: String::new(),
            rules_for_children: Vec::new(),
            store,
            base,
            root,
        };
        if let Some(accounts) = accounts_with_home(&worktree.base.join("home")) {
            fs::write(worktree.own.private_file("accounts"), accounts)?;
        }
        Ok(worktree)
    }

    /// Makes the worktree equal to a new one of `tree`, whatever its last user did. Files that nobody touched are kept.
    ///
    /// If something cannot be removed, the worktree moves to a new directory.
    pub fn reset(&mut self, tree: &TreeId) -> Result<()> {
        (self.home_layer, self.mark) = (None, None);
        match self.reset_in_place(tree) {
            Err(error) if !error.is::<Halted>() => {
                remove_tree(&self.base);
                *self = Self::create(self.store, tree)?;
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn reset_in_place(&mut self, tree: &TreeId) -> Result<()> {
        let is_whole = self.remove_differences()?;
        if !(is_whole && self.is_checked_out && self.tree == *tree) {
            self.check_out(tree)?;
        }
        self.complete()
    }

    /// Removes all that is not as the last checkout left it, and tells whether that checkout is still whole.
    fn remove_differences(&mut self) -> Result<bool> {
        // Without a sandbox, a child can also reach the directories above the root, where tools look for settings.
        let as_made = Stamp::of(&self.own.private_file(""))?.access;
        for kept in [&self.base.join("work"), &self.root] {
            let directory = kept.parent().unwrap_or(&self.base);
            ensure!(Stamp::of(directory)?.access == as_made, "{} was altered", directory.display());
            for entry in fs::read_dir(directory)? {
                let path = entry?.path();
                if path != *kept {
                    remove(&path)?;
                }
            }
        }
        ensure!(!self.root.is_symlink(), "{} was replaced", self.root.display());
        let mut is_whole = true;
        for copy in self.copies_mut() {
            is_whole &= copy.remove_differences(&remove)?;
        }
        Ok(is_whole)
    }

    /// Writes the tracked files that are not already there.
    fn check_out(&mut self, tree: &TreeId) -> Result<()> {
        let needed = self.store.submodules_of(tree)?;
        let held = self.submodules.iter().map(|copy| (&copy.prefix, &copy.tree));
        ensure!(held.eq(needed.iter().map(|needed| (&needed.path, &needed.tree))), "the tree has other submodules");
        self.own.check_out(tree, &needed)?;
        for submodule in &mut self.submodules {
            let is_in_tree = submodule.root.canonicalize().is_ok_and(|real| real == submodule.root && real.is_dir());
            ensure!(is_in_tree, "the submodule {} was moved or removed", submodule.prefix.display());
            submodule.check_out(&submodule.tree.clone(), &needed)?;
        }
        (self.tree, self.is_checked_out) = (tree.clone(), true);
        Ok(())
    }

    /// Adds all that a new worktree has besides its tracked files.
    fn complete(&mut self) -> Result<()> {
        for directory in ["home", "tmp", "system-tmp"] {
            fs::create_dir(self.base.join(directory))?;
        }
        add_version_managers(&self.base.join("home"), &self.root, &self.root.join(&self.store.checkout.directory))?;
        self.excludes.clear();
        self.rules_for_children.clear();
        self.make_childrens_repository()?;
        self.write_excludes()
    }

    fn make_childrens_repository(&self) -> Result<()> {
        let git_dir = self.root.join(".git");
        write_git_dir(
            &git_dir,
            &self.store.object_dirs,
            &self.store.head_for(&self.tree)?,
            &self.store.checkout,
            false,
        )?;
        self.store.refs.write_to(&git_dir)?;
        if let Some(stores) = &self.store.lfs {
            stores.turn_on_for_child(&git_dir)?;
        }
        fs::copy(self.own.index(), git_dir.join("index"))?;
        // Git compares this time with its entries' to see which of them it cannot trust.
        fs::File::open(git_dir.join("index"))?.set_modified(self.own.index().metadata()?.modified()?)?;
        Ok(fs::create_dir(git_dir.join("info"))?)
    }

    pub(super) fn copies_mut(&mut self) -> impl Iterator<Item = &mut WorkingCopy<'a>> {
        std::iter::once(&mut self.own).chain(&mut self.submodules)
    }

    pub(super) fn copies(&self) -> impl Iterator<Item = &WorkingCopy<'a>> {
        std::iter::once(&self.own).chain(&self.submodules)
    }

    /// Gives the directories in which a child of this worktree runs, reads and writes.
    pub fn child_settings(&self) -> ChildSettings {
        let home = self.base.join("home");
        let temp = self.base.join("tmp");
        ChildSettings {
            directory: self.root.join(&self.store.checkout.directory).components().collect(),
            base: Some(self.base.clone()),
            system_temp: Some(self.base.join("system-tmp")),
            accounts: Some(self.own.private_file("accounts")).filter(|file| file.exists()),
            home_layer: self.home_layer.clone(),
            readable: self.store.readable_by_children(),
            writable: vec![self.root.clone(), home.clone(), temp.clone()],
            home,
            temp,
            ..ChildSettings::default()
        }
    }

    /// Undoes edits to tracked files, those of submodules too, and leaves the other files.
    pub fn restore(&self) -> Result<()> {
        self.copies().try_for_each(WorkingCopy::restore)
    }

    /// Lists the tracked files, those of submodules too, that are gone or differ from a new checkout.
    pub fn modified(&self) -> Result<Vec<String>> {
        let mut modified: Vec<PathBuf> = Vec::new();
        for copy in self.copies() {
            // A submodule that is gone has been named by the copy around it.
            if !modified.iter().any(|path| copy.prefix.starts_with(path)) {
                modified.extend(copy.modified(&copy.differences()?)?.iter().map(|path| copy.prefix.join(path)));
            }
        }
        Ok(modified.iter().map(|path| path.display().to_string()).collect())
    }

    /// Makes the untracked files that are here count as ignored from now on, whatever becomes of `.gitignore`.
    pub fn ignore_untracked(&mut self) -> Result<()> {
        let excludes = self.excludes_file();
        for copy in std::iter::once(&mut self.own).chain(&mut self.submodules) {
            let untracked = Untracked::find(copy, &copy.differences()?.untracked, &excludes)?;
            let mut visible = with_large_directories_whole(copy, untracked.files);
            visible.extend(untracked.left_out.into_iter().map(|left_out| left_out.path));
            let room = MOST_RULES_FOR_CHILDREN.saturating_sub(self.rules_for_children.len());
            self.rules_for_children.extend(visible.iter().take(room).map(|path| rule_for(&copy.prefix.join(path))));
            copy.left_by_setup.extend(visible.into_iter().chain(untracked.ignored));
        }
        self.write_excludes()
    }

    /// Ignores more paths. The patterns are written as in `.gitignore`, from the repository's root.
    pub fn ignore(&mut self, patterns: impl Iterator<Item = String>) -> Result<()> {
        self.excludes.extend(patterns.map(|pattern| format!("/{}\n", pattern.replace('\n', "?"))));
        self.write_excludes()
    }

    fn excludes_file(&self) -> PathBuf {
        self.own.private_file("excludes")
    }

    fn write_excludes(&self) -> Result<()> {
        let rules = format!("{ALWAYS_IGNORED}{}", self.excludes).into_bytes();
        fs::write(self.excludes_file(), &rules)?;
        // The children's own `git status` should agree. Setup may have spoilt their repository, which does no harm.
        let info = self.root.join(".git/info");
        let theirs = info.join("exclude");
        if info.canonicalize().is_ok_and(|real| real == info) && remove(&theirs).is_ok() {
            let _ = fs::write(theirs, [rules, self.rules_for_children.concat()].concat());
        }
        Ok(())
    }

    /// Makes a tree of the files as they are now, less the ignored ones.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::take(&self.own, &self.submodules, &self.excludes_file()).context("cannot read the worktree")
    }
}

/// Replaces the files of each untracked directory that has very many with that directory.
fn with_large_directories_whole(copy: &WorkingCopy, files: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut by_outermost: HashMap<PathBuf, Vec<PathBuf>> = HashMap::new();
    for file in files {
        let untracked_ancestors = file.ancestors().take_while(|path| !copy.stamps.is_directory(path));
        by_outermost.entry(untracked_ancestors.last().unwrap_or(&file).to_owned()).or_default().push(file);
    }
    let mut paths = Vec::new();
    for (outermost, files) in by_outermost {
        if files.len() > MOST_FILES_IGNORED_BY_NAME { paths.push(outermost) } else { paths.extend(files) }
    }
    paths.sort();
    paths
}

/// Writes a line for `.gitignore` that matches this path. A line cannot hold a line break, so any character matches
/// in its place.
fn rule_for(path: &Path) -> Vec<u8> {
    let mut rule = vec![b'/'];
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            b'\n' | b'\r' => rule.push(b'?'),
            b'\\' | b'*' | b'?' | b'[' | b' ' => rule.extend([b'\\', byte]),
            _ => rule.push(byte),
        }
    }
    rule.push(b'\n');
    rule
}

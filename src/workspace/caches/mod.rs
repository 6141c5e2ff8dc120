//! Caches that last from one worktree and one run to the next.
//!
//! No child ever writes to what lasts. Each worktree's home gets a throwaway layer over it, or a copy of it. Only from
//! a home in which nothing but `setup` and the gates have run, on a trusted start tree, does paraph save a new version.

mod folder;
mod listing;
mod save;
mod tools;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use self::folder::CacheVersion;
pub use self::folder::{CacheFolder, cache_root};
use self::listing::CacheListing;
use self::save::CacheUpdate;
use super::Tools;
use crate::base::with_hint;
use crate::event::{CacheUse, Note};
use crate::git::{Checkout, Worktree, remove_tree};
use crate::plan::{ChildKind, Policy};
use crate::process::{ChildSettings, HomeLayer};

/// What a run may do with the caches that last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CacheAccess {
    None,
    Read,
    /// The start tree is trusted, so what `setup` and the gates cache on it may last.
    ReadAndWrite,
}

/// The caches of one run.
pub struct Caches {
    /// This is `None` if the run has no caches.
    folder: Option<CacheFolder>,
    directories: Vec<String>,
    may_write: bool,
    /// The version that the run found, and then those that it saved. Worktrees may still lie on any of them.
    versions: Mutex<Vec<Arc<CacheVersion>>>,
    /// The roots of the worktrees whose caches were saved.
    saved_from: Mutex<HashSet<PathBuf>>,
    /// This lock is held while saving. It has the warnings that were given, so that none is repeated.
    saving: Mutex<HashSet<String>>,
    has_saved_setup: AtomicBool,
    overlays_fail: AtomicBool,
}

impl Caches {
    pub fn open(checkout: &Checkout, policy: &Policy, access: CacheAccess) -> Self {
        let more = policy.cache.directories();
        // What was downloaded over an open network must not stand in for a network that is cut.
        let mut settings = format!("{}\n{}\n{}", checkout.directory, policy.sandbox.cuts_network(), more.join("\n"));
        // Nor may it stand in for a host that is no longer listed, and what one image built may not run in another.
        if let Some(hosts) = policy.sandbox.allowed_hosts() {
            let fillers = [ChildKind::Setup, ChildKind::Gate].map(|kind| hosts.for_kind(kind).0);
            settings.extend(fillers.iter().flatten().map(|host| format!("\n{host}")));
        }
        settings.extend(policy.sandbox.image.iter().map(|image| format!("\n{image}")));
        let folder = CacheFolder::of(checkout, &settings).filter(|_| access != CacheAccess::None && policy.cache.is_on);
        let mut directories = [more, tools::USUAL_DIRECTORIES.map(str::to_owned).into()].concat();
        directories.sort_by(|a, b| Path::new(a).cmp(Path::new(b)));
        directories.dedup_by(|inner, outer| Path::new(inner).starts_with(outer));
        Self {
            versions: Mutex::new(folder.iter().filter_map(CacheFolder::newest).map(Arc::new).collect()),
            folder,
            directories,
            may_write: access == CacheAccess::ReadAndWrite,
            saved_from: Mutex::default(),
            saving: Mutex::default(),
            has_saved_setup: AtomicBool::new(false),
            overlays_fail: AtomicBool::new(false),
        }
    }

    /// Describes the caches for the log and the receipt, unless the run has none.
    pub fn describe(&self) -> Option<CacheUse> {
        self.folder.as_ref()?;
        let mut warm = self.directories.clone();
        warm.retain(|directory| self.newest().is_some_and(|version| version.path.join(directory).exists()));
        Some(CacheUse { directories: self.directories.clone(), warm, writable: self.may_write })
    }

    /// Lists the directories of a home that are caches.
    pub(super) fn directories(&self) -> &[String] {
        &self.directories
    }

    fn newest(&self) -> Option<Arc<CacheVersion>> {
        self.versions.lock().last().cloned()
    }

    /// Puts the caches into the empty home of a worktree.
    pub(super) fn lend_to(&self, worktree: &mut Worktree, tools: Tools) -> Result<()> {
        let ChildSettings { home, directory, .. } = worktree.child_settings();
        if let Some(version) = self.newest() {
            if tools.launcher.sandbox.takes_home_layers() && !self.overlays_fail.load(Relaxed) {
                let layer = HomeLayer::mount(&version.path, &home, &tools.store.new_directory()?);
                self.overlays_fail.store(layer.is_err(), Relaxed);
                worktree.home_layer = layer.ok().map(Arc::new);
            }
            if worktree.home_layer.is_none() {
                self.copy(&version.path, &home).context(with_hint(
                    "cannot copy the caches into a worktree",
                    "run with `--no-cache`, or remove them with `paraph prune --caches`",
                ))?;
            }
        }
        tools::configure_pnpm(&worktree.child_settings().home_from_outside(), &directory, &worktree.root)
    }

    fn copy(&self, version: &Path, home: &Path) -> Result<()> {
        for directory in &self.directories {
            CacheListing::of(version, Path::new(directory), home)?.copy(version, home, |_| false)?;
        }
        tools::expire_test_results(home)
    }

    /// Saves what `setup` has just cached, the first time that it succeeds on the start tree.
    pub(super) fn save_after_setup(&self, worktree: &Worktree, tools: Tools) -> Result<()> {
        if worktree.tree != tools.store.start.tree || self.has_saved_setup.swap(true, Relaxed) {
            return Ok(());
        }
        self.save(worktree, tools)
    }

    /// Saves a worktree's caches if it holds a trusted start tree. Only `setup` and gates may have run in it.
    ///
    /// A failure to save draws a warning, since it costs only time.
    pub fn save(&self, worktree: &Worktree, tools: Tools) -> Result<()> {
        let is_trusted = self.may_write && worktree.tree == tools.store.start.tree;
        let Some(folder) = self.folder.as_ref().filter(|_| is_trusted) else { return Ok(()) };
        let mut warned = self.saving.lock();
        let warnings = self.add_version(folder, worktree, tools).unwrap_or_else(|error| {
            let place = folder.path.display();
            vec![format!("cannot save the caches in {place} ({error:#}); set XDG_CACHE_HOME, or `cache: false`")]
        });
        for message in warnings {
            if warned.insert(message.clone()) {
                tools.recorder.record(Note::Warning { message })?;
            }
        }
        Ok(())
    }

    /// Adds a version if the worktree's caches differ from the newest, and returns warnings.
    fn add_version(&self, folder: &CacheFolder, worktree: &Worktree, tools: Tools) -> Result<Vec<String>> {
        let earlier = self.newest();
        let earlier_path = earlier.as_ref().map(|version| version.path.as_path());
        let mut update = CacheUpdate::find(&worktree.child_settings(), &self.directories, earlier_path)?;
        if tools.policy.secret_grants().any(|(_, names)| !names.is_empty()) {
            update.leave_out_secrets(&tools.launcher.secrets);
        }
        update.fit_into(tools.policy.limits.cache_mb);
        if update.changes_something() {
            folder.create()?;
            // If another run is saving just now, its version will do.
            if let Some(locked) = folder.lock() {
                self.saved_from.lock().insert(worktree.root.clone());
                let version = locked.add_version(|directory| update.write(directory))?;
                self.versions.lock().extend(version.map(Arc::new));
            }
        }
        Ok(update.warnings)
    }

    /// Removes a spare worktree's files if caches were saved from it, and tells whether it did.
    ///
    /// uv, Go and others remember what they built from a directory by its path, and do not notice every change to it.
    /// So no other tree may be checked out at a path that the caches know.
    pub(super) fn discard_if_saved(&self, spare: &Worktree) -> bool {
        let was_saved = self.saved_from.lock().remove(&spare.root);
        if was_saved && let Some(base) = spare.child_settings().base {
            remove_tree(&base);
        }
        was_saved
    }
}

impl Drop for Caches {
    /// Removes the versions and the folders that are of no more use.
    fn drop(&mut self) {
        self.versions.get_mut().clear();
        let Some(folder) = self.folder.as_ref().filter(|_| self.may_write) else { return };
        if let Some(locked) = folder.lock() {
            locked.remove_unused_versions(1);
        }
        for abandoned in CacheFolder::all().into_iter().filter(CacheFolder::is_abandoned) {
            abandoned.remove();
        }
    }
}

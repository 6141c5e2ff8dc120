//! The folder in which one project's caches last. Runs share it, and any of them may be killed at any moment.
//!
//! It holds versions: directories that look like a home, are named by the time at which they were made, and never
//! change. A run that reads a version holds a shared lock on it. A run that adds or removes one locks the folder.

use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use crate::git::{Checkout, remove_tree};
use crate::plan::Digest;
use crate::process::{in_ci, variable};

/// A version has this name while it is being written or removed, so no run ever reads a part of one.
const UNFINISHED: &str = "unfinished";
/// Each of the two halves of a folder's name has this many hexadecimal digits.
const DIGITS: usize = 16;
/// A folder that no run has read for this long is abandoned.
const ABANDONED_AFTER: Duration = Duration::from_hours(30 * 24);

pub struct CacheFolder {
    pub path: PathBuf,
}

/// One version of the caches, which is not removed as long as this lasts.
pub struct CacheVersion {
    pub path: PathBuf,
    _lock: File,
}

/// The right to change a folder, which one thread of one run has at a time.
pub struct LockedFolder<'a> {
    folder: &'a CacheFolder,
    _lock: File,
}

/// Returns the directory that holds the folders of all projects, unless the user has no home.
pub fn cache_root() -> Option<PathBuf> {
    let configured = variable("XDG_CACHE_HOME").map(PathBuf::from);
    let usual = std::env::home_dir().map(|home| home.join(".cache"));
    Some(configured.into_iter().chain(usual).find(|path| path.is_absolute())?.join("paraph"))
}

impl CacheFolder {
    /// Names the folder of a repository. Runs share one only if they also have the same `settings`.
    pub fn of(checkout: &Checkout, settings: &str) -> Option<Self> {
        Some(Self { path: cache_root()?.join(format!("{}-{}", repository_name(checkout), short_digest(settings))) })
    }

    /// Lists the folders of all projects.
    pub fn all() -> Vec<Self> {
        let Some(Ok(entries)) = cache_root().map(fs::read_dir) else { return Vec::new() };
        let is_half = |half: &str| half.len() == DIGITS && half.bytes().all(|digit| digit.is_ascii_hexdigit());
        let mut folders = Vec::new();
        for entry in entries.flatten() {
            if entry.file_name().to_string_lossy().split_once('-').is_some_and(|(a, b)| is_half(a) && is_half(b)) {
                folders.push(Self { path: entry.path() });
            }
        }
        folders
    }

    pub fn belongs_to(&self, checkout: &Checkout) -> bool {
        self.path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&repository_name(checkout)))
    }

    pub fn is_abandoned(&self) -> bool {
        let last_used = self.path.metadata().and_then(|found| found.modified());
        last_used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
    }

    /// Takes hold of the newest version that is not just being removed.
    pub fn newest(&self) -> Option<CacheVersion> {
        let _ = File::open(&self.path).and_then(|folder| folder.set_modified(SystemTime::now()));
        self.versions().into_iter().find_map(|(_, path)| CacheVersion::hold(path))
    }

    /// Makes the folder, for its owner alone, if it is not there.
    pub fn create(&self) -> Result<()> {
        Ok(fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?)
    }

    /// Returns `None` if the folder is absent, or if another run is changing it.
    pub fn lock(&self) -> Option<LockedFolder<'_>> {
        let lock = File::open(&self.path).ok()?;
        lock.try_lock().ok()?;
        // Only a run that was killed leaves this behind.
        remove_tree(&self.path.join(UNFINISHED));
        Some(LockedFolder { folder: self, _lock: lock })
    }

    /// Removes the folder, and tells whether it has gone. What a run is using stays.
    pub fn remove(&self) -> bool {
        let Some(locked) = self.lock() else { return false };
        locked.remove_unused_versions(0);
        fs::remove_dir(&self.path).is_ok()
    }

    /// Lists the versions with their numbers, the newest first.
    fn versions(&self) -> Vec<(u64, PathBuf)> {
        let mut versions = Vec::new();
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            if let Ok(number) = entry.file_name().to_string_lossy().parse() {
                versions.push((number, entry.path()));
            }
        }
        versions.sort_by(|a, b| b.cmp(a));
        versions
    }
}

impl CacheVersion {
    fn hold(path: PathBuf) -> Option<Self> {
        let lock = File::open(&path).ok()?;
        lock.try_lock_shared().ok()?;
        // It may have been removed between the opening and the locking.
        path.is_dir().then_some(Self { path, _lock: lock })
    }
}

impl LockedFolder<'_> {
    /// Adds a version, whose files `fill` puts into the directory that it is given.
    pub fn add_version(&self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<Option<CacheVersion>> {
        let unfinished = self.folder.path.join(UNFINISHED);
        fs::create_dir(&unfinished)?;
        fill(&unfinished).inspect_err(|_| remove_tree(&unfinished))?;
        // With the time for a name, a version that is restored from another machine never lands on one of these.
        let after_newest = self.folder.versions().first().map_or(0, |(number, _)| number.saturating_add(1));
        let number = after_newest.max(jiff::Timestamp::now().as_millisecond().unsigned_abs());
        let path = self.folder.path.join(number.to_string());
        fs::rename(unfinished, &path)?;
        Ok(CacheVersion::hold(path))
    }

    /// Removes the versions that no run holds, but for the newest `keep`.
    pub fn remove_unused_versions(&self, keep: usize) {
        let unfinished = self.folder.path.join(UNFINISHED);
        for (_, path) in self.folder.versions().into_iter().skip(keep) {
            if let Ok(lock) = File::open(&path)
                && lock.try_lock().is_ok()
                && fs::rename(&path, &unfinished).is_ok()
            {
                remove_tree(&unfinished);
            }
        }
    }
}

/// Names a repository. On GitHub the name is the same on every runner, wherever the checkout lies.
fn repository_name(checkout: &Checkout) -> String {
    short_digest(&variable("GITHUB_REPOSITORY").filter(|_| in_ci()).unwrap_or_else(|| checkout.local_id().to_string()))
}

fn short_digest(text: &str) -> String {
    Digest::of(text.as_bytes()).to_string().chars().take(DIGITS).collect()
}

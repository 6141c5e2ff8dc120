//! Makes a new version of the caches from the home of a worktree.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::listing::{CacheEntry, CacheListing};
use super::tools::expire_test_results;
use crate::process::{ChildSettings, Secrets};

/// Only this much of each file is searched for secrets. What is longer is an archive or a program.
const MOST_SEARCHED: u64 = 1 << 20;
const MEGABYTE: u64 = 1 << 20;

/// The caches of a home, compared with the version that lasts so far.
pub struct CacheUpdate<'a> {
    home: PathBuf,
    earlier: Option<&'a Path>,
    caches: Vec<UpdatedCache<'a>>,
    /// Says which caches were left out, and why.
    pub warnings: Vec<String>,
}

struct UpdatedCache<'a> {
    directory: &'a str,
    now: CacheListing,
    before: CacheListing,
    /// The files that the earlier version does not have in just this form.
    new_files: HashSet<PathBuf>,
}

impl<'a> CacheUpdate<'a> {
    /// Looks at a home in which no child is running.
    pub fn find(child: &ChildSettings, directories: &'a [String], earlier: Option<&'a Path>) -> Result<Self> {
        let mut update = Self { home: child.home_from_outside(), earlier, caches: Vec::new(), warnings: Vec::new() };
        for directory in directories {
            let list = |root| CacheListing::of(root, Path::new(directory), &child.home);
            let now = list(&update.home)?;
            let before = earlier.map(list).transpose()?.unwrap_or_default();
            let mut new_files = HashSet::new();
            for (path, entry) in now.0.iter().filter(|(_, entry)| matches!(entry, CacheEntry::File { .. })) {
                let looks_the_same = before.0.get(path) == Some(entry);
                if !looks_the_same || earlier.is_none_or(|earlier| was_rewritten(path, &child.home, earlier)) {
                    new_files.insert(path.clone());
                }
            }
            update.caches.push(UpdatedCache { directory, now, before, new_files });
        }
        Ok(update)
    }

    /// Leaves out each cache in which a secret has turned up. Without that one file, a cache might be damaged.
    pub fn leave_out_secrets(&mut self, secrets: &Secrets) {
        let holds_secret = |path: &&PathBuf| {
            let mut start = Vec::new();
            let read = File::open(self.home.join(path)).and_then(|it| it.take(MOST_SEARCHED).read_to_end(&mut start));
            read.is_ok() && !secrets.value_ranges(&start).is_empty()
        };
        for cache in &mut self.caches {
            if let Some(path) = cache.new_files.iter().find(holds_secret) {
                let (directory, path) = (cache.directory, path.display());
                self.warnings.push(format!("the cache ~/{directory} does not last, since ~/{path} holds a secret"));
                cache.leave_out();
            }
        }
    }

    /// Leaves out the largest caches until the rest fits. A later run fills them afresh, with only what it needs.
    pub fn fit_into(&mut self, megabytes: u32) {
        self.caches.sort_by_cached_key(|cache| cache.now.bytes());
        let mut total = 0;
        for cache in &mut self.caches {
            total += cache.now.bytes();
            if total > u64::from(megabytes) * MEGABYTE {
                self.warnings.push(format!(
                    "the cache ~/{} starts empty next time, since the caches have outgrown {megabytes} MB; \
                     to keep it, raise `limits.cache_mb`",
                    cache.directory
                ));
                cache.leave_out();
            }
        }
    }

    pub fn changes_something(&self) -> bool {
        self.caches.iter().any(|cache| !cache.new_files.is_empty() || cache.now != cache.before)
    }

    /// Writes the new version. It shares its old files with the earlier one, which is safe as neither ever changes.
    pub fn write(&self, to: &Path) -> Result<()> {
        for cache in &self.caches {
            let share = |path: &Path| {
                !cache.new_files.contains(path)
                    && self.earlier.is_some_and(|earlier| fs::hard_link(earlier.join(path), to.join(path)).is_ok())
            };
            cache.now.copy(&self.home, to, share)?;
        }
        expire_test_results(to)
    }
}

impl UpdatedCache<'_> {
    fn leave_out(&mut self) {
        self.now = CacheListing::default();
        self.new_files.clear();
    }
}

/// Tells whether a file has other bytes than before, for all that its size and time are the same.
///
/// Under an overlay, `home` itself has only the files that were written, so most need not be read.
fn was_rewritten(path: &Path, home: &Path, earlier: &Path) -> bool {
    fs::read(home.join(path)).is_ok_and(|now| !fs::read(earlier.join(path)).is_ok_and(|before| before == now))
}

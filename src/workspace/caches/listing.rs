//! Lists the files of a cache, and copies them. Children wrote them, so no link is ever followed.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::tools::must_not_last;

/// The bits of a mode that say who may read, write and run a file.
const ACCESS_BITS: u32 = 0o777;

/// What lies in one cache, by its path from the home. A directory comes before what it holds.
#[derive(Default, PartialEq)]
pub struct CacheListing(pub BTreeMap<PathBuf, CacheEntry>);

#[derive(PartialEq)]
pub enum CacheEntry {
    Directory,
    File { size: u64, modified: SystemTime, mode: u32 },
    Link(PathBuf),
}

impl CacheListing {
    /// Lists what may last of one directory under `root`. `home` is the name by which children know `root`.
    pub fn of(root: &Path, directory: &Path, home: &Path) -> Result<Self> {
        let mut listing = Self::default();
        let is_reached_by_link = directory.ancestors().any(|above| root.join(above).is_symlink());
        if is_reached_by_link || !root.join(directory).exists() {
            return Ok(listing);
        }
        let may_last = |path: &Path| path.strip_prefix(root).is_ok_and(|path| !must_not_last(root, path));
        for found in WalkDir::new(root.join(directory)).into_iter().filter_entry(|found| may_last(found.path())) {
            let found = found?;
            let path = found.path().strip_prefix(root)?.to_owned();
            let entry = if found.file_type().is_dir() {
                CacheEntry::Directory
            } else if found.file_type().is_symlink() {
                CacheEntry::Link(portable_target(&path, found.path().read_link()?, home))
            } else if found.file_type().is_file() {
                let file = found.path().symlink_metadata()?;
                let mode = file.permissions().mode() & ACCESS_BITS;
                CacheEntry::File { size: file.len(), modified: file.modified()?, mode }
            } else {
                continue;
            };
            listing.0.insert(path, entry);
        }
        Ok(listing)
    }

    pub fn bytes(&self) -> u64 {
        self.0.values().map(|entry| if let CacheEntry::File { size, .. } = entry { *size } else { 0 }).sum()
    }

    /// Makes each entry under `to`. A file is copied from under `from`, unless `is_made` has made it in another way.
    ///
    /// What is there already stays, as it would above an overlay. A new home has links to the user's toolchains.
    pub fn copy(&self, from: &Path, to: &Path, is_made: impl Fn(&Path) -> bool) -> Result<()> {
        if let Some(parent) = self.0.keys().next().and_then(|first| first.parent()) {
            fs::create_dir_all(to.join(parent))?;
        }
        let mut last_kept: Option<&Path> = None;
        for (path, entry) in &self.0 {
            if last_kept.is_some_and(|kept| path.starts_with(kept)) {
                continue;
            }
            if let Ok(present) = to.join(path).symlink_metadata() {
                last_kept = (!present.is_dir()).then_some(path);
                continue;
            }
            let made = match entry {
                // Every directory is made writable, so that it can be removed again.
                CacheEntry::Directory => fs::create_dir(to.join(path)),
                CacheEntry::Link(target) => symlink(target, to.join(path)),
                CacheEntry::File { .. } if is_made(path) => Ok(()),
                CacheEntry::File { modified, mode, .. } => {
                    copy_file(&from.join(path), &to.join(path), *modified, *mode)
                }
            };
            made.with_context(|| format!("cannot copy ~/{}", path.display()))?;
        }
        Ok(())
    }
}

fn copy_file(from: &Path, to: &Path, modified: SystemTime, mode: u32) -> std::io::Result<()> {
    let mut copy = File::create_new(to)?;
    std::io::copy(&mut File::open(from)?, &mut copy)?;
    copy.set_modified(modified)?;
    copy.set_permissions(Permissions::from_mode(mode))
}

/// Makes a link into the home relative, since every worktree has its home at another path.
fn portable_target(link: &Path, target: PathBuf, home: &Path) -> PathBuf {
    match target.strip_prefix(home) {
        Ok(inside) => link.components().skip(1).map(|_| Path::new("..")).chain([inside]).collect(),
        Err(_) => target,
    }
}

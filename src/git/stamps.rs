//! Notes what `lstat` says of every path after a checkout, and later finds what differs.
//!
//! Any write, `chmod`, `touch` or new hard link moves a file's change time, which no program can set. So a file whose
//! stamp is the same is the file that was checked out, and need not be read.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::removal::{OWNER_READ_EXECUTE, add_permissions};
use crate::base::in_slices;

/// The coarsest file systems count time in steps of two seconds.
const LONGEST_TICK_IN_MILLISECONDS: u32 = 2100;

/// Fewer directories than this are not worth a thread.
const DIRECTORIES_PER_THREAD: usize = 16;
const MOST_THREADS: usize = 4;
/// The bits of a mode that say what kind of thing a path is, and their value for a directory.
const KIND_BITS: u32 = 0o170_000;
const DIRECTORY: u32 = 0o040_000;

/// A time in seconds, and the nanoseconds after that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct FileTime(i64, i64);

/// What `lstat` says of one path.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub size: u64,
    pub access: PathAccess,
    inode: u64,
    links: u64,
    modified: FileTime,
    changed: FileTime,
}

/// Who may do what with a path.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct PathAccess {
    pub mode: u32,
    user: u32,
    group: u32,
    /// The names of a directory's extended attributes, which hold its access control lists. Its change time cannot
    /// tell of them, since that also moves with every new entry.
    attributes: Vec<u8>,
}

impl Stamp {
    pub fn of(path: &Path) -> Result<Self> {
        let metadata = path.symlink_metadata().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self::new(&metadata, || path.to_owned()))
    }

    fn of_entry(entry: &fs::DirEntry) -> Result<Self> {
        let metadata = entry.metadata().with_context(|| format!("cannot read {}", entry.path().display()))?;
        Ok(Self::new(&metadata, || entry.path()))
    }

    fn new(metadata: &Metadata, path: impl FnOnce() -> PathBuf) -> Self {
        let attributes = if metadata.is_dir() { attribute_names(&path()) } else { Vec::new() };
        Self {
            size: metadata.len(),
            access: PathAccess { mode: metadata.mode(), user: metadata.uid(), group: metadata.gid(), attributes },
            inode: metadata.ino(),
            links: metadata.nlink(),
            modified: FileTime(metadata.mtime(), metadata.mtime_nsec()),
            changed: FileTime(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    fn kind(&self) -> u32 {
        self.access.mode & KIND_BITS
    }

    fn is_directory(&self) -> bool {
        self.kind() == DIRECTORY
    }
}

/// Reads the names of a path's extended attributes. There are none on a file system that lacks them.
fn attribute_names(path: &Path) -> Vec<u8> {
    let length = rustix::fs::llistxattr(path, &mut [0_u8; 0]).unwrap_or(0);
    let mut names = vec![0_u8; length];
    if length > 0 && rustix::fs::llistxattr(path, &mut names[..]).is_err() {
        names.fill(0);
    }
    names
}

/// The stamps of one checkout, by path from its root. The root itself is the empty path.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Stamps {
    #[serde(with = "by_encoded_path")]
    paths: HashMap<PathBuf, Stamp>,
    /// The directories that stand for a commit of another repository.
    gitlinks: HashSet<PathBuf>,
    /// The directories whose content these stamps do not cover, such as submodules.
    left_out: HashSet<PathBuf>,
}

/// How a directory differs from its stamps. Each list is sorted, so a directory comes before what it holds.
#[derive(Default)]
pub(super) struct Differences {
    /// The files and links whose stamps have changed. Their content may be the same.
    pub touched: Vec<PathBuf>,
    /// The directories whose stamps have changed.
    pub directories: Vec<TouchedDirectory>,
    /// The paths that are gone, or are of another kind.
    pub missing: Vec<PathBuf>,
    /// The paths that are new, or are of another kind. What a new directory holds is not listed.
    pub untracked: Vec<PathBuf>,
}

impl Differences {
    /// Tells whether everything that was stamped is as it was, apart from new entries in its directories.
    pub fn are_only_additions(&self) -> bool {
        let is_access_the_same = self.directories.iter().all(|touched| !touched.has_other_access);
        self.touched.is_empty() && self.missing.is_empty() && is_access_the_same
    }
}

/// A directory whose stamp has changed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TouchedDirectory {
    pub path: PathBuf,
    /// This is true if its [`PathAccess`] has changed too.
    pub has_other_access: bool,
}

impl Stamps {
    /// Stamps a directory and all that it holds.
    pub fn take(root: &Path, left_out: HashSet<PathBuf>) -> Result<Self> {
        let mut stamps = Self { left_out, ..Self::default() };
        stamps.paths.insert(PathBuf::new(), Stamp::of(root)?);
        // The walk takes one depth at a time, whose directories can be read side by side.
        let mut level = vec![PathBuf::new()];
        while !level.is_empty() {
            let mut below = Vec::new();
            for (directory, entries) in level.iter().zip(stamps.entries_of_each(root, &level)?) {
                // Git makes an empty directory for nothing but a gitlink.
                if entries.is_empty() && directory != Path::new("") {
                    stamps.gitlinks.insert(directory.clone());
                }
                below.extend(entries.iter().filter(|(_, stamp)| stamp.is_directory()).map(|(path, _)| path.clone()));
                stamps.paths.extend(entries);
            }
            level = below;
        }
        Ok(stamps)
    }

    /// Finds what differs from the stamps, in one walk. A directory that its owner may not list is opened up on the
    /// way.
    pub fn compare(&self, root: &Path) -> Result<Differences> {
        let mut differences = Differences::default();
        let mut present = Vec::with_capacity(self.paths.len());
        let mut level = vec![(PathBuf::new(), Stamp::of(root)?)];
        while !level.is_empty() {
            let mut directories = Vec::new();
            for (path, stamp) in level {
                let known = self.paths.get_key_value(&path).filter(|(_, old)| old.kind() == stamp.kind());
                let Some((known, recorded)) = known else {
                    differences.untracked.push(path);
                    continue;
                };
                present.push(known);
                if stamp.is_directory() {
                    if stamp != *recorded {
                        add_permissions(&root.join(&path), OWNER_READ_EXECUTE);
                        let has_other_access = stamp.access != recorded.access;
                        differences.directories.push(TouchedDirectory { path: path.clone(), has_other_access });
                    }
                    directories.push(path);
                } else if stamp != *recorded {
                    differences.touched.push(path);
                }
            }
            level = self.entries_of_each(root, &directories)?.into_iter().flatten().collect();
        }
        if present.len() < self.paths.len() {
            let present: HashSet<&PathBuf> = present.into_iter().collect();
            differences.missing = self.paths.keys().filter(|path| !present.contains(path)).cloned().collect();
        }
        differences.touched.sort();
        differences.directories.sort();
        differences.missing.sort();
        differences.untracked.sort();
        Ok(differences)
    }

    fn entries_of_each(&self, root: &Path, directories: &[PathBuf]) -> Result<Vec<Vec<(PathBuf, Stamp)>>> {
        let threads = (directories.len() / DIRECTORIES_PER_THREAD).min(MOST_THREADS);
        let read = |some: &[PathBuf]| Vec::from_iter(some.iter().map(|directory| self.entries(root, directory)));
        in_slices(directories, threads, read).into_iter().flatten().collect()
    }

    fn entries(&self, root: &Path, directory: &Path) -> Result<Vec<(PathBuf, Stamp)>> {
        let mut entries = Vec::new();
        if self.left_out.contains(directory) {
            return Ok(entries);
        }
        let full = root.join(directory);
        for entry in fs::read_dir(&full).with_context(|| format!("cannot list {}", full.display()))? {
            let entry = entry?;
            entries.push((directory.join(entry.file_name()), Stamp::of_entry(&entry)?));
        }
        Ok(entries)
    }

    pub fn count(&self) -> usize {
        self.paths.len()
    }

    pub fn get(&self, path: &Path) -> Option<&Stamp> {
        self.paths.get(path)
    }

    pub fn is_gitlink(&self, path: &Path) -> bool {
        self.gitlinks.contains(path)
    }

    pub fn is_directory(&self, path: &Path) -> bool {
        self.get(path).is_some_and(|stamp| stamp.is_directory())
    }

    /// Tells whether the path is a file, a link or a gitlink of the checkout. Git does not track directories.
    pub fn is_tracked(&self, path: &Path) -> bool {
        self.get(path).is_some_and(|stamp| !stamp.is_directory()) || self.is_gitlink(path)
    }

    /// Waits until the file system's clock has passed every stamp, by writing to `probe`.
    ///
    /// That clock moves in ticks, and an edit in the tick of the checkout would leave a file's stamp as it was.
    pub fn wait_for_next_tick(&self, probe: &Path) -> Result<()> {
        let newest = self.paths.values().map(|stamp| stamp.changed).max();
        for _ in 0..LONGEST_TICK_IN_MILLISECONDS {
            fs::OpenOptions::new().create(true).append(true).open(probe)?.set_modified(std::time::UNIX_EPOCH)?;
            if Some(Stamp::of(probe)?.changed) > newest {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}

/// Stores stamps by percent-encoded paths, since JSON cannot hold a name that is not UTF-8.
mod by_encoded_path {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
    use serde::{Deserializer, Serializer};

    use super::{Deserialize, HashMap, PathBuf, Stamp};

    const ENCODED: &AsciiSet = &CONTROLS.add(b'%');

    pub fn serialize<S: Serializer>(stamps: &HashMap<PathBuf, Stamp>, to: S) -> Result<S::Ok, S::Error> {
        let encode = |path: &PathBuf| percent_encode(path.as_os_str().as_bytes(), ENCODED).to_string();
        to.collect_seq(stamps.iter().map(|(path, stamp)| (encode(path), stamp)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<HashMap<PathBuf, Stamp>, D::Error> {
        let decode = |path: &str| PathBuf::from(OsStr::from_bytes(&Vec::from_iter(percent_decode_str(path))));
        Ok(Vec::<(String, Stamp)>::deserialize(from)?.into_iter().map(|(path, stamp)| (decode(&path), stamp)).collect())
    }
}

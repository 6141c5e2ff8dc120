//! Reads a whole ledger and checks every file of it. One git process serves many entries, and few are in memory at once.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, bail, ensure};
use paraph_verify::ledger::{CheckedLedger, ENTRIES, ENTRY, entry_directory};

use super::Ledger;
use super::append::MAX_FILE_BYTES;
use crate::event::{CommitId, FileId};
use crate::git::Git;
use crate::plan::Digest;

/// One git process reads entries until they have this many bytes.
const BATCH_BYTES: usize = 4 << 20;
/// Each thread holds a batch, so this bounds the memory.
const MOST_THREADS: usize = 4;

/// The names and contents of the files that an entry lists.
pub type EntryFiles<'a> = BTreeMap<&'a str, Vec<u8>>;

/// A ledger whose entries have been checked, and the places of their files in git.
pub struct LedgerContents {
    pub checked: CheckedLedger,
    git: Git,
    /// The files in each entry's directory, less the entry itself.
    directories: Vec<BTreeMap<String, StoredFile>>,
}

struct StoredFile {
    id: FileId,
    size: usize,
}

impl LedgerContents {
    pub fn read(ledger: &Ledger, tip: &CommitId) -> Result<Self> {
        // Git would otherwise map a whole pack into memory.
        let git = ledger.git.clone().config("core.packedGitWindowSize", "8m").config("core.packedGitLimit", "64m");
        let checkpoint = ledger.checkpoint(tip)?;
        let mut directories = list_directories(&git, tip)?;
        let mut ids = Vec::new();
        for (number, files) in directories.iter_mut().enumerate() {
            ids.push(files.remove(ENTRY).with_context(|| format!("entry {number} has been removed"))?.id);
        }
        let checked = CheckedLedger::check(&checkpoint, &read_all(&git, &ids)?)?;
        for (number, ((content, _), files)) in checked.entries.iter().zip(&directories).enumerate() {
            if let Some(name) = content.files.keys().find(|name| !files.contains_key(*name)) {
                bail!("{name} of entry {number} has been removed");
            }
            if let Some(name) = files.keys().find(|name| !content.files.contains_key(*name)) {
                bail!("{name} was added to entry {number}");
            }
        }
        Ok(Self { checked, git, directories })
    }

    /// Checks the files of every entry, and hands them to `read` with the entry's number. The results are in order.
    pub fn map_entries<T: Send>(&self, read: impl Fn(usize, &EntryFiles) -> T + Sync) -> Result<Vec<T>> {
        let batches = self.batches();
        let next = AtomicUsize::new(0);
        let results = parking_lot::Mutex::new(BTreeMap::new());
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    while let Some(batch) = batches.get(next.fetch_add(1, Relaxed)) {
                        let result = self.map_batch(batch.clone(), &read);
                        results.lock().insert(batch.start, result);
                    }
                });
            }
        });
        let results: Vec<Vec<T>> = results.into_inner().into_values().collect::<Result<_>>()?;
        Ok(results.into_iter().flatten().collect())
    }

    fn batches(&self) -> Vec<std::ops::Range<usize>> {
        let (mut batches, mut start, mut bytes) = (Vec::new(), 0, 0);
        for (number, files) in self.directories.iter().enumerate() {
            bytes += files.values().map(|file| file.size).sum::<usize>();
            if bytes >= BATCH_BYTES || number + 1 == self.directories.len() {
                batches.push(start..number + 1);
                (start, bytes) = (number + 1, 0);
            }
        }
        batches
    }

    fn map_batch<T>(&self, batch: std::ops::Range<usize>, read: impl Fn(usize, &EntryFiles) -> T) -> Result<Vec<T>> {
        let stored = self.directories[batch.clone()].iter().flat_map(BTreeMap::values);
        let mut contents = read_all(&self.git, &stored.map(|file| &file.id).collect::<Vec<_>>())?.into_iter();
        let mut results = Vec::new();
        for number in batch {
            let mut files = EntryFiles::new();
            for ((name, digest), content) in self.checked.entries[number].0.files.iter().zip(contents.by_ref()) {
                ensure!(Digest::of(&content) == *digest, "{name} of entry {number} has been changed");
                files.insert(name, content);
            }
            results.push(read(number, &files));
        }
        Ok(results)
    }

    /// Reads one file of an entry again.
    pub fn file(&self, number: usize, name: &str) -> Result<Vec<u8>> {
        let stored = self.directories[number].get(name).with_context(|| format!("entry {number} has no {name}"))?;
        Ok(read_all(&self.git, &[&stored.id])?.concat())
    }
}

fn read_all(git: &Git, ids: &[impl AsRef<str>]) -> Result<Vec<Vec<u8>>> {
    git.read_files(ids)?.into_iter().collect::<Option<_>>().context("this clone lacks some of its files")
}

/// Lists the files of each entry's directory. The directories must follow one another from the first.
fn list_directories(git: &Git, tip: &CommitId) -> Result<Vec<BTreeMap<String, StoredFile>>> {
    let mut directories = BTreeMap::<u64, BTreeMap<String, StoredFile>>::new();
    for line in git.paths(&["ls-tree", "-r", "-z", "--long", "--full-tree", tip.as_str(), ENTRIES])? {
        let (description, path) = line.split_once('\t').unwrap_or_default();
        let (number, name) = place_of(path).with_context(|| format!("{path} belongs to no entry"))?;
        let ["100644", _, id, size] = description.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!("{path} is not an ordinary file");
        };
        let size = size.parse().ok().with_context(|| format!("this clone lacks {path}"))?;
        ensure!(size <= MAX_FILE_BYTES, "{path} is larger than {} MiB", MAX_FILE_BYTES >> 20);
        directories.entry(number).or_default().insert(name.to_owned(), StoredFile { id: id.to_owned().into(), size });
    }
    if let Some((missing, _)) = (0..).zip(directories.keys()).find(|(expected, found)| expected != *found) {
        bail!("entry {missing} has been removed");
    }
    Ok(directories.into_values().collect())
}

/// Splits a path into the number of its entry and its name there.
fn place_of(path: &str) -> Option<(u64, &str)> {
    let number = path.split('/').skip(1).take(4).collect::<String>().parse().ok()?;
    Some((number, path.strip_prefix(&entry_directory(number))?.strip_prefix('/')?))
}

//! Supplies a directory, a zip or a lone receipt to the verifier as its files. Nothing is extracted, and no link is
//! followed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use paraph_verify::Files;
use walkdir::WalkDir;
use zip::ZipArchive;
use zip::result::ZipError;

use super::RECEIPT;

const MAX_UNPACKED_BYTES: u64 = 4 << 30;
const MAX_FILES: usize = 500_000;

/// The files of a directory, with the sizes that they had when it was listed.
pub struct DirectoryFiles {
    root: PathBuf,
    sizes: BTreeMap<String, u64>,
}

impl DirectoryFiles {
    pub fn list(root: &Path) -> Result<Self> {
        let mut sizes = BTreeMap::new();
        for entry in WalkDir::new(root).min_depth(1) {
            let entry = entry?;
            if entry.file_type().is_dir() {
                continue;
            }
            let name = entry.path().strip_prefix(root).unwrap_or(entry.path()).display().to_string();
            ensure!(entry.file_type().is_file(), "{name} is a link or a special file");
            sizes.insert(name, entry.metadata()?.len());
            ensure!(sizes.len() <= MAX_FILES, "there are more than {MAX_FILES} files");
        }
        Ok(Self { root: root.to_owned(), sizes })
    }
}

impl Files for DirectoryFiles {
    fn names(&self) -> Vec<String> {
        self.sizes.keys().cloned().collect()
    }

    fn size(&self, name: &str) -> Option<u64> {
        self.sizes.get(name).copied()
    }

    fn open(&mut self, name: &str) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(File::open(self.root.join(name))?))
    }
}

pub struct ZipFiles {
    archive: ZipArchive<BufReader<File>>,
    entries: BTreeMap<String, ZipEntry>,
}

struct ZipEntry {
    index: usize,
    declared_size: u64,
}

impl ZipFiles {
    pub fn list(file: File) -> Result<Self> {
        let broken = |error: ZipError| anyhow!("the zip is broken: {error}");
        let mut archive = ZipArchive::new(BufReader::new(file)).map_err(broken)?;
        ensure!(archive.len() <= MAX_FILES, "the zip has more than {MAX_FILES} files");
        ensure!(!archive.has_duplicate_names(), "the zip holds a name twice");
        let mut entries = BTreeMap::new();
        let mut unpacked_bytes = 0_u64;
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index).map_err(broken)?;
            let name = String::from_utf8_lossy(entry.name_raw()).trim_start_matches("./").to_owned();
            let escapes = name.starts_with('/') || name.contains('\\') || name.split('/').any(|part| part == "..");
            ensure!(!escapes && !entry.is_symlink(), "the zip's entry {name:?} is a link, or leads outside it");
            unpacked_bytes = unpacked_bytes.saturating_add(entry.size());
            ensure!(
                unpacked_bytes <= MAX_UNPACKED_BYTES,
                "the zip unpacks to more than {} GiB",
                MAX_UNPACKED_BYTES >> 30
            );
            if !entry.is_dir() {
                ensure!(!entries.contains_key(&name), "the zip holds {name} twice");
                entries.insert(name, ZipEntry { index, declared_size: entry.size() });
            }
        }
        if let Some(folder) = enclosing_folder(&entries) {
            entries = entries.into_iter().map(|(name, entry)| (relative_to(&folder, &name), entry)).collect();
        }
        Ok(Self { archive, entries })
    }
}

/// Finds the folder, with its slash, that holds the evidence. People zip the directory as often as its contents.
fn enclosing_folder(entries: &BTreeMap<String, ZipEntry>) -> Option<String> {
    if entries.contains_key(RECEIPT) {
        return None;
    }
    let top_folder = |name: &String| name.split_once('/').map(|(folder, _)| format!("{folder}/"));
    for folder in entries.keys().filter_map(top_folder) {
        if entries.contains_key(&format!("{folder}{RECEIPT}")) {
            return Some(folder);
        }
    }
    let folder = top_folder(entries.keys().next()?)?;
    entries.keys().all(|name| name.starts_with(&folder)).then_some(folder)
}

/// Names a file as seen from a folder. A file outside the folder stays listed, so that the verifier refuses it.
fn relative_to(folder: &str, name: &str) -> String {
    match name.strip_prefix(folder) {
        Some(inside) => inside.to_owned(),
        None => format!("../{name}"),
    }
}

impl Files for ZipFiles {
    fn names(&self) -> Vec<String> {
        self.entries.keys().cloned().collect()
    }

    fn size(&self, name: &str) -> Option<u64> {
        self.entries.get(name).map(|entry| entry.declared_size)
    }

    fn open(&mut self, name: &str) -> io::Result<Box<dyn Read + '_>> {
        let entry = self.entries.get(name).ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(self.archive.by_index(entry.index)?))
    }
}

/// One file of any name, which stands for `receipt.json`.
pub struct ReceiptFile {
    pub path: PathBuf,
    pub size: u64,
}

impl Files for ReceiptFile {
    fn names(&self) -> Vec<String> {
        vec![RECEIPT.to_owned()]
    }

    fn size(&self, name: &str) -> Option<u64> {
        (name == RECEIPT).then_some(self.size)
    }

    fn open(&mut self, _name: &str) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(File::open(&self.path)?))
    }
}

//! Evidence as a zip. Nothing is extracted, and no link is followed.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read, Seek};

use zip::ZipArchive;
use zip::result::ZipError;

use crate::files::check_size;
use crate::layout::{MAX_FILES, MAX_RECEIPT_BYTES, RECEIPT, ZIP_MAGIC};
use crate::{Demands, Files, Refusal, Verification, verify, verify_receipt};

const MAX_UNPACKED_BYTES: u64 = 4 << 30;

/// Verifies the content of one file, which is either a zip of a run's evidence or a receipt alone.
pub fn verify_zip_or_receipt(content: &[u8], demands: &Demands) -> Verification {
    if !content.starts_with(&ZIP_MAGIC) {
        if let Err(refusal) = check_size(RECEIPT, content.len() as u64, MAX_RECEIPT_BYTES) {
            return Verification::unreadable(refusal.message);
        }
        return verify_receipt(content, demands);
    }
    match ZipFiles::list(Cursor::new(content)) {
        Ok(mut files) => verify(&mut files, demands),
        Err(refusal) => Verification::unreadable(refusal.message),
    }
}

/// The files of a zip that holds evidence at its root, or all under one folder.
pub struct ZipFiles<R> {
    archive: ZipArchive<R>,
    entries: BTreeMap<String, ZipEntry>,
}

struct ZipEntry {
    index: usize,
    declared_size: u64,
}

impl<R: Read + Seek> ZipFiles<R> {
    /// Reads the zip's directory. It refuses links, names that repeat or lead outside, and more than 4 GiB unpacked.
    pub fn list(zip: R) -> Result<Self, Refusal> {
        let broken = |error: ZipError| rejection!("the zip is broken: {error}");
        let mut archive = ZipArchive::new(zip).map_err(broken)?;
        require!(archive.len() <= MAX_FILES, "the zip has more than {MAX_FILES} files");
        require!(!archive.has_duplicate_names(), "the zip holds a name twice");
        let mut entries = BTreeMap::new();
        let mut unpacked_bytes = 0_u64;
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index).map_err(broken)?;
            let name = String::from_utf8_lossy(entry.name_raw()).trim_start_matches("./").to_owned();
            let escapes = name.starts_with('/') || name.contains('\\') || name.split('/').any(|part| part == "..");
            require!(!escapes && !entry.is_symlink(), "the zip's entry {name:?} is a link, or leads outside it");
            unpacked_bytes = unpacked_bytes.saturating_add(entry.size());
            require!(
                unpacked_bytes <= MAX_UNPACKED_BYTES,
                "the zip unpacks to more than {} GiB",
                MAX_UNPACKED_BYTES >> 30
            );
            if !entry.is_dir() {
                require!(!entries.contains_key(&name), "the zip holds {name} twice");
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

impl<R: Read + Seek> Files for ZipFiles<R> {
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

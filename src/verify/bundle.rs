//! The files of some evidence, in a directory or a zip. Nothing is extracted, and no link is followed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};
use walkdir::WalkDir;
use zip::ZipArchive;

use super::receipt::Receipt;
use super::{Refusal, require};
use crate::evidence::{ATTESTATIONS, LOG, RECEIPT};
use crate::plan::Digest;

const MAX_RECEIPT_BYTES: u64 = 256 << 20;
pub(super) const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_UNPACKED_BYTES: u64 = 4 << 30;
const MAX_FILES: usize = 500_000;

pub struct Bundle {
    source: Source,
    /// Each file's name, with its size and its place in a zip.
    files: BTreeMap<String, (u64, usize)>,
}

enum Source {
    Directory(PathBuf),
    Zip(Box<ZipArchive<BufReader<File>>>),
    ReceiptAlone(PathBuf),
}

impl Bundle {
    pub fn open(path: &Path) -> Result<Self, Refusal> {
        let unreadable = |error: io::Error| format!("cannot read {}: {error}", path.display());
        let found = path.metadata().map_err(unreadable)?;
        if found.is_dir() {
            return Ok(Self::directory(path)?);
        }
        require(found.is_file(), || format!("{} is neither a file nor a directory", path.display()))?;
        let (mut file, mut magic) = (File::open(path).map_err(unreadable)?, [0; 2]);
        if file.read_exact(&mut magic).is_ok() && magic == *b"PK" {
            return Ok(Self::zip(file)?);
        }
        Ok(Self {
            source: Source::ReceiptAlone(path.to_owned()),
            files: [(RECEIPT.to_owned(), (found.len(), 0))].into(),
        })
    }

    fn directory(root: &Path) -> Result<Self, String> {
        let mut files = BTreeMap::new();
        for entry in WalkDir::new(root).min_depth(1) {
            let entry = entry.map_err(|error| error.to_string())?;
            let name = entry.path().strip_prefix(root).unwrap_or(entry.path()).display().to_string();
            if !entry.file_type().is_dir() {
                require(entry.file_type().is_file(), || format!("{name} is a link or a special file"))?;
                files.insert(name, (entry.metadata().map_err(|error| error.to_string())?.len(), 0));
                require(files.len() <= MAX_FILES, || format!("there are more than {MAX_FILES} files"))?;
            }
        }
        Ok(Self { source: Source::Directory(root.to_owned()), files })
    }

    fn zip(file: File) -> Result<Self, String> {
        let broken = |error: zip::result::ZipError| format!("the zip is broken: {error}");
        let mut archive = ZipArchive::new(BufReader::new(file)).map_err(broken)?;
        require(archive.len() <= MAX_FILES, || format!("the zip has more than {MAX_FILES} files"))?;
        require(!archive.has_duplicate_names(), || "the zip holds a name twice".into())?;
        let (mut files, mut total) = (BTreeMap::new(), 0_u64);
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index).map_err(broken)?;
            let name = String::from_utf8_lossy(entry.name_raw()).trim_start_matches("./").to_owned();
            let escapes = name.starts_with('/') || name.contains('\\') || name.split('/').any(|part| part == "..");
            require(!escapes && !entry.is_symlink(), || {
                format!("the zip's entry {name:?} is a link, or leads outside it")
            })?;
            total = total.saturating_add(entry.size());
            require(total <= MAX_UNPACKED_BYTES, || {
                format!("the zip unpacks to more than {} GiB", MAX_UNPACKED_BYTES >> 30)
            })?;
            if !entry.is_dir() {
                require(files.insert(name.clone(), (entry.size(), index)).is_none(), || {
                    format!("the zip holds {name} twice")
                })?;
            }
        }
        // People zip the directory itself as often as its contents.
        let top = |name: &String| Some(name[..=name.find('/')?].to_owned());
        let folder = (files.keys().filter_map(top).find(|folder| files.contains_key(&format!("{folder}{RECEIPT}"))))
            .or_else(|| top(files.keys().next()?).filter(|folder| files.keys().all(|name| name.starts_with(folder))));
        if let Some(folder) = folder.filter(|_| !files.contains_key(RECEIPT)) {
            let inside = |name: &str| name.strip_prefix(&folder).map_or_else(|| format!("../{name}"), str::to_owned);
            files = files.into_iter().map(|(name, place)| (inside(&name), place)).collect();
        }
        Ok(Self { source: Source::Zip(Box::new(archive)), files })
    }

    pub fn has_files(&self) -> bool {
        !matches!(self.source, Source::ReceiptAlone(_))
    }

    pub(super) fn receipt(&mut self) -> Result<Vec<u8>, Refusal> {
        let hints = [
            (LOG, "; if the run was killed, `paraph seal` closes it"),
            ("run-receipt.json", "; for Bernstein's run-receipt.json, name that file"),
        ];
        let hint = hints.iter().find(|(name, _)| self.files.contains_key(*name)).map_or("", |(_, hint)| hint);
        require(self.files.contains_key(RECEIPT), || format!("there is no {RECEIPT}{hint}"))?;
        Ok(self.read_small(RECEIPT, MAX_RECEIPT_BYTES)?)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    pub fn read(&mut self, name: &str) -> Result<Vec<u8>, String> {
        self.read_small(name, MAX_FILE_BYTES)
    }

    pub(super) fn read_small(&mut self, name: &str, most: u64) -> Result<Vec<u8>, String> {
        require(self.size(name)? <= most, || format!("{name} is larger than {} MiB", most >> 20))?;
        let mut bytes = Vec::new();
        self.stream(name, u64::MAX, |part| bytes.extend_from_slice(part)).map(|()| bytes)
    }

    fn size(&self, name: &str) -> Result<u64, String> {
        self.files.get(name).map(|(size, _)| *size).ok_or_else(|| format!("{name} is missing"))
    }

    /// Reads the first `most` bytes, and no more than the size that was declared, whatever a zip really holds.
    fn stream(&mut self, name: &str, most: u64, mut take: impl FnMut(&[u8])) -> Result<(), String> {
        let (size, index) = *self.files.get(name).ok_or_else(|| format!("{name} is missing"))?;
        let mut copy = || {
            let reader: Box<dyn Read> = match &mut self.source {
                Source::Directory(root) => Box::new(File::open(root.join(name))?),
                Source::ReceiptAlone(path) => Box::new(File::open(path)?),
                Source::Zip(archive) => Box::new(archive.by_index(index)?),
            };
            let (mut reader, mut buffer) = (reader.take(size.saturating_add(1).min(most)), [0; 32 << 10]);
            while let count @ 1.. = reader.read(&mut buffer)? {
                take(&buffer[..count]);
            }
            let as_declared = most <= size || reader.limit() == 1;
            if as_declared { Ok(()) } else { Err(io::Error::other("it is not of its declared size")) }
        };
        copy().map_err(|error| format!("cannot read {name}: {error}"))
    }

    pub(super) fn check_files(&mut self, receipt: &Receipt) -> Result<String, String> {
        if !self.has_files() {
            return Ok(format!("not checked: given the receipt alone, which lists {} files", receipt.files.len()));
        }
        let is_expected = |name: &&str| *name == RECEIPT || receipt.files.contains_key(*name) || is_attestation(name);
        if let Some(extra) = self.names().find(|name| !is_expected(name)) {
            return Err(format!("{extra} was added: the receipt does not list it"));
        }
        // No more is ever read than was signed, so a file that has swollen is refused at once.
        let mut left = receipt.bytes;
        for (name, wanted) in &receipt.files {
            let (size, mut hash) = (self.size(name)?, Sha256::new());
            if size <= left {
                self.stream(name, u64::MAX, |part| hash.update(part))?;
            }
            if size > left || Digest::from(<[u8; 32]>::from(hash.finalize())) != *wanted {
                return Err(if name == LOG {
                    self.first_bad_line(receipt)
                } else {
                    format!("{name} has been changed")
                });
            }
            left -= size;
        }
        Ok(format!("all {} match their signed digests, and there are no others", receipt.files.len()))
    }

    fn first_bad_line(&mut self, receipt: &Receipt) -> String {
        let (signed, mut found) = (receipt.log_text().into_bytes(), Vec::new());
        let _ = self.stream(LOG, signed.len() as u64 + 1, |part| found.extend_from_slice(part));
        let same = found.iter().zip(&signed).take_while(|(found, wanted)| found == wanted).count();
        let line = 1 + memchr::memchr_iter(b'\n', &signed[..same]).count();
        let what = if same < found.len() { "differs from the signed log at" } else { "has been cut short at" };
        let cause = if found[same..].starts_with(b"\r\n") { ": its line ends were turned into CRLF" } else { "" };
        format!("{LOG} {what} line {line} of {}{cause}", receipt.log.len())
    }
}

pub(super) fn is_attestation(name: &str) -> bool {
    Path::new(name).parent() == Some(Path::new(ATTESTATIONS))
}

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
        let folder = files.keys().next().and_then(|name| Some(name[..=name.find('/')?].to_owned()));
        if let Some(folder) = folder.filter(|folder| files.keys().all(|name| name.starts_with(folder))) {
            files = files.into_iter().map(|(name, place)| (name[folder.len()..].to_owned(), place)).collect();
        }
        Ok(Self { source: Source::Zip(Box::new(archive)), files })
    }

    pub fn has_files(&self) -> bool {
        !matches!(self.source, Source::ReceiptAlone(_))
    }

    pub(super) fn receipt(&mut self) -> Result<Vec<u8>, Refusal> {
        let hint = if self.files.contains_key(LOG) { "; if the run was killed, `paraph seal` closes it" } else { "" };
        let (size, _) = self.files.get(RECEIPT).ok_or(format!("there is no {RECEIPT}{hint}"))?;
        require(*size <= MAX_RECEIPT_BYTES, || format!("the receipt is larger than {} MiB", MAX_RECEIPT_BYTES >> 20))?;
        Ok(self.read(RECEIPT)?)
    }

    pub fn read(&mut self, name: &str) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        self.stream(name, |part| bytes.extend_from_slice(part)).map(|()| bytes)
    }

    /// Reads no more than the size that was declared, whatever a zip really holds.
    fn stream(&mut self, name: &str, mut take: impl FnMut(&[u8])) -> Result<(), String> {
        let (size, index) = *self.files.get(name).ok_or(format!("{name} is missing"))?;
        let mut copy = || {
            let reader: Box<dyn Read> = match &mut self.source {
                Source::Directory(root) => Box::new(File::open(root.join(name))?),
                Source::ReceiptAlone(path) => Box::new(File::open(path)?),
                Source::Zip(archive) => Box::new(archive.by_index(index)?),
            };
            let (mut reader, mut buffer) = (reader.take(size.saturating_add(1)), [0; 32 << 10]);
            while let count @ 1.. = reader.read(&mut buffer)? {
                take(&buffer[..count]);
            }
            if reader.limit() == 1 { Ok(()) } else { Err(io::Error::other("it is not of its declared size")) }
        };
        copy().map_err(|error| format!("cannot read {name}: {error}"))
    }

    pub(super) fn check_files(&mut self, receipt: &Receipt) -> Result<String, String> {
        if !self.has_files() {
            return Ok(format!("not checked: given the receipt alone, which lists {} files", receipt.files.len()));
        }
        let is_expected = |name: &&String| {
            *name == RECEIPT
                || receipt.files.contains_key(*name)
                || Path::new(name).parent() == Some(Path::new(ATTESTATIONS))
        };
        if let Some(extra) = self.files.keys().find(|name| !is_expected(name)) {
            return Err(format!("{extra} was added: the receipt does not list it"));
        }
        for (name, wanted) in &receipt.files {
            let mut hash = Sha256::new();
            self.stream(name, |part| hash.update(part))?;
            if Digest::from(<[u8; 32]>::from(hash.finalize())) != *wanted {
                return Err(if name == LOG {
                    self.first_bad_line(receipt)
                } else {
                    format!("{name} has been changed")
                });
            }
        }
        Ok(format!("all {} match their signed digests, and there are no others", receipt.files.len()))
    }

    fn first_bad_line(&mut self, receipt: &Receipt) -> String {
        let signed = receipt.log_text();
        let (mut same, mut differs) = (0, false);
        let _ = self.stream(LOG, |part| {
            if !differs {
                let matching =
                    part.iter().zip(&signed.as_bytes()[same..]).take_while(|(found, wanted)| found == wanted).count();
                (same, differs) = (same + matching, matching < part.len());
            }
        });
        let line = 1 + memchr::memchr_iter(b'\n', &signed.as_bytes()[..same]).count();
        let what = if differs { "differs from the signed log at" } else { "has been cut short at" };
        format!("{LOG} {what} line {line} of {}", receipt.log.len())
    }
}

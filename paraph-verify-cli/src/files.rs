//! Supplies a directory or a lone receipt to the verifier as its files. No link is followed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use anyhow::{Result, ensure};
use paraph_verify::Files;
use paraph_verify::layout::{MAX_FILES, RECEIPT};
use walkdir::WalkDir;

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
            let inside = entry.path().strip_prefix(root).unwrap_or(entry.path());
            // A receipt has `/` between the parts of a name, on Windows too.
            let name = inside.to_string_lossy().replace(MAIN_SEPARATOR, "/");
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

//! Reads many objects with one git process.

use anyhow::{Context, Result};

use super::Git;
use crate::event::FileId;

impl Git {
    /// Reads files that are named by their ids or as `COMMIT:PATH`. A name that leads to no file gives `None`.
    pub fn read_files(&self, names: &[impl AsRef<str>]) -> Result<Vec<Option<Vec<u8>>>> {
        let output = self.look_up(names, "--batch")?;
        let mut rest = output.as_slice();
        let mut files = Vec::new();
        for _ in names {
            let end = memchr::memchr(b'\n', rest).context("git cat-file ended early")?;
            let line = String::from_utf8_lossy(&rest[..end]);
            rest = &rest[end + 1..];
            let Some(object) = FoundObject::read(&line) else {
                files.push(None);
                continue;
            };
            // A line break follows the content.
            let (content, after) = rest.split_at_checked(object.size + 1).context("git cat-file ended early")?;
            files.push(object.is_file.then(|| content[..object.size].to_vec()));
            rest = after;
        }
        Ok(files)
    }

    /// Does what [`Self::read_files`] does, but gives only the id of each file.
    pub fn file_ids(&self, names: &[impl AsRef<str>]) -> Result<Vec<Option<FileId>>> {
        let output = self.look_up(names, "--batch-check")?;
        let id_in = |line| FoundObject::read(line).filter(|object| object.is_file).map(|object| object.id.to_owned());
        Ok(String::from_utf8_lossy(&output).lines().map(|line| id_in(line).map(FileId::from)).collect())
    }

    fn look_up(&self, names: &[impl AsRef<str>], mode: &str) -> Result<Vec<u8>> {
        let input: String = names.iter().flat_map(|name| [name.as_ref(), "\n"]).collect();
        self.clone().stdin(input.as_bytes()).run(&["cat-file", "--buffer", mode])
    }
}

/// The line with which `git cat-file` answers for an object that exists. Its other answers end in a word.
struct FoundObject<'a> {
    id: &'a str,
    is_file: bool,
    size: usize,
}

impl<'a> FoundObject<'a> {
    fn read(line: &'a str) -> Option<Self> {
        let [id, kind, size] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        Some(Self { id, is_file: kind == "blob", size: size.parse().ok()? })
    }
}

//! Reads the files of a tree in a run's repository.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;
use git2::{FileMode, ObjectType, Oid, Repository};

use super::{Store, oid, remove_tree};
use crate::event::{FileId, TreeId};

impl Store {
    /// Lists the paths of a tree's files and links. Bytes that are not UTF-8 are replaced.
    pub fn files(&self, tree: &TreeId) -> Result<Vec<String>> {
        let files = self.with_repository(|repository| files_in(repository, oid(tree)?))?;
        let mut paths: Vec<String> = files.iter().map(|file| file.path.to_string_lossy().into_owned()).collect();
        paths.sort();
        Ok(paths)
    }

    pub fn blob(&self, blob: &FileId) -> Result<Vec<u8>> {
        self.with_repository(|repository| Ok(repository.find_blob(oid(blob)?)?.content().to_vec()))
    }

    /// Lists the path and the blob of each file to which a tree's attributes give this filter.
    pub(super) fn files_with_filter(&self, tree: &TreeId, filter: &str) -> Result<Vec<(String, FileId)>> {
        // With no files around it, git reads the attributes from the index.
        let directory = scopeguard::guard(self.new_directory()?, |directory| remove_tree(&directory));
        let git = self.git_in(&directory, &directory.join(".git-index"))?;
        git.run(&["read-tree", tree.as_str()])?;
        let mut files = Vec::new();
        for entry in git.paths(&["ls-files", "--stage", "-z", "--", &format!(":(attr:filter={filter})")])? {
            // Each entry is a mode, an id and a stage, and then a tab and a path. A file's mode starts with 100.
            if let Some((description, path)) = entry.split_once('\t')
                && description.starts_with("100")
                && let Some(blob) = description.split(' ').nth(1)
            {
                files.push((path.to_owned(), FileId::from(blob.to_owned())));
            }
        }
        Ok(files)
    }
}

/// A file or a link in a tree.
pub(super) struct TreeFile {
    pub path: PathBuf,
    pub blob: Oid,
    pub is_link: bool,
    pub is_executable: bool,
}

/// Lists every file and link of a tree, at any depth. The walk in `git2` is not used, since it fails on a directory
/// whose name is not UTF-8.
pub(super) fn files_in(repository: &Repository, tree: Oid) -> Result<Vec<TreeFile>> {
    let mut files = Vec::new();
    let mut pending = vec![(PathBuf::new(), tree)];
    while let Some((directory, tree)) = pending.pop() {
        for entry in &repository.find_tree(tree)? {
            let path = directory.join(OsStr::from_bytes(entry.name_bytes()));
            let is_link = entry.filemode() == i32::from(FileMode::Link);
            let is_executable = entry.filemode() == i32::from(FileMode::BlobExecutable);
            match entry.kind() {
                Some(ObjectType::Tree) => pending.push((path, entry.id())),
                Some(ObjectType::Blob) => files.push(TreeFile { path, blob: entry.id(), is_link, is_executable }),
                _ => {}
            }
        }
    }
    Ok(files)
}

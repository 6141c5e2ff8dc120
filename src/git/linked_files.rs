//! Reads a tree's files as a checkout would show them, with the links that stay inside the tree followed.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use super::tree_files::{TreeFile, files_in};
use super::{Store, id, oid};
use crate::event::{FileId, TreeId};

/// A path leads through at most this many links, so that a loop ends.
const MOST_LINKS: usize = 8;

/// The files of one tree, by their paths from its root.
pub struct LinkedFiles {
    files: BTreeMap<PathBuf, FileContent>,
    /// What each link points at, as it is written.
    links: BTreeMap<PathBuf, PathBuf>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct FileContent {
    pub blob: FileId,
    pub is_executable: bool,
}

impl Store {
    pub fn linked_files(&self, tree: &TreeId) -> Result<LinkedFiles> {
        let mut all = LinkedFiles { files: BTreeMap::new(), links: BTreeMap::new() };
        for file in self.with_repository(|repository| files_in(repository, oid(tree)?))? {
            let TreeFile { path, blob, is_link, is_executable } = file;
            if is_link {
                all.links.insert(path, String::from_utf8_lossy(&self.blob(&id(blob))?).into_owned().into());
            } else {
                all.files.insert(path, FileContent { blob: id(blob), is_executable });
            }
        }
        Ok(all)
    }
}

impl LinkedFiles {
    pub fn file(&self, path: &Path) -> Option<&FileContent> {
        self.files.get(&self.real_path(path)?)
    }

    /// Lists the paths of all files and links.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys().chain(self.links.keys())
    }

    /// Lists the paths of the files and links that have this name, in any directory.
    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a PathBuf> {
        self.paths().filter(move |path| path.ends_with(name))
    }

    /// Lists the file at a path, or all the files under it, each by the path that leads to it from there.
    pub fn at_or_under(&self, path: &Path) -> BTreeMap<PathBuf, &FileContent> {
        let mut found = self.real_files_under(path);
        // The links in a directory are followed, but not those behind them, which could go on without end.
        let real = self.real_path(path).unwrap_or_else(|| path.to_owned());
        for (link, _) in starting_with(&self.links, &real) {
            found.extend(self.real_files_under(&moved(link, &real, path)));
        }
        found
    }

    fn real_files_under(&self, path: &Path) -> BTreeMap<PathBuf, &FileContent> {
        let Some(real) = self.real_path(path) else { return BTreeMap::new() };
        starting_with(&self.files, &real).map(|(file, content)| (moved(file, &real, path), content)).collect()
    }

    /// Follows the links on a path. It gives `None` if one of them leaves the tree.
    pub fn real_path(&self, path: &Path) -> Option<PathBuf> {
        let mut real = PathBuf::new();
        let mut remaining: Vec<Component> = path.components().rev().collect();
        let mut links_followed = 0;
        while let Some(part) = remaining.pop() {
            match part {
                Component::Normal(name) => real.push(name),
                Component::CurDir => {}
                Component::ParentDir if real.pop() => {}
                _ => return None,
            }
            if let Some(target) = self.links.get(&real) {
                links_followed += 1;
                if links_followed > MOST_LINKS {
                    return None;
                }
                real.pop();
                remaining.extend(target.components().rev());
            }
        }
        Some(real)
    }
}

fn starting_with<'a, T>(entries: &'a BTreeMap<PathBuf, T>, start: &Path) -> impl Iterator<Item = (&'a PathBuf, &'a T)> {
    entries.range(start.to_owned()..).take_while(move |(path, _)| path.starts_with(start))
}

/// Gives a path that starts with `from` another start.
fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    to.components().chain(path.components().skip(from.components().count())).collect()
}

//! The team's settings for agents: instructions, skills, subagents and deny lists.
//!
//! They are read from one trusted tree, and never from the worktree, which may hold a pull request or another agent's
//! change.

mod deny_lists;
mod instructions;
mod replaced;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

pub use self::instructions::{InstructionFile, Instructions};
pub use self::replaced::ReplacedFiles;
use super::adapter::RepositoryFiles;
use super::files;
use super::programs::Program;
use crate::base::OnceMap;
use crate::event::TreeId;
use crate::git::{FileContent, LinkedFiles, Store};
use crate::plan::Policy;

/// A warning names at most this many files.
const FILES_NAMED: usize = 5;

pub struct TeamSettings<'a> {
    store: &'a Store,
    tree: &'a TreeId,
    /// The files of `tree`, which are listed for the first program that needs them.
    listing: OnceMap<(), Arc<LinkedFiles>>,
}

impl<'a> TeamSettings<'a> {
    pub fn new(store: &'a Store, tree: &'a TreeId) -> Self {
        Self { store, tree, listing: OnceMap::default() }
    }

    /// Refuses settings that a program cannot be given, and names those of the repository that it goes without.
    pub fn check(&self, policy: &Policy, cli: &str) -> Result<Vec<String>> {
        let Some(wanted) = Program::named(policy, cli)?.repository_files() else { return Ok(Vec::new()) };
        self.denied_tools(wanted)?;
        let mut warnings = Vec::new();
        let unused = self.unused(wanted)?;
        if !unused.is_empty() {
            warnings.push(format!(
                "`{cli}` goes without {}: hooks stay off, and MCP servers come from `mcp` in the policy",
                unused.join(", ")
            ));
        }
        let changed = self.changed_guidance(&self.store.start.tree)?;
        if !changed.is_empty() {
            let names: Vec<String> = changed.iter().take(FILES_NAMED).map(|path| path.display().to_string()).collect();
            let more = if changed.len() > FILES_NAMED { " and more" } else { "" };
            warnings.push(format!(
                "agents are guided by {}{more} as the policy's commit has it, and not as this run's start does",
                names.join(", ")
            ));
        }
        Ok(warnings)
    }

    /// Copies these directories of the repository to the same paths in a home, in place of what was there.
    pub(super) fn copy_to_home(&self, directories: &[&str], home: &Path) -> Result<()> {
        let listing = self.listing()?;
        for directory in directories.iter().map(Path::new) {
            files::remove(home, directory)?;
            for source in self.down_to_project(directory) {
                for (path, content) in listing.at_or_under(&source) {
                    let target = directory.join(path.strip_prefix(&source)?);
                    write(home, &target, &self.store.blob(&content.blob)?, content)?;
                }
            }
        }
        Ok(())
    }

    /// Lists the files that a program would use by itself, and does not get.
    fn unused(&self, wanted: &RepositoryFiles) -> Result<Vec<String>> {
        let listing = self.listing()?;
        let mut unused = Vec::new();
        for name in wanted.set_aside.iter().chain(wanted.switched_off) {
            for path in self.down_to_project(Path::new(name)) {
                if listing.at_or_under(&path).is_empty() {
                    continue;
                }
                if wanted.deny_lists.iter().all(|list| list.file != *name) {
                    unused.push(path.display().to_string());
                } else if let Some(members) = self.unused_members(&path)? {
                    unused.push(format!("{members} in {}", path.display()));
                }
            }
        }
        Ok(unused)
    }

    fn listing(&self) -> Result<Arc<LinkedFiles>> {
        self.listing.get_or_make(&(), || self.store.linked_files(self.tree).map(Arc::new))
    }

    fn read(&self, path: &Path) -> Result<Option<String>> {
        let listing = self.listing()?;
        let Some(content) = listing.file(path) else { return Ok(None) };
        let bytes = self.store.blob(&content.blob)?;
        Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
    }

    fn project(&self) -> &Path {
        Path::new(&self.store.checkout.directory)
    }

    fn down_to_project(&self, name: &Path) -> Vec<PathBuf> {
        files::down_to(self.project(), name)
    }
}

/// Writes a file with the mode that it has in its tree.
fn write(root: &Path, path: &Path, bytes: &[u8], in_tree: &FileContent) -> Result<()> {
    files::write(root, path, bytes)?;
    if in_tree.is_executable { files::make_executable(&root.join(path)) } else { Ok(()) }
}

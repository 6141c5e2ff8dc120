//! Gathers the instruction files that go into a prompt, with the files that they import.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::{Captures, Regex};

use super::TeamSettings;

/// The instruction files of subdirectories are quoted until they have this many bytes. The others are only named.
const MOST_NESTED_BYTES: usize = 24_000;
/// A file is imported through at most this many others, as in Claude Code.
const DEEPEST_IMPORT: usize = 5;

/// An import is a path after `@`, as in `See @docs/style.md.`
static IMPORT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|\s)@([\w./-]*[\w-])").expect("this is a valid pattern"));

/// One of the project's instruction files, such as `AGENTS.md`.
pub struct InstructionFile {
    /// The file's path from the repository's root.
    pub path: PathBuf,
    /// The directory that it is about, if that is not the whole project.
    pub scope: Option<PathBuf>,
    pub text: String,
}

#[derive(Default)]
pub struct Instructions {
    pub quoted: Vec<InstructionFile>,
    /// The files for which the prompt has no room. An agent reads them when it needs them.
    pub named: Vec<InstructionFile>,
}

impl TeamSettings<'_> {
    /// Reads the files of these names: from the repository's root down to the project, and then those below it.
    ///
    /// A file that is empty, or that says the same as an earlier one about the same directory, is left out.
    pub(in crate::agent) fn instructions(&self, names: &[&str]) -> Result<Instructions> {
        let listing = self.listing()?;
        let mut general: Vec<PathBuf> = names.iter().flat_map(|name| self.down_to_project(Path::new(name))).collect();
        general.sort_by_key(|path| path.components().count());
        let mut nested: Vec<&PathBuf> = names.iter().flat_map(|name| listing.named(name)).collect();
        nested.retain(|path| path.starts_with(self.project()) && !general.contains(path));
        nested.sort_by_key(|path| (path.components().count(), *path));

        let mut files = Vec::new();
        let mut visited = HashSet::new();
        for path in &general {
            self.gather(path, None, 0, &mut visited, &mut files)?;
        }
        for path in nested {
            self.gather(path, path.parent(), 0, &mut visited, &mut files)?;
        }

        let mut instructions = Instructions::default();
        let (mut said, mut nested_bytes) = (HashSet::new(), 0);
        for file in files {
            if file.text.trim().is_empty() || !said.insert((file.scope.clone(), file.text.clone())) {
                continue;
            }
            nested_bytes += if file.scope.is_some() { file.text.len() } else { 0 };
            let list =
                if nested_bytes > MOST_NESTED_BYTES { &mut instructions.named } else { &mut instructions.quoted };
            list.push(file);
        }
        Ok(instructions)
    }

    /// Reads one file and, after it, those that it imports.
    pub(super) fn with_imports(&self, path: &Path) -> Result<Vec<InstructionFile>> {
        let mut files = Vec::new();
        self.gather(path, None, 0, &mut HashSet::new(), &mut files)?;
        Ok(files)
    }

    /// Adds a file and, after it, those that it imports.
    fn gather(
        &self,
        path: &Path,
        scope: Option<&Path>,
        depth: usize,
        visited: &mut HashSet<PathBuf>,
        files: &mut Vec<InstructionFile>,
    ) -> Result<()> {
        if depth > DEEPEST_IMPORT || !visited.insert(path.to_owned()) {
            return Ok(());
        }
        let Some(text) = self.read(path)? else { return Ok(()) };
        let listing = self.listing()?;
        let mut imports = Vec::new();
        // The `@` goes, or the program would attach the worktree's version of the file.
        let text = IMPORT.replace_all(&text, |found: &Captures| {
            let imported = listing.real_path(&path.with_file_name("").join(&found[2]));
            match imported.filter(|imported| listing.file(imported).is_some()) {
                Some(imported) => {
                    imports.push(imported);
                    format!("{}{}", &found[1], &found[2])
                }
                None => found[0].to_owned(),
            }
        });
        files.push(InstructionFile {
            path: path.to_owned(),
            scope: scope.map(Path::to_owned),
            text: text.into_owned(),
        });
        for imported in imports {
            self.gather(&imported, scope, depth + 1, visited, files)?;
        }
        Ok(())
    }
}

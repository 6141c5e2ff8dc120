//! Puts the team's version of the files that guide agents into a worktree, for a program that reads them from there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{TeamSettings, write};
use crate::agent::files::{self, SetAside};
use crate::event::TreeId;
use crate::git::{LinkedFiles, merge_texts};

/// These files and directories guide agents, in whichever directory they are.
const GUIDING_PATHS: [&str; 32] = [
    "AGENT.md",
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.local.md",
    "CLAUDE.md",
    "CONTEXT.md",
    "GEMINI.md",
    "QWEN.local.md",
    "QWEN.md",
    ".agents/skills",
    ".claude/agents",
    ".claude/commands",
    ".claude/rules",
    ".claude/skills",
    ".clinerules",
    ".codex/skills",
    ".cursor/rules",
    ".cursorrules",
    ".gemini/agents",
    ".gemini/commands",
    ".gemini/skills",
    ".github/agents",
    ".github/copilot-instructions.md",
    ".github/instructions",
    ".github/skills",
    ".goosehints",
    ".qwen/agents",
    ".qwen/commands",
    ".qwen/output-language.md",
    ".qwen/rules",
    ".qwen/skills",
    ".windsurfrules",
];

/// The worktree's own files, held while the team's are in their place.
pub struct ReplacedFiles {
    root: PathBuf,
    held: SetAside,
    replaced: BTreeMap<PathBuf, ReplacedFile>,
}

struct ReplacedFile {
    /// Where the worktree's own file really is, behind any link.
    real_path: PathBuf,
    own: Option<Vec<u8>>,
    teams: Option<Vec<u8>>,
}

impl TeamSettings<'_> {
    /// Lists the guiding files and directories in which a tree differs from the team's.
    pub(super) fn changed_guidance(&self, tree: &TreeId) -> Result<Vec<PathBuf>> {
        if tree == self.tree {
            return Ok(Vec::new());
        }
        self.differences(&*self.listing()?, &self.store.linked_files(tree)?)
    }

    fn differences(&self, teams: &LinkedFiles, other: &LinkedFiles) -> Result<Vec<PathBuf>> {
        // These are named outright, since they may lie behind a link.
        let near: BTreeSet<PathBuf> =
            GUIDING_PATHS.iter().flat_map(|name| self.down_to_project(Path::new(name))).collect();
        // Copilot takes these in any letter case. Elsewhere, a file such as `docs/agents.md` is only a document.
        let in_any_case: BTreeSet<_> = near.iter().map(|path| path.as_os_str().to_ascii_lowercase()).collect();
        let guides = |path: &&Path| {
            in_any_case.contains(&path.as_os_str().to_ascii_lowercase())
                || GUIDING_PATHS.iter().any(|name| path.ends_with(name))
        };
        let all: BTreeSet<&Path> = teams.paths().chain(other.paths()).flat_map(|path| path.ancestors()).collect();
        let mut paths = Vec::from_iter(near.iter().cloned().chain(all.into_iter().filter(guides).map(Path::to_owned)));
        paths.sort();
        // A directory is compared and replaced whole, so what lies in it is left out.
        paths.dedup_by(|path, earlier| path.starts_with(earlier));
        let mut changed = Vec::new();
        for path in paths {
            if teams.at_or_under(&path) != other.at_or_under(&path) || self.imports_written_out(&path, other)?.is_some()
            {
                changed.push(path);
            }
        }
        Ok(changed)
    }

    /// Joins a file with those that it imports, if `other` has changed one of them. An imported file can be any file of
    /// the project, so it cannot be replaced itself.
    fn imports_written_out(&self, path: &Path, other: &LinkedFiles) -> Result<Option<String>> {
        let (teams, files) = (self.listing()?, self.with_imports(path)?);
        let has_changed = files.iter().skip(1).any(|file| teams.file(&file.path) != other.file(&file.path));
        Ok(has_changed.then(|| files.into_iter().map(|file| file.text).collect::<Vec<_>>().join("\n")))
    }

    /// Replaces what differs in the worktree at `root`, which was made from `tree`.
    pub(in crate::agent) fn replace_guidance(&self, root: &Path, tree: &TreeId) -> Result<Option<ReplacedFiles>> {
        if tree == self.tree {
            return Ok(None);
        }
        let (teams, own) = (self.listing()?, self.store.linked_files(tree)?);
        let mut replaced = BTreeMap::new();
        // A directory is replaced whole, since the worktree may have a link in its place.
        for changed in self.differences(&teams, &own)? {
            let written_out = self.imports_written_out(&changed, &own)?.map(String::into_bytes);
            for path in teams.at_or_under(&changed).into_keys().chain(own.at_or_under(&changed).into_keys()) {
                let stored = teams.file(&path).map(|content| self.store.blob(&content.blob)).transpose()?;
                let file = ReplacedFile {
                    real_path: own.real_path(&path).unwrap_or_else(|| path.clone()),
                    own: files::read_within(root, &root.join(&path)),
                    teams: stored.map(|stored| written_out.clone().unwrap_or(stored)),
                };
                replaced.insert(path, file);
            }
        }
        let held = SetAside::take(root, replaced.keys().cloned())?;
        for (path, file) in &replaced {
            if let (Some(bytes), Some(content)) = (&file.teams, teams.file(path)) {
                write(root, path, bytes, content)?;
            }
        }
        Ok(Some(ReplacedFiles { root: root.to_owned(), held, replaced }))
    }
}

impl ReplacedFiles {
    /// Restores the worktree's own files. What the agent did to the team's version is done to those.
    pub fn put_back(self) -> Result<()> {
        let Self { root, held, replaced } = self;
        let mut edits = Vec::new();
        for (path, file) in replaced {
            let left = files::read_within(&root, &root.join(path));
            if left != file.teams {
                edits.push((file, left));
            }
        }
        held.put_back()?;
        for (ReplacedFile { real_path, own, teams }, left) in edits {
            match (left, own) {
                (None, _) => files::remove(&root, &real_path)?,
                (Some(left), None) => files::write(&root, &real_path, &left)?,
                (Some(left), Some(own)) => {
                    files::overwrite(&root, &real_path, &merge_texts(&teams.unwrap_or_default(), &own, &left)?)?;
                }
            }
        }
        Ok(())
    }
}

//! Arranges a child's directories so that its program finds the team's settings, and none of the worktree's.

use std::path::Path;

use anyhow::Result;

use super::adapter::RepositoryFiles;
use super::files::{self, SetAside};
use super::prompt;
use super::team::{ReplacedFiles, TeamSettings};
use crate::event::TreeId;
use crate::process::ChildSettings;

/// What has to be undone in the worktree when the program has ended.
pub struct ArrangedWorktree {
    replaced: Option<ReplacedFiles>,
    set_aside: SetAside,
}

impl ArrangedWorktree {
    /// `tree` is what the worktree was made from. The project's instructions are put in front of `prompt`.
    pub fn arrange(
        team: &TeamSettings,
        wanted: &RepositoryFiles,
        settings: &ChildSettings,
        tree: &TreeId,
        prompt: &mut String,
    ) -> Result<Self> {
        let instructions = team.instructions(wanted.instructions)?;
        for file in &instructions.named {
            files::write(
                &settings.temp,
                &Path::new(prompt::NAMED_INSTRUCTIONS).join(&file.path),
                file.text.as_bytes(),
            )?;
        }
        prompt::add_instructions(prompt, &instructions);
        team.copy_to_home(wanted.copied_to_home, &settings.home_from_outside())?;
        // A built-in program is given the deny lists in its own settings. Any other has to find them where they were.
        let deny_lists = if wanted.is_told_deny_lists { Vec::new() } else { team.deny_lists_alone(wanted)? };

        let root = files::worktree_root(settings);
        let replaced = if wanted.reads_guidance { team.replace_guidance(root, tree)? } else { None };
        let set_aside = SetAside::take(root, files::in_worktree(settings, wanted.set_aside))?;
        for (path, text) in deny_lists {
            files::write(root, &path, text.as_bytes())?;
        }
        Ok(Self { replaced, set_aside })
    }

    pub fn undo(self) -> Result<()> {
        self.set_aside.put_back()?;
        self.replaced.map_or(Ok(()), ReplacedFiles::put_back)
    }
}

//! Starts a run from the user's uncommitted files.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::RunRequest;
use crate::base::with_hint;
use crate::event::Revision;
use crate::evidence::Runs;
use crate::gate::ChangeRules;
use crate::git::Store;
use crate::process::{Halt, Secrets};
use crate::workspace::Stop;

impl RunRequest {
    /// Moves the start from HEAD to a commit of the working files. If nothing is uncommitted, it stays at HEAD.
    pub fn start_from_uncommitted(&mut self, halt: &Halt) -> Result<()> {
        // A key must not reach children, and evidence that lies in the checkout must not alter the next run's start.
        let evidence = Runs::of(&self.checkout).list().into_iter().map(|(_, directory)| directory);
        let private = self.hidden.iter().chain(&self.resume).cloned().chain(evidence);
        let private: Vec<PathBuf> = private.filter_map(|path| path.canonicalize().ok()).collect();
        let files = self.checkout.commit_uncommitted(&self.start, &private, halt);
        let files = files.context("cannot take the uncommitted files")?;
        for path in &files.left_out {
            let path = path.display();
            self.warnings.push(format!("what is uncommitted in {path} is not seen, since it is another repository"));
        }
        if files.revision != self.start {
            let head = std::mem::replace(&mut self.start, files.revision);
            self.merge_base.get_or_insert(head.tree);
            self.dirty = true;
            if self.policy.commit.is_none() {
                self.settings_tree = self.start.tree.clone();
            }
        }
        Ok(())
    }

    /// Gives the commit on which the uncommitted files lay, if the run starts from such files.
    pub(super) fn head_under_uncommitted(&self) -> Result<Option<Revision>> {
        self.dirty.then(|| self.checkout.resolve(&format!("{}^", self.start.commit))).transpose()
    }

    /// Refuses uncommitted files that add a secret. Agents would read it, and the result's branch would hold it.
    pub(super) fn check_uncommitted(&self, store: &Store, secrets: &Secrets) -> Result<()> {
        let Some(head) = self.head_under_uncommitted()? else { return Ok(()) };
        match ChangeRules::check_secrets(&store.changed_files(&head.tree, &self.start.tree)?, store, secrets) {
            Ok(()) => Ok(()),
            Err(Stop::Refused(failure)) => bail!(with_hint(
                format!("among the uncommitted files, {}", secrets.mask_text(&failure.message)),
                "take the secret out or have git ignore the file; if it is no secret, commit it"
            )),
            Err(Stop::Error(error)) => Err(error),
        }
    }
}

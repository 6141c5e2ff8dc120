//! Marks a worktree as `setup` left it, so that a second command can start from there without a second `setup`.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Worktree;
use super::removal::remove;
use super::stamps::Stamps;

/// The stamps of everything that a worktree's children can write, by the directory that they cover.
pub(super) struct Mark([(PathBuf, Stamps); 2]);

impl Worktree<'_> {
    /// Notes how everything is now, except what the `caches` in the home hold.
    pub fn set_mark(&mut self, caches: &[String]) {
        let stamp = |directory: PathBuf, left_out: HashSet<PathBuf>| {
            let stamps = Stamps::take(&directory, left_out).ok()?;
            stamps.wait_for_next_tick(&self.own.private_file("clock")).ok()?;
            Some((directory, stamps))
        };
        let base = stamp(self.base.clone(), HashSet::from(["home".into()]));
        let home = stamp(self.child_settings().home_from_outside(), caches.iter().map(PathBuf::from).collect());
        self.mark = base.zip(home).map(|both| Mark(both.into()));
    }

    /// Removes what was added since the mark, and tells whether that made everything as it was then.
    pub fn return_to_mark(&mut self) -> bool {
        self.mark.take().is_some_and(|mark| mark.remove_additions().is_ok())
    }
}

impl Mark {
    fn remove_additions(&self) -> Result<()> {
        for (directory, stamps) in &self.0 {
            let differences = stamps.compare(directory)?;
            ensure!(differences.are_only_additions(), "something that was there has changed");
            for path in differences.untracked {
                remove(&directory.join(path))?;
            }
        }
        Ok(())
    }
}

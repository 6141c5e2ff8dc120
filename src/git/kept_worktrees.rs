//! Keeps the files of a large worktree for the next run, which then checks out only what differs.
//!
//! Only the tracked files that nobody touched are kept, with their stamps. They are moved, never copied, and moving a
//! directory leaves the stamps of what it holds as they are. So the next run resets them as it would a spare of its own,
//! and at a path that no cache has seen.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::removal::remove;
use super::stamps::{Stamp, Stamps};
use super::{KeptFolder, Store, Worktree};
use crate::event::TreeId;
use crate::plan::Digest;

/// A checkout of fewer paths takes too little time to be worth keeping.
const FEWEST_PATHS: usize = 1000;
/// At most this many worktrees are kept for each purpose.
const MOST_KEPT: usize = 4;
const FILES: &str = "files";
const RECORD: &str = "record";

/// What is known of the kept files of a worktree, or of one of its submodules.
#[derive(Serialize, Deserialize)]
struct KeptCopy {
    prefix: PathBuf,
    /// A tree of the user's repository, whose `.gitattributes` are those under which the files were checked out.
    tree: TreeId,
    stamps: Stamps,
    /// The digest of the index, which lies beside the record.
    index: Digest,
}

impl<'a> Worktree<'a> {
    /// Makes a worktree of `tree` from one that an earlier run kept for this purpose, if there is one.
    pub fn from_kept(store: &'a Store, purpose: &str, tree: &TreeId) -> Option<Self> {
        let folder = store.kept.as_ref()?;
        let mut places = places_for(folder, purpose).filter(|place| place.exists()).peekable();
        places.peek()?;
        let taken = store.new_directory().ok()?;
        // Of two runs that reach for the same worktree, only one can move it.
        places.find(|place| fs::rename(place, &taken).is_ok())?;
        let record = folder.read(&taken.join(RECORD), purpose)?;
        let mut worktree = Self::without_files(store, tree).ok()?;
        worktree.move_in(&taken, record).and_then(|()| worktree.reset(tree)).ok()?;
        Some(worktree)
    }

    fn move_in(&mut self, taken: &Path, record: Vec<KeptCopy>) -> Result<()> {
        ensure!(self.copies().map(|copy| &copy.prefix).eq(record.iter().map(|kept| &kept.prefix)), "other submodules");
        let as_made_now = Stamp::of(&self.base)?.access;
        for (number, (copy, kept)) in self.copies_mut().zip(record).enumerate() {
            let as_made_then = &kept.stamps.get(Path::new("")).context("no stamp of the root")?.access;
            ensure!(*as_made_then == as_made_now, "the files were made under another umask or owner");
            fs::rename(taken.join(index_name(number)), copy.index())?;
            ensure!(Digest::of(&fs::read(copy.index())?) == kept.index, "the index was changed");
            (copy.tree, copy.stamps) = (kept.tree, kept.stamps);
        }
        fs::create_dir(self.base.join("work"))?;
        Ok(fs::rename(taken.join(FILES), &self.root)?)
    }

    /// Leaves this worktree's files for a later run, if that is worth it and can be done.
    pub fn keep(mut self, purpose: &str) {
        let store = self.store;
        let Some(folder) = store.kept.as_ref().filter(|_| !store.halt.is_set()) else { return };
        let device = |path: &Path| path.metadata().map(|found| found.dev()).ok();
        let can_move = device(&self.base).is_some_and(|own| Some(own) == device(&store.checkout.git_dir));
        let is_large = self.copies().map(|copy| copy.stamps.count()).sum::<usize>() >= FEWEST_PATHS;
        let mut free = places_for(folder, purpose).filter(|place| !place.exists()).peekable();
        if can_move
            && is_large
            && free.peek().is_some()
            && let Ok(packed) = self.move_out(folder, purpose)
        {
            free.any(|place| fs::rename(&packed, place).is_ok());
        }
    }

    /// Gathers all that is to be kept in a new directory of the run's, and gives that.
    fn move_out(&mut self, folder: &KeptFolder, purpose: &str) -> Result<PathBuf> {
        let store = self.store;
        let packed = store.new_directory()?;
        // Installed packages take long to remove, so they are only moved to where the run's other files go.
        let set_aside = |path: &Path| {
            let is_directory = path.symlink_metadata().is_ok_and(|found| found.is_dir());
            if is_directory && fs::rename(path, store.new_directory()?).is_ok() { Ok(()) } else { remove(path) }
        };
        for copy in self.copies_mut() {
            copy.remove_differences(&set_aside)?;
        }
        // The trees that a run made go with it, so the next run has to compare its attributes with the start tree's.
        self.own.remove_files_whose_attributes_change(&store.start.tree)?;
        self.own.tree = store.start.tree.clone();

        let mut record = Vec::new();
        for (number, copy) in self.copies_mut().enumerate() {
            let index = Digest::of(&fs::read(copy.index())?);
            fs::rename(copy.index(), packed.join(index_name(number)))?;
            let stamps = std::mem::take(&mut copy.stamps);
            record.push(KeptCopy { prefix: copy.prefix.clone(), tree: copy.tree.clone(), stamps, index });
        }
        fs::rename(&self.root, packed.join(FILES))?;
        folder.create()?;
        folder.write(&packed.join(RECORD), purpose, &record)?;
        Ok(packed)
    }
}

fn places_for(folder: &KeptFolder, purpose: &str) -> impl Iterator<Item = PathBuf> {
    (0..MOST_KEPT).map(move |number| folder.path.join(format!("{purpose}-{number}")))
}

fn index_name(number: usize) -> String {
    format!("index-{number}")
}

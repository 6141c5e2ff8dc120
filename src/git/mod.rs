//! Makes, compares and merges trees, and checks them out in worktrees.
//!
//! The user's repository is only read, until the result is copied into it as a new branch.

mod borrowed;
mod checkout;
mod diff;
mod export;
mod file_patch;
mod git_dir;
mod inventory;
mod merge;
mod mixing;
mod program;
mod removal;
mod scratch;
mod snapshot;
mod stamps;
mod store;
mod tree_files;
mod untracked;
mod working_copy;
mod worktree;

use anyhow::{Context, Result};

pub use checkout::Checkout;
pub use diff::{ChangedFile, RenamedFile};
pub use file_patch::{DeltaPiece, FilePatch};
pub use merge::MergeOutcome;
pub use program::Git;
pub use removal::remove_tree;
pub use snapshot::Snapshot;
pub use store::Store;
pub use worktree::Worktree;

/// Gives one of our ids as libgit2 takes it.
fn oid(id: &impl AsRef<str>) -> Result<git2::Oid> {
    let id = id.as_ref();
    git2::Oid::from_str(id).with_context(|| format!("`{id}` is not a git object id"))
}

/// Gives an id of libgit2 as one of ours.
fn id<Id: From<String>>(oid: git2::Oid) -> Id {
    Id::from(oid.to_string())
}

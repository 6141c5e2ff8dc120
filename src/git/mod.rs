//! Trees and worktrees. The user's repository is only read, until the result is copied into it as a new branch.

mod borrowed;
mod checkout;
mod file_patch;
mod inventory;
mod merge;
mod program;
mod removal;
mod scratch;
mod snapshot;
mod stamps;
mod store;
mod untracked;
mod working_copy;
mod worktree;

use anyhow::{Context, Result};

pub use checkout::Checkout;
pub use file_patch::{FilePatch, Piece};
pub use program::Git;
pub use removal::remove_tree;
pub use snapshot::Snapshot;
pub use store::{ChangedFile, Store};
pub use worktree::Worktree;

use crate::event::ObjectId;

fn oid(id: &ObjectId) -> Result<git2::Oid> {
    git2::Oid::from_str(&id.0).with_context(|| format!("`{id}` is not a git object id"))
}

fn id(oid: git2::Oid) -> ObjectId {
    ObjectId(oid.to_string())
}

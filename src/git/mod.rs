//! Makes, compares and merges trees, and checks them out in worktrees.
//!
//! No ref of the user's repository changes, until the result is copied into it as a new branch. Only the git program
//! opens that repository, since libgit2 does not know every format. libgit2 works on the run's own repository.

mod borrowed;
mod checkout;
mod diff;
mod export;
mod file_patch;
mod git_dir;
mod inventory;
mod kept_folder;
mod kept_worktrees;
mod lfs;
mod linked_files;
mod mark;
mod merge;
mod mixing;
mod objects;
mod program;
mod refs;
mod removal;
mod scratch;
mod snapshot;
mod stamps;
mod store;
mod submodules;
mod tree_files;
mod uncommitted;
mod untracked;
mod working_copy;
mod worktree;

use anyhow::{Context, Result};
use git2::ObjectFormat;
use paraph_verify_cli::flags::SHA256_DIGITS;
pub use paraph_verify_cli::flags::is_object_id;

pub use checkout::Checkout;
pub use diff::{ChangedFile, RenamedFile};
pub use file_patch::{DeltaPiece, FilePatch};
pub use kept_folder::KeptFolder;
pub use linked_files::{FileContent, LinkedFiles};
pub use merge::{MergeOutcome, merge_texts};
pub use program::Git;
pub use removal::{remove, remove_tree};
pub use scratch::{REMOVER_ARGUMENT, serve_as_remover};
pub use snapshot::Snapshot;
pub use store::{AUTHOR_EMAIL, AUTHOR_NAME, Store};
pub use worktree::Worktree;

/// Gives one of our ids as libgit2 takes it.
fn oid(id: &impl AsRef<str>) -> Result<git2::Oid> {
    let id = id.as_ref();
    let format = if id.len() == SHA256_DIGITS { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 };
    git2::Oid::from_str_ext(id, format).with_context(|| format!("`{id}` is not a git object id"))
}

/// Gives an id of libgit2 as one of ours.
fn id<Id: From<String>>(oid: git2::Oid) -> Id {
    Id::from(oid.to_string())
}

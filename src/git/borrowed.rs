//! A run borrows the objects of the user's repository, which the user can remove while it lasts.

use std::path::PathBuf;

use anyhow::anyhow;
use git2::{ErrorClass, ErrorCode, Oid, Repository};

use crate::base::with_hint;
use crate::process::Halted;

/// What a run's repository needs from those that it borrows from.
pub(super) struct BorrowedObjects {
    /// The git directory of the run's repository.
    pub git_dir: PathBuf,
    /// The start commit and the submodules' trees. Git keeps all that a run reads for as long as it keeps these.
    pub roots: Vec<Oid>,
}

impl BorrowedObjects {
    /// Adds the cause and the remedy to an error, if objects have vanished.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let names_lost_object = error
            .downcast_ref::<git2::Error>()
            .is_some_and(|error| error.class() == ErrorClass::Odb && error.code() == ErrorCode::NotFound);
        if error.is::<Halted>() || !(names_lost_object || self.has_lost_a_root()) {
            return error;
        }
        anyhow!(with_hint(
            format!(
                "objects that this run needs have vanished from your repository, as when `git gc --prune=now` \
                follows an amend or a rebase ({error:#})"
            ),
            "start the run again, and keep a branch on its start commit until it ends"
        ))
    }

    fn has_lost_a_root(&self) -> bool {
        // A repository that is already open can still read packs that were deleted.
        let Ok(repository) = Repository::open_bare(&self.git_dir) else { return false };
        repository.odb().is_ok_and(|objects| self.roots.iter().any(|root| !objects.exists(*root)))
    }
}

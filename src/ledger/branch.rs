//! Reads the ledger's branch and commits to it, with no checkout and no index. Neither grows slower with the ledger.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use paraph_verify::ledger::{ENTRY, LedgerCheckpoint, LedgerHead, entry_directory};

use super::CHECKPOINT;
use crate::base::{Hinted, with_hint};
use crate::event::CommitId;
use crate::git::{AUTHOR_EMAIL, AUTHOR_NAME, Checkout, Git};
use crate::process::Halt;

pub const BRANCH: &str = "paraph-ledger";
pub(super) const LOCAL: &str = "refs/heads/paraph-ledger";
pub(super) const ON_ORIGIN: &str = "refs/remotes/origin/paraph-ledger";
/// `git fast-import` commits only to a ref. This one is reset before git would write it.
const UNWRITTEN_REF: &str = "refs/paraph/new-entry";

/// The ledger of one repository.
#[derive(Clone)]
pub struct Ledger {
    pub(super) git: Git,
    git_dir: PathBuf,
    /// The repository exists only for the ledger, so a fetch leaves out all that appending does not need.
    pub(super) is_sparse: bool,
}

/// Files that one commit adds to the ledger or replaces.
pub(super) struct LedgerCommit {
    pub message: String,
    pub files: Vec<(String, Vec<u8>)>,
}

impl Ledger {
    pub fn of(checkout: &Checkout, halt: &Halt) -> Result<Self> {
        Ok(Self::with(Git::as_user(&checkout.root, halt)?, &checkout.git_dir, false))
    }

    /// Opens a repository in `root` for the ledger at `url`, and makes it if need be. `git` is prepared for `root`.
    pub fn in_own_repository(git: Git, root: &Path, url: &str) -> Result<Self> {
        fs::create_dir_all(root).with_context(|| format!("cannot create {}", root.display()))?;
        git.run(&["init", "--quiet", "--template="])?;
        git.run(&["config", "remote.origin.url", url])?;
        Ok(Self::with(git, &root.join(".git"), true))
    }

    fn with(git: Git, git_dir: &Path, is_sparse: bool) -> Self {
        let git = git.env("GIT_NO_REPLACE_OBJECTS", "1").config("maintenance.auto", "false");
        // By default, git leaves loose objects and refs in memory for the kernel to write some time later.
        let git = git.config("core.fsync", "committed,reference").config("core.fsyncMethod", "fsync");
        Self { git, git_dir: git_dir.to_owned(), is_sparse }
    }

    /// Waits until no other paraph writes this repository's ledger. The lock ends with the file, or with the process.
    pub(super) fn lock(&self) -> Result<File> {
        let directory = self.git_dir.join("paraph");
        let lock = || {
            fs::create_dir_all(&directory)?;
            let file = File::create(directory.join("ledger.lock"))?;
            file.lock().map(|()| file)
        };
        lock().with_context(|| format!("cannot lock the ledger in {}", directory.display()))
    }

    pub(super) fn commit_at(&self, name: &str) -> Result<Option<CommitId>> {
        let answer = self.git.ask(&["rev-parse", "--verify", "--quiet", name])?;
        Ok(answer.is_yes.then(|| String::from_utf8_lossy(&answer.stdout).trim().to_owned().into()))
    }

    pub(super) fn is_ancestor(&self, earlier: &CommitId, later: &CommitId) -> Result<bool> {
        Ok(earlier == later || self.git.ask(&["merge-base", "--is-ancestor", earlier.as_str(), later.as_str()])?.is_yes)
    }

    /// Finds the tip of the local branch, unless origin's has all of it and more.
    pub(super) fn newest(&self) -> Result<Option<CommitId>> {
        Ok(match (self.commit_at(LOCAL)?, self.commit_at(ON_ORIGIN)?) {
            (Some(local), Some(fetched)) if self.is_ancestor(&local, &fetched)? => Some(fetched),
            (local, fetched) => local.or(fetched),
        })
    }

    /// Gives the tips of the local branch and of origin's, if each has a commit that the other lacks.
    pub(super) fn diverged(&self) -> Result<Option<(CommitId, CommitId)>> {
        let Some((local, fetched)) = self.commit_at(LOCAL)?.zip(self.commit_at(ON_ORIGIN)?) else { return Ok(None) };
        let is_one_line = self.is_ancestor(&local, &fetched)? || self.is_ancestor(&fetched, &local)?;
        Ok((!is_one_line).then_some((local, fetched)))
    }

    pub(super) fn read(&self, tip: &CommitId, path: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.git.read_files(&[format!("{tip}:{path}")])?.pop().flatten())
    }

    pub(super) fn read_in_entry(&self, tip: &CommitId, number: u64, name: &str) -> Result<Vec<u8>> {
        let file = self.read(tip, &format!("{}/{name}", entry_directory(number)))?;
        file.with_context(|| format!("{name} of entry {number} has been removed"))
    }

    pub(super) fn checkpoint(&self, tip: &CommitId) -> Result<String> {
        let checkpoint = self.read(tip, CHECKPOINT)?.context("it has no checkpoint")?;
        Ok(String::from_utf8_lossy(&checkpoint).into_owned())
    }

    /// Reads and checks the checkpoint and the last entry.
    pub(super) fn head(&self, tip: &CommitId) -> Result<LedgerHead> {
        self.checkpoint(tip).and_then(|checkpoint| self.head_under(tip, &checkpoint)).with_context(damaged)
    }

    /// Reads and checks the entry with which this checkpoint, or an earlier one, ends.
    pub(super) fn head_under(&self, tip: &CommitId, checkpoint: &str) -> Result<LedgerHead> {
        let last = LedgerCheckpoint::parse(checkpoint)?.size - 1;
        Ok(LedgerHead::open(checkpoint, &self.read_in_entry(tip, last, ENTRY)?)?)
    }

    /// Stores a commit, and moves no branch.
    pub(super) fn commit(&self, parent: Option<&CommitId>, commit: &LedgerCommit) -> Result<CommitId> {
        let LedgerCommit { message, files } = commit;
        let now = jiff::Timestamp::now().as_second();
        let mut script = Vec::new();
        writeln!(script, "commit {UNWRITTEN_REF}\nmark :1\ncommitter {AUTHOR_NAME} <{AUTHOR_EMAIL}> {now} +0000")?;
        writeln!(script, "data {}\n{message}", message.len() + 1)?;
        if let Some(parent) = parent {
            writeln!(script, "from {parent}")?;
        }
        for (path, content) in files {
            writeln!(script, "M 100644 inline {path}\ndata {}", content.len())?;
            script.extend_from_slice(content);
        }
        writeln!(script, "\nget-mark :1\nreset {UNWRITTEN_REF}\n\ndone")?;
        Ok(self.git.clone().stdin(&script).text(&["fast-import", "--quiet", "--done"])?.into())
    }

    /// Moves the local branch. This one step is all that a reader sees of a write, so a killed write leaves no part.
    pub(super) fn move_to(&self, commit: &CommitId) -> Result<()> {
        self.git.run(&["update-ref", "-m", "paraph: ledger", LOCAL, commit.as_str()]).map(drop)
    }
}

/// Makes the context of any fault in a ledger's files.
pub(super) fn damaged() -> Hinted {
    with_hint(
        "the ledger is damaged",
        format!(
            "find the commit that did this in the log of the branch {BRANCH}, and restore the branch as it was before"
        ),
    )
}

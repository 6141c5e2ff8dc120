//! The first-parent history up to the newest commit of a range, and the policy that each of its commits holds.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::base::with_hint;
use crate::event::{CommitId, FileId, TreeId};
use crate::git::{Checkout, Git};
use crate::plan::{Digest, POLICY_PATH};
use crate::process::Secrets;

pub struct History {
    /// Every commit from the root, oldest first. An index of this list is a commit's position.
    pub commits: Vec<PastCommit>,
    /// The position of the oldest commit of the range.
    pub first_in_range: usize,
    /// The project's directory, whose policy is the one that counts.
    directory: String,
    /// For each commit, the file that is its policy.
    policy_files: Vec<Option<FileId>>,
    /// For each such file, its digest as written and as a receipt has it, with whatever looks like a secret masked.
    policy_digests: HashMap<FileId, [Digest; 2]>,
}

pub struct PastCommit {
    pub id: CommitId,
    pub tree: TreeId,
    pub time: Timestamp,
    pub author: String,
    pub subject: String,
}

impl History {
    pub fn read(checkout: &Checkout, git: &Git, range: &str) -> Result<Self> {
        let unknown =
            || with_hint(format!("`{range}` is not a range of this repository"), "give one such as v1.0..main");
        let in_range =
            git.text(&["rev-list", "--first-parent", "--end-of-options", range, "--"]).with_context(unknown)?;
        let in_range: Vec<&str> = in_range.lines().collect();
        let newest = in_range.first().with_context(|| {
            with_hint(format!("the range `{range}` has no commit"), "write the older commit first, as in v1.0..main")
        })?;

        let format = "--format=%T%x00%ct%x00%an <%ae>%x00%s";
        let listing =
            git.text(&["rev-list", "--first-parent", "--reverse", "--encoding=UTF-8", format, newest, "--"])?;
        let commits: Vec<PastCommit> = format!("\n{listing}").split("\ncommit ").filter_map(PastCommit::read).collect();
        let newest_first = commits.iter().rev().map(|commit| commit.id.as_str());
        ensure!(
            newest_first.take(in_range.len()).eq(in_range.iter().copied()),
            with_hint(format!("`{range}` is not one line of history"), "give one such as v1.0..main, with two dots")
        );

        let path = checkout.path_of(POLICY_PATH);
        let policy_files =
            git.file_ids(&Vec::from_iter(commits.iter().map(|commit| format!("{}:{path}", commit.tree))))?;
        let distinct = Vec::from_iter(BTreeSet::from_iter(policy_files.iter().flatten().cloned()));
        let masker = Secrets::default();
        let digests = |policy: Vec<u8>| [Digest::of(&policy), Digest::of(&masker.mask(&policy))];
        let policies = git.read_files(&distinct)?;
        Ok(Self {
            first_in_range: commits.len() - in_range.len(),
            commits,
            directory: checkout.directory.clone(),
            policy_files,
            policy_digests: distinct
                .into_iter()
                .zip(policies)
                .filter_map(|(id, file)| Some((id, digests(file?))))
                .collect(),
        })
    }

    /// Tells whether a commit holds the policy that a run in this directory had.
    pub fn holds_policy(&self, position: usize, directory: &str, digest: Option<&Digest>) -> bool {
        let file = self.policy_files.get(position).and_then(Option::as_ref);
        let held = file.and_then(|file| self.policy_digests.get(file));
        directory == self.directory && held.zip(digest).is_some_and(|(held, digest)| held.contains(digest))
    }
}

impl PastCommit {
    fn read(record: &str) -> Option<Self> {
        let (id, fields) = record.split_once('\n')?;
        let [tree, seconds, author, subject] = fields.splitn(4, '\0').collect::<Vec<_>>()[..] else { return None };
        Some(Self {
            id: id.to_owned().into(),
            tree: tree.to_owned().into(),
            time: seconds.parse().ok().and_then(|seconds| Timestamp::from_second(seconds).ok()).unwrap_or_default(),
            author: author.to_owned(),
            subject: subject.to_owned(),
        })
    }
}

//! The first-parent history up to the newest commit of a range, and the policy that each of its commits holds.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::base::with_hint;
use crate::event::{CommitId, FileId, TreeId};
use crate::git::{Checkout, Git};
use crate::ledger::stated::StatedRun;
use crate::plan::{Digest, POLICY_PATH, Policy};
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
    policies: HashMap<FileId, PastPolicy>,
    positions: HashMap<CommitId, usize>,
}

/// What an audit needs to know of one version of the policy.
pub struct PastPolicy {
    /// Its digests as a receipt can have them: as committed or as git checks it out with CRLF, and each also with whatever
    /// looks like a secret masked.
    digests: Vec<Digest>,
    /// This is also true of a policy that this release cannot read.
    pub judges_commits_of_others: bool,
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
        let files = git.read_files(&distinct)?;
        let policies = distinct.into_iter().zip(files).filter_map(|(id, file)| Some((id, PastPolicy::read(file?))));
        Ok(Self {
            first_in_range: commits.len() - in_range.len(),
            positions: commits.iter().map(|commit| commit.id.clone()).zip(0..).collect(),
            commits,
            directory: checkout.directory.clone(),
            policy_files,
            policies: policies.collect(),
        })
    }

    pub fn in_range(&self) -> &[PastCommit] {
        &self.commits[self.first_in_range..]
    }

    /// Gives a commit's policy, if it is the one that a run had.
    pub fn policy_of_run(&self, position: usize, run: &StatedRun) -> Option<&PastPolicy> {
        let file_at = |position: usize| self.policy_files.get(position)?.as_ref();
        let file = file_at(position).filter(|_| run.directory == self.directory)?;
        let policy = self.policies.get(file)?;
        // If a secret's value also stands in the policy, the digest is of a masked text. The commit still names the file.
        let runs_file = run.policy.commit.as_ref().and_then(|commit| file_at(*self.positions.get(commit)?));
        (runs_file == Some(file) || policy.digests.contains(run.policy.digest.as_ref()?)).then_some(policy)
    }
}

impl PastPolicy {
    fn read(file: Vec<u8>) -> Self {
        let judges_commits_of_others =
            Policy::read(POLICY_PATH, &file).map_or(true, |policy| policy.judges_commits_of_others());
        let with_crlf = String::from_utf8_lossy(&file).replace('\n', "\r\n").into_bytes();
        let masker = Secrets::default();
        let digests =
            [file, with_crlf].into_iter().flat_map(|text| [Digest::of(&text), Digest::of(&masker.mask(&text))]);
        Self { digests: digests.collect(), judges_commits_of_others }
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

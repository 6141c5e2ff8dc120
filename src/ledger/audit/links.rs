//! Links commits to the runs that they come from. Only trees are compared.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use anyhow::Result;
use serde::Serialize;

use super::changes::ChangeName;
use super::counting::CountedRun;
use super::history::History;
use crate::event::TreeId;
use crate::git::Git;

/// How a commit belongs to a run.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinkKind {
    /// The commit has the run's final tree.
    Tree,
    /// It has the tree of an inner commit of the run's result, and the rest of that result follows.
    Inner,
    /// It is the result, or one of the result's commits, merged onto another base.
    Merged,
    /// The run made a change on the pull request whose tree the commit has. That change may have been edited since.
    PullRequest,
}

pub struct RunLink {
    /// The index of the run among those that count.
    pub run: usize,
    pub kind: LinkKind,
    /// The run's commits whose changes this commit brings. It is empty if the run only ran the gates on it.
    pub brings: Range<usize>,
    /// The position of the commit that completes the run's result.
    pub completed_at: usize,
}

/// The links of every commit of a history, as they are found.
pub struct RunLinks<'a> {
    pub history: &'a History,
    pub runs: &'a [CountedRun],
    /// The oldest position that can matter: the range may start in the middle of a result.
    pub first: usize,
    /// The change of each commit from that position on, unless it changes nothing.
    pub changes: Vec<Option<ChangeName>>,
    /// The position at which each tree first appears.
    pub first_seen: HashMap<&'a TreeId, usize>,
    pub of_commit: Vec<Vec<RunLink>>,
}

impl<'a> RunLinks<'a> {
    /// Finds the links of the kinds `Tree` and `Inner`.
    pub fn by_trees(git: &Git, history: &'a History, runs: &'a [CountedRun]) -> Result<Self> {
        let commits = &history.commits;
        let longest = runs.iter().map(CountedRun::commits).max().unwrap_or(0);
        let first = history.first_in_range.saturating_sub(longest);
        let compared = if longest == 0 { &[] } else { &commits[first.saturating_sub(1)..] };
        let pairs: Vec<_> = compared.windows(2).map(|pair| (&pair[1].id, &pair[0].id)).collect();
        let mut changes = ChangeName::of_commits(git, &pairs)?;
        let mut links = Self {
            history,
            runs,
            first,
            changes: commits.iter().map(|commit| changes.remove(&commit.id)).collect(),
            first_seen: commits.iter().enumerate().rev().map(|(position, commit)| (&commit.tree, position)).collect(),
            of_commit: commits.iter().map(|_| Vec::new()).collect(),
        };

        let mut by_tree = HashMap::<&TreeId, Vec<usize>>::new();
        for (index, run) in runs.iter().enumerate().filter(|(_, run)| run.vouches) {
            by_tree.entry(run.final_tree()).or_default().push(index);
        }
        for (position, commit) in commits.iter().enumerate().skip(first) {
            for run in by_tree.get(&commit.tree).into_iter().flatten() {
                links.link_result(*run, position);
            }
        }
        Ok(links)
    }

    /// Links the commit that has a run's final tree, and walks back over those that have the trees of its inner commits.
    fn link_result(&mut self, run: usize, completed_at: usize) {
        let counted = &self.runs[run];
        // A commit that returns to an earlier tree is vouched for, but is not the work of whoever made that tree.
        let is_its_work = self.is_first_with_its_tree(completed_at)
            || self.history.commits[completed_at - 1].tree == counted.stated.start.tree;
        let (mut position, mut kind) = (completed_at, LinkKind::Tree);
        let mut end = if is_its_work { counted.commits() } else { 0 };
        while end > 1 && self.makes(position, &counted.changes[end - 1]) {
            self.of_commit[position].push(RunLink { run, kind, brings: end - 1..end, completed_at });
            (position, kind, end) = (position - 1, LinkKind::Inner, end - 1);
        }
        self.of_commit[position].push(RunLink { run, kind, brings: 0..end, completed_at });
    }

    /// Tells whether a commit makes exactly this change. One that has no parent never does.
    pub fn makes(&self, position: usize, change: &ChangeName) -> bool {
        self.changes.get(position).and_then(Option::as_ref).is_some_and(|made| made.exact == change.exact)
    }

    fn is_first_with_its_tree(&self, position: usize) -> bool {
        self.first_seen.get(&self.history.commits[position].tree) == Some(&position)
    }

    /// Adds the links of the kind `PullRequest`, so that agents are still named when a person's commit followed theirs.
    pub fn add_pull_requests(&mut self) {
        let runs = self.runs;
        let pull_request = |run: usize| {
            let identity = &runs[run].stated.identity;
            identity.repository.as_ref().zip(identity.pull_request)
        };
        let linked: HashSet<usize> = self.of_commit.iter().flatten().map(|link| link.run).collect();
        let mut unlinked = HashMap::<_, Vec<usize>>::new();
        for run in (0..runs.len()).filter(|run| runs[*run].vouches && runs[*run].commits() > 0) {
            if let Some(pull_request) = pull_request(run).filter(|_| !linked.contains(&run)) {
                unlinked.entry(pull_request).or_default().push(run);
            }
        }
        for position in self.first..self.of_commit.len() {
            if !self.is_first_with_its_tree(position) {
                continue;
            }
            let pull_requests = self.of_commit[position].iter().filter_map(|link| pull_request(link.run));
            let found: Vec<usize> = pull_requests.filter_map(|found| unlinked.remove(&found)).flatten().collect();
            for run in found {
                let (kind, brings) = (LinkKind::PullRequest, 0..runs[run].commits());
                self.of_commit[position].push(RunLink { run, kind, brings, completed_at: position });
            }
        }
    }
}

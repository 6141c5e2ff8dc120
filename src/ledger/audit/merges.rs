//! Finds the commits that are a run's result merged onto a base that had moved.
//!
//! If the base left the result's files alone, the commit makes the same change as the patch, and is found by its name.
//! Otherwise the merge is done again, which takes git processes, so only the likeliest results are tried.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use anyhow::{Context, Result};
use paraph_verify::layout;

use super::links::{LinkKind, RunLink, RunLinks};
use crate::event::TreeId;
use crate::git::{MergeOutcome, Store};
use crate::ledger::contents::LedgerContents;
use crate::plan::Digest;

/// A commit is merged with at most this many ways that touch the same paths, and with as many others.
const MOST_TRIES: usize = 16;

/// One way for a result to arrive: all in one commit, or commit by commit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Arrival {
    run: usize,
    is_squashed: bool,
}

/// Arrivals, each after the position of the commit that its run started from.
type ByStart = BTreeSet<(usize, Arrival)>;

pub struct MergeFinder<'a, 'b> {
    pub links: &'b mut RunLinks<'a>,
    pub store: &'b Store,
    pub contents: &'b LedgerContents,
    /// The tree that a patch makes of another.
    pub patched: HashMap<(TreeId, Digest), TreeId>,
}

impl<'a> MergeFinder<'a, '_> {
    /// Adds the links of the kind `Merged`.
    pub fn find(mut self) -> Result<()> {
        let runs = self.links.runs;
        let mut arrivals = Vec::new();
        for (run, counted) in runs.iter().enumerate().filter(|(_, run)| run.vouches && run.commits() > 0) {
            arrivals.push(Arrival { run, is_squashed: true });
            arrivals.extend((counted.commits() > 1).then_some(Arrival { run, is_squashed: false }));
        }
        let mut has_arrived: Vec<bool> =
            runs.iter().map(|run| self.links.first_seen.contains_key(run.final_tree())).collect();
        self.find_by_name(&arrivals, &mut has_arrived);
        arrivals.retain(|arrival| !has_arrived[arrival.run]);
        self.find_by_merging(&arrivals)
    }

    fn find_by_name(&mut self, arrivals: &[Arrival], has_arrived: &mut [bool]) {
        let runs = self.links.runs;
        let mut by_change = HashMap::<&Digest, Vec<Arrival>>::new();
        for arrival in arrivals {
            by_change.entry(&runs[arrival.run].changes[self.patches(*arrival).start].exact).or_default().push(*arrival);
        }
        for position in self.unexplained() {
            let candidates = self.links.changes[position].as_ref().and_then(|change| by_change.get(&change.exact));
            for arrival in candidates.into_iter().flatten().copied() {
                let changes = &runs[arrival.run].changes[self.patches(arrival)];
                if (position..).zip(changes).all(|(position, change)| self.links.makes(position, change)) {
                    self.link(arrival, position);
                    has_arrived[arrival.run] = true;
                }
            }
        }
    }

    fn find_by_merging(&mut self, arrivals: &[Arrival]) -> Result<()> {
        let runs = self.links.runs;
        let (mut all, mut by_paths) = (ByStart::new(), HashMap::<&Digest, ByStart>::new());
        for arrival in arrivals.iter().copied() {
            let run = &runs[arrival.run];
            if let Some(start) = self.links.first_seen.get(&run.stated.start.tree) {
                all.insert((*start, arrival));
                by_paths.entry(&run.changes[self.patches(arrival).start].paths).or_default().insert((*start, arrival));
            }
        }
        for position in self.unexplained() {
            let Some(change) = self.links.changes[position].as_ref().filter(|_| !self.is_explained(position)) else {
                continue;
            };
            let nearest = |arrivals: &ByStart| -> Vec<(usize, Arrival)> {
                let earlier = arrivals.range(..(position - 1, Arrival { run: 0, is_squashed: false }));
                earlier.rev().take(MOST_TRIES).copied().collect()
            };
            let mut candidates = by_paths.get(&change.paths).map(nearest).unwrap_or_default();
            // If the base renamed a file, or has made part of the change itself, the paths differ. That is rare, so it
            // is tried only for a commit that nothing else vouches for.
            if self.links.of_commit[position].is_empty() {
                let could_shrink_to_it = |(_, arrival): &(usize, Arrival)| {
                    let patch = &runs[arrival.run].changes[self.patches(*arrival).start];
                    patch.paths != change.paths && patch.files >= change.files
                };
                candidates.extend(nearest(&all).into_iter().filter(could_shrink_to_it));
            }
            for (start, arrival) in candidates {
                let run = &runs[arrival.run];
                if self
                    .merges_to(arrival, position)
                    .with_context(|| format!("cannot merge run {}", run.stated.run_id))?
                {
                    self.link(arrival, position);
                    for arrival in [true, false].map(|is_squashed| Arrival { is_squashed, ..arrival }) {
                        let paths = &run.changes[self.patches(arrival).start].paths;
                        for arrivals in by_paths.get_mut(paths).into_iter().chain([&mut all]) {
                            arrivals.remove(&(start, arrival));
                        }
                    }
                    break;
                }
            }
        }
        Ok(())
    }

    /// Tells whether merging each patch of an arrival in turn gives exactly the trees of the commits from `position` on.
    fn merges_to(&mut self, arrival: Arrival, position: usize) -> Result<bool> {
        let (run, commits) = (&self.links.runs[arrival.run], &self.links.history.commits);
        let mut before = run.stated.start.tree.clone();
        for (position, index) in (position..).zip(self.patches(arrival)) {
            let (Some(commit), Some(digest)) = (commits.get(position), run.stated.patches().nth(index)) else {
                return Ok(false);
            };
            let key = (before.clone(), digest.clone());
            if !self.patched.contains_key(&key) {
                let patch = self.contents.file(run.entry, &layout::blob(digest))?;
                self.patched.insert(key.clone(), self.store.apply_patch(&before, &patch)?);
            }
            let after = &self.patched[&key];
            let merged = self.store.merge(&before, &commits[position - 1].tree, after)?;
            if !matches!(merged, MergeOutcome::Clean(tree) if tree == commit.tree) {
                return Ok(false);
            }
            before = after.clone();
        }
        Ok(true)
    }

    /// Gives the indexes of an arrival's patches. The run's last patch is that of all its commits.
    fn patches(&self, arrival: Arrival) -> Range<usize> {
        let commits = self.links.runs[arrival.run].commits();
        if arrival.is_squashed { commits..commits + 1 } else { 0..commits }
    }

    fn link(&mut self, arrival: Arrival, position: usize) {
        let (run, patches) = (arrival.run, self.patches(arrival));
        let completed_at = position + patches.len() - 1;
        for (position, patch) in (position..).zip(patches) {
            let brings = if arrival.is_squashed { 0..patch } else { patch..patch + 1 };
            self.links.of_commit[position].push(RunLink { run, kind: LinkKind::Merged, brings, completed_at });
        }
    }

    /// Lists the positions of the commits whose change no run is known to have made.
    fn unexplained(&self) -> Vec<usize> {
        (self.links.first..self.links.of_commit.len()).filter(|position| !self.is_explained(*position)).collect()
    }

    fn is_explained(&self, position: usize) -> bool {
        self.links.of_commit[position].iter().any(|link| !link.brings.is_empty())
    }
}

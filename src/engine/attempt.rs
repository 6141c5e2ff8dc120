//! One attempt of a node: its candidates, each worked and judged, and the choice among them.

use std::thread;

use anyhow::{Context, Result, anyhow};

use super::Engine;
use super::assignment::Assignment;
use super::judge::no_change;
use crate::agent::prompt::Feedback;
use crate::event::{Attempt, Fact, Failure, Note, Reason, Recorder, TreeId};
use crate::git::Worktree;
use crate::plan::Node;
use crate::workspace::Stop;

/// A candidate that passed every check.
#[derive(Debug, Clone)]
pub struct Accepted {
    pub candidate: u32,
    /// The tree of its change, if it made one.
    pub tree: Option<TreeId>,
}

/// What became of the candidates of one attempt, each list in order of their numbers.
#[derive(Default)]
struct Candidates {
    accepted: Vec<Accepted>,
    refused: Vec<(u32, Failure)>,
}

impl<'a> Engine<'a> {
    /// Carries out an attempt, and returns the fact that says how it ended.
    pub(super) fn attempt(&self, attempt: &Attempt) -> Result<Fact> {
        let node = self.planned(&attempt.node)?;
        let Candidates { mut accepted, refused } = self.run_candidates(node, attempt)?;
        let finished = |candidate, tree, failure| Fact::AttemptFinished {
            node: node.id.clone(),
            attempt: attempt.attempt,
            candidate,
            tree,
            failure,
        };

        // A candidate that did the work beats one that only answered.
        if accepted.iter().any(|candidate| candidate.tree.is_some()) {
            accepted.retain(|candidate| candidate.tree.is_some());
        } else if self.agent_has_edited(node) {
            for Accepted { candidate, .. } in accepted.drain(..) {
                self.record_refusal(attempt, candidate, &no_change())?;
            }
        }
        if let Some(Accepted { candidate, tree }) = self.pick(node, attempt, &accepted)? {
            return Ok(finished(candidate, tree, None));
        }

        // The user most needs to hear of what no retry can mend, and least of a candidate that gave up.
        let rank = |failure: &Failure| match failure.reason {
            reason if !reason.is_worth_retrying() => 0,
            Reason::NoChange => 2,
            _ => 1,
        };
        let (candidate, failure) =
            refused.into_iter().min_by_key(|(_, failure)| rank(failure)).context("an attempt has no candidate")?;
        Ok(finished(candidate, None, Some(failure)))
    }

    /// Runs the candidates side by side, as many at a time as the run has slots.
    fn run_candidates(&self, node: &'a Node, attempt: &Attempt) -> Result<Candidates> {
        let count = if attempt.inherited.is_some() { 1 } else { node.best_of };
        let numbers: Vec<u32> = (1..=count).collect();
        let mut candidates = Candidates::default();
        for batch in numbers.chunks(self.run.slots.max(1) as usize) {
            let results = thread::scope(|threads| {
                let start = |number: &u32| {
                    let number = *number;
                    threads.spawn(move || self.run_candidate(node, attempt, number))
                };
                let others: Vec<_> = batch[1..].iter().map(start).collect();
                let mut results = vec![self.run_candidate(node, attempt, batch[0])];
                for other in others {
                    results.push(other.join().unwrap_or_else(|_| Err(anyhow!("a candidate's thread failed").into())));
                }
                results
            });
            for (&candidate, result) in batch.iter().zip(results) {
                match result {
                    Ok(tree) => candidates.accepted.push(Accepted { candidate, tree }),
                    Err(stop) => candidates.refused.push((candidate, stop.into_failure()?)),
                }
            }
        }
        Ok(candidates)
    }

    /// Works and judges one candidate, and returns the tree of its change. A refusal is recorded at once.
    fn run_candidate(&self, node: &'a Node, attempt: &Attempt, candidate: u32) -> Result<Option<TreeId>, Stop> {
        let stop = match self.work_and_judge_candidate(node, attempt, candidate) {
            Ok(tree) => return Ok(tree),
            Err(stop) => stop,
        };
        let failure = stop.into_failure()?;
        self.record_refusal(attempt, candidate, &failure)?;
        Err(failure.into())
    }

    fn work_and_judge_candidate(
        &self,
        node: &'a Node,
        attempt: &Attempt,
        candidate: u32,
    ) -> Result<Option<TreeId>, Stop> {
        let assignment = self.assign(node, attempt, candidate)?;
        if attempt.inherited.is_some() {
            self.take_over(&assignment)
        } else if node.is_plain() {
            self.run_in_shared_worktree(&assignment)?;
            Ok(None)
        } else {
            self.run_in_own_worktree(&assignment)
        }
    }

    fn record_refusal(&self, attempt: &Attempt, candidate: u32, failure: &Failure) -> Result<()> {
        let (node, attempt) = (attempt.node.clone(), attempt.attempt);
        Ok(self.journal.record(Note::Refused { node, attempt, candidate, failure: failure.clone() })?)
    }

    fn run_in_shared_worktree(&self, assignment: &Assignment) -> Result<(), Stop> {
        let worktree = self.shared_worktree(&assignment.attempt.input)?;
        let result = self.work(assignment, &worktree, None)?;
        self.record_work(assignment, &result, None)?;
        result.check()?;
        self.check_done_when(assignment, &worktree)
    }

    fn run_in_own_worktree(&self, assignment: &Assignment) -> Result<Option<TreeId>, Stop> {
        let kept =
            self.worktrees.take_kept(&assignment.node.id, assignment.candidate).filter(|_| !assignment.attempt.clean);
        let edits_remain = kept.is_some();
        let worktree = match kept {
            Some(worktree) => worktree,
            None => self.worktrees.pool.set_up(&assignment.attempt.input, &assignment.step_owner())?,
        };
        let feedback = assignment.last_failure.as_ref().map(|failure| Feedback { failure, edits_remain });
        let judged = self.work_and_judge(assignment, &worktree, feedback);
        self.worktrees.keep(&assignment.node.id, assignment.candidate, worktree);
        judged
    }

    fn work_and_judge(
        &self,
        assignment: &Assignment,
        worktree: &Worktree,
        feedback: Option<Feedback>,
    ) -> Result<Option<TreeId>, Stop> {
        let result = self.work(assignment, worktree, feedback)?;
        if !assignment.node.changes() {
            let work = self.record_work(assignment, &result, None)?;
            result.check()?;
            if let Some(file) = worktree.modified()?.first() {
                let node = &assignment.node.id;
                let message = format!(
                    "`{node}` only reports, so its edit to {file} is thrown away; `produces: change` would keep it"
                );
                self.journal.record(Note::Warning { message })?;
            }
            self.check_report(assignment, &work)?;
            self.check_done_when(assignment, worktree)?;
            return Ok(None);
        }
        let change = self.inspect(assignment, worktree.snapshot()?)?;
        let work = self.record_work(assignment, &result, change.diff.clone())?;
        result.check()?;
        self.judge(assignment, change, &work)
    }
}

//! One attempt of a node: its candidates, each worked and judged, and the choice among them.

use std::thread;

use anyhow::{Context, Result, anyhow};

use super::Engine;
use super::work::Assignment;
use super::worktrees::Desk;
use crate::agent::prompt::Feedback;
use crate::event::{Attempt, Event, Failure, ObjectId, Reason, RecordError, Recorder};
use crate::plan::Node;
use crate::process::Halted;

/// An accepted candidate's change, if it made one, or why it was refused.
pub type Judged = Result<Option<ObjectId>, Failure>;

impl<'a> Engine<'a> {
    pub(super) fn planned(&self, id: &str) -> Result<&'a Node> {
        self.journal
            .pages()
            .summary
            .position(id)
            .and_then(|index| self.run.plan.nodes.get(index))
            .with_context(|| format!("`{id}` is not in the plan"))
    }

    pub(super) fn attempt(&self, attempt: &Attempt) -> Result<Event> {
        let node = self.planned(&attempt.node)?;
        let count = if attempt.inherited.is_some() { 1 } else { node.best_of };
        let numbers: Vec<u32> = (1..=count).collect();
        let mut candidates = Vec::new();
        for batch in numbers.chunks(self.run.slots.max(1) as usize) {
            thread::scope(|threads| {
                let others: Vec<_> =
                    batch[1..].iter().map(|number| threads.spawn(|| self.candidate(node, attempt, *number))).collect();
                candidates.push(self.candidate(node, attempt, batch[0]));
                candidates.extend(
                    others
                        .into_iter()
                        .map(|other| other.join().unwrap_or_else(|_| Err(anyhow!("a candidate's thread failed")))),
                );
            });
        }
        let candidates: Vec<(u32, Judged)> =
            numbers.into_iter().zip(candidates.into_iter().collect::<Result<Vec<_>>>()?).collect();

        let accepted: Vec<(u32, Option<ObjectId>)> =
            candidates.iter().filter_map(|(number, judged)| Some((*number, judged.clone().ok()?))).collect();
        let (candidate, judged) = match self.pick(node, attempt, &accepted)? {
            Some(number) => candidates.into_iter().find(|(candidate, _)| *candidate == number),
            // What cannot be mended by trying again is what the user needs to hear.
            None => candidates
                .into_iter()
                .min_by_key(|(_, judged)| judged.as_ref().is_err_and(|failure| failure.reason.is_worth_retrying())),
        }
        .context("an attempt has no candidate")?;
        let (tree, failure) = judged.map_or_else(|failure| (None, Some(failure)), |tree| (tree, None));
        Ok(Event::AttemptFinished { node: node.id.clone(), attempt: attempt.attempt, candidate, tree, failure })
    }

    fn candidate(&self, node: &'a Node, attempt: &Attempt, number: u32) -> Result<Judged> {
        let judged = contained(self.assignment(node, attempt, number).and_then(|job| match attempt.inherited {
            Some(_) => self.take_over(&job),
            None if node.is_plain() => self.run_shared(&job),
            None => self.run_private(&job),
        }))?;
        if let Err(failure) = &judged {
            self.journal.record(Event::Refused {
                node: node.id.clone(),
                attempt: attempt.attempt,
                candidate: number,
                failure: failure.clone(),
            })?;
        }
        Ok(judged)
    }

    fn run_shared(&self, job: &Assignment) -> Result<Judged> {
        let place = match self.worktrees.shared(&job.attempt.input)? {
            Ok(place) => place,
            Err(failure) => return Ok(Err(failure)),
        };
        let done = self.work(job, &place, None)?;
        self.record_work(job, &done, None)?;
        Ok(match done.failure {
            Some(failure) => Err(failure),
            None => self.check_done_in(job, &place)?.map_or(Ok(None), Err),
        })
    }

    fn run_private(&self, job: &Assignment) -> Result<Judged> {
        let mut earlier = self.worktrees.take_desk(&job.node.id, job.candidate);
        let refusal = earlier.as_mut().and_then(|desk| desk.refusal.take()).or_else(|| job.last_failure.clone());
        if let Some(desk) = earlier.take_if(|_| job.attempt.clean) {
            self.worktrees.give_back(desk.worktree);
        }
        let edits_remain = earlier.is_some();
        let worktree =
            match earlier.map_or_else(|| self.worktrees.prepared(&job.attempt.input), |desk| Ok(Ok(desk.worktree)))? {
                Ok(worktree) => worktree,
                Err(failure) => return Ok(Err(failure)),
            };

        let done =
            self.work(job, &worktree.place(), refusal.as_ref().map(|failure| Feedback { failure, edits_remain }))?;
        let change = job.node.changes().then(|| self.inspect(job, worktree.snapshot()?)).transpose()?;
        self.record_work(job, &done, change.as_ref().and_then(|change| change.diff.clone()))?;
        let judged = match (done.failure, change) {
            (Some(failure), _) => Err(failure),
            (None, Some(change)) => self.judge(job, change, &done.output)?,
            (None, None) => self.check_done_in(job, &worktree.place())?.map_or(Ok(None), Err),
        };
        self.worktrees.keep_desk(&job.node.id, job.candidate, Desk { worktree, refusal: judged.clone().err() });
        Ok(judged)
    }

    pub(super) fn ask_condition(&self, id: &str, input: &ObjectId) -> Result<Event> {
        let node = self.planned(id)?;
        let attempt = Attempt { node: id.to_owned(), attempt: 1, input: input.clone(), clean: true, inherited: None };
        let answer = contained(self.assignment(node, &attempt, 1).and_then(|job| {
            let place = match self.worktrees.shared(input)? {
                Ok(place) => job.in_place(&place),
                Err(failure) => return Ok(Err(failure)),
            };
            let ran = self.tools.launcher.shell(node.when.as_deref().unwrap_or_default(), &place, job.timeout())?;
            // A test that never answered has not said no.
            let timeout = ran.failure("`when`", Reason::Exit).filter(|failure| failure.reason == Reason::Timeout);
            Ok(timeout.map_or(Ok(ran.exit.is_success()), Err))
        }))?;
        Ok(Event::ConditionAnswered { node: id.to_owned(), holds: answer == Ok(true), failure: answer.err() })
    }
}

/// A child can break its own worktree in many ways. That fails its node; only a halt or lost evidence ends the run.
fn contained<T>(outcome: Result<Result<T, Failure>>) -> Result<Result<T, Failure>> {
    outcome.or_else(|error| match error.is::<Halted>() || error.is::<RecordError>() {
        true => Err(error),
        false => Ok(Err(Failure::new(Reason::CouldNotRun, format!("{error:#}").replace('\n', " ")))),
    })
}

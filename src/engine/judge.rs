//! Judges a candidate. The first refusal, in a fixed order, is the reason.

use anyhow::{Context, Result};

use super::Engine;
use super::attempt::Judged;
use super::work::Assignment;
use crate::event::{Diff, Event, Failure, ObjectId, Reason, Recorder, RoundKind, Work};
use crate::gate::Rules;
use crate::git::Snapshot;
use crate::process::Place;

/// What can be said of a change without running anything.
pub struct Inspected {
    pub diff: Option<Diff>,
    refusal: Option<Failure>,
}

impl Engine<'_> {
    pub(super) fn inspect(
        &self,
        job: &Assignment,
        Snapshot { tree, edited_submodules, warnings }: Snapshot,
    ) -> Result<Inspected> {
        for warning in warnings {
            self.journal.record(Event::Warning { message: format!("`{}`: {warning}", job.node.id) })?;
        }
        let (store, input) = (self.tools.store, &job.attempt.input);
        let in_submodule = Rules::check_submodules(&edited_submodules);
        if tree == *input {
            return Ok(Inspected { diff: None, refusal: in_submodule });
        }
        let files = store.changed_files(input, &tree)?;
        let secret = Rules::check_secrets(&files, store, &self.tools.launcher.secrets)?;
        // A binary patch is compressed, so a secret in it could not be masked.
        let patch = self.journal.keep(&store.patch(input, &tree, secret.is_none())?)?;
        let refusal = in_submodule.or(self.rules.check_paths(&files, job.node.files.as_deref())?).or(secret);
        Ok(Inspected { diff: Some(Diff { tree, patch }), refusal })
    }

    pub(super) fn judge(&self, job: &Assignment, change: Inspected, answer: &[u8]) -> Result<Judged> {
        let node = job.node;
        if let Some(refusal) = change.refusal {
            return Ok(Err(refusal));
        }
        let Some(diff) = change.diff else {
            let is_brief = node.may_brief && !answer.trim_ascii().is_empty();
            if node.agent().is_some() && !is_brief {
                let said = String::from_utf8_lossy(&answer[answer.len().saturating_sub(2000)..]).trim().to_owned();
                return Ok(Err(Failure::new(Reason::NoChange, "the agent changed no file").with_detail(said)));
            }
            return Ok(self.check_done_on(job, &job.attempt.input)?.map_or(Ok(None), Err));
        };
        if self.run.gates.is_empty() {
            return Ok(Err(Failure::new(Reason::Ungated, "the policy has no gate, so no change can land")));
        }
        let mut refusal = None;
        if !node.defer_gates {
            refusal = self.gates.round(RoundKind::Candidate, Some(&node.id), &diff.tree)?.refusal();
        }
        if refusal.is_none() {
            refusal = self.check_done_on(job, &diff.tree)?;
        }
        if refusal.is_none() {
            refusal = self.review(job, &diff)?;
        }
        Ok(refusal.map_or(Ok(Some(diff.tree)), Err))
    }

    /// For a change: on its tree alone, without the ignored files of its worktree.
    fn check_done_on(&self, job: &Assignment, tree: &ObjectId) -> Result<Option<Failure>> {
        let Some(script) = &job.node.done_when else { return Ok(None) };
        let ran = self.gates.test(tree, script, |worktree| job.in_place(worktree), job.timeout())?;
        Ok(ran.map_or_else(Some, |ran| ran.failure("`done_when`", Reason::NotDone)))
    }

    /// For a report: where it ran.
    pub(super) fn check_done_in(&self, job: &Assignment, worktree: &Place) -> Result<Option<Failure>> {
        let Some(script) = &job.node.done_when else { return Ok(None) };
        Ok(self
            .tools
            .launcher
            .shell(script, &job.in_place(worktree), job.timeout())?
            .failure("`done_when`", Reason::NotDone))
    }

    /// Takes an earlier run's work as this attempt's. Of a change only the patch is believed; it is judged afresh.
    pub(super) fn take_over(&self, job: &Assignment) -> Result<Judged> {
        let (attempt, node) = (job.attempt, job.node);
        let legacy = self.inheritance.legacy(&node.id, &attempt.input).context("the inherited work is missing")?;
        let copy = |digest| self.inheritance.blob(legacy, digest);
        let earlier = &legacy.work;
        for digest in [&earlier.stdout, &earlier.stderr, &earlier.output].into_iter().chain(earlier.files.values()) {
            self.journal.blobs.put(&copy(digest)?)?;
        }
        let patch = earlier.diff.as_ref().map(|diff| copy(&diff.patch)).transpose()?.unwrap_or_default();
        let rebuilt = node.changes().then(|| self.tools.store.apply_patch(&attempt.input, &patch)).transpose();
        let tree = rebuilt.ok().filter(|tree| {
            tree.as_ref().is_none_or(|tree| tree == earlier.diff.as_ref().map_or(&attempt.input, |diff| &diff.tree))
        });
        let Some(tree) = tree else {
            self.tools.launcher.halt.check()?;
            let unusable = || {
                Failure::new(
                    Reason::MissingWork,
                    "the stored patch does not rebuild the change; a secret in it may have been masked",
                )
            };
            return Ok(Err(legacy.refusal.clone().unwrap_or_else(unusable)));
        };
        let change = tree
            .map(|tree| self.inspect(job, Snapshot { tree, edited_submodules: Vec::new(), warnings: Vec::new() }))
            .transpose()?;
        let diff = change.as_ref().and_then(|change| change.diff.clone());
        self.journal.record(Event::WorkFinished(Box::new(Work {
            attempt: attempt.attempt,
            candidate: job.candidate,
            diff,
            ..earlier.clone()
        })))?;
        match change {
            Some(change) => self.judge(job, change, &copy(&earlier.output)?),
            None => Ok(legacy.refusal.clone().map_or(Ok(None), Err)),
        }
    }
}

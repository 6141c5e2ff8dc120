//! Judges a candidate by a list of checks. The first one that refuses it gives the reason.

use anyhow::Result;

use super::Engine;
use super::assignment::Assignment;
use super::{ancestry, patches};
use crate::event::{Diff, Excused, Failure, Note, Reason, Recorder, RoundKind, StepKind, TreeId, Work};
use crate::gate::{ChangeRules, Subject};
use crate::git::{ChangedFile, Snapshot, Worktree};
use crate::plan::Node;
use crate::report::text::headline;
use crate::workspace::Stop;

/// How much of the end of an agent's answer explains why it changed nothing.
const QUOTED_BYTES: usize = 2000;
const SCRIPT_CHARACTERS: usize = 200;

/// What can be said of a change without running anything.
pub struct InspectedChange {
    /// This is `None` if no file changed.
    pub diff: Option<Diff>,
    broken_rule: Option<Failure>,
    /// A person has waived exactly this patch.
    is_waived: bool,
}

impl Engine<'_> {
    /// Stores a snapshot's patch, and holds it to the rules on paths and secrets.
    pub(super) fn inspect(&self, assignment: &Assignment, snapshot: Snapshot) -> Result<InspectedChange> {
        let Snapshot { tree, edited_submodules, warnings } = snapshot;
        for warning in warnings {
            self.journal.record(Note::Warning { message: format!("`{}`: {warning}", assignment.node.id) })?;
        }
        let (store, secrets, input) = (self.tools.store, &self.tools.launcher.secrets, &assignment.attempt.input);
        let in_submodule = ChangeRules::check_submodules(&edited_submodules).err();
        if tree == *input {
            return Ok(InspectedChange { diff: None, broken_rule: in_submodule, is_waived: false });
        }
        let files = store.changed_files(input, &tree)?;
        let secret = refusal_of(ChangeRules::check_secrets(&files, store, secrets))?;
        let patch = match secret {
            // This patch is only for reading. Binary files are left out, since a secret in one could not be masked.
            Some(_) => self.journal.keep(&store.patch(input, &tree, false)?)?,
            None => self.journal.blobs.put(&patches::without_secrets(store, secrets, input, &tree)?)?,
        };
        let is_waived =
            self.run.waivers.iter().any(|waiver| waiver.node == assignment.node.id && waiver.patch == patch);
        let mut wrong_path = refusal_of(self.check_paths(assignment.node, &files, is_waived))?;
        if let Some(failure) = &mut wrong_path {
            failure.waivable &= secret.is_none();
        }
        Ok(InspectedChange {
            diff: Some(Diff { tree, patch }),
            broken_rule: in_submodule.or(wrong_path).or(secret),
            is_waived,
        })
    }

    fn check_paths(&self, node: &Node, files: &[ChangedFile], is_waived: bool) -> Result<(), Stop> {
        let scope = self.change_rules.scope(node.files.as_deref())?;
        let excused = self.change_rules.check_paths(files, &scope, self.tools.store, is_waived)?;
        if !excused.is_empty() {
            let what = excused.iter().map(|change| change.name.as_str()).collect();
            let excused = Excused { reason: Reason::ProtectedPath, what };
            self.journal.record(Note::Waived { node: node.id.clone(), excused })?;
        }
        Ok(())
    }

    /// Judges the work of a node that may make a change, and returns the tree of that change.
    pub(super) fn judge(
        &self,
        assignment: &Assignment,
        change: InspectedChange,
        work: &Work,
    ) -> Result<Option<TreeId>, Stop> {
        if let Some(failure) = change.broken_rule {
            return Err(failure.into());
        }
        let Some(Diff { tree, .. }) = change.diff else {
            self.check_no_change_is_enough(assignment, work)?;
            self.check_done_when_in_fresh_worktree(assignment, &assignment.attempt.input)?;
            return Ok(None);
        };
        if assignment.node.done_when.is_some() {
            self.gates.worktrees().expect_again(&tree);
        }
        self.check_gates(assignment, &tree, change.is_waived)?;
        self.check_done_when_in_fresh_worktree(assignment, &tree)?;
        self.check_review(assignment, &tree)?;
        Ok(Some(tree))
    }

    /// A command may find nothing to change. An agent may only if its answer is a brief for the agents that follow,
    /// or its node has `may_answer`.
    fn check_no_change_is_enough(&self, assignment: &Assignment, work: &Work) -> Result<(), Stop> {
        let answer = self.journal.blobs.get(&work.output)?;
        let is_brief = (assignment.node.may_brief || assignment.node.may_answer) && !answer.trim_ascii().is_empty();
        if assignment.node.agent().is_none() && assignment.node.needs_test {
            return Err(Failure::new(Reason::Unproven, "the command changed no file, so no test needs it").into());
        }
        if assignment.node.agent().is_none() || (is_brief && !self.agent_has_edited(assignment.node)) {
            return Ok(());
        }
        let ending = String::from_utf8_lossy(&answer[answer.len().saturating_sub(QUOTED_BYTES)..]).trim().to_owned();
        Err(no_change().with_detail(ending).into())
    }

    /// Tells whether any candidate of an agent's node has edited files. Its task is then known to be a change, and an
    /// answer alone is giving up.
    pub(super) fn agent_has_edited(&self, node: &Node) -> bool {
        let state = self.journal.state();
        let Some(record) = state.node(&node.id) else { return false };
        // A change that was sent back may have become needless, if the changes before it did the same.
        let attempts = record.history.iter().rev().take_while(|attempt| attempt.sent_back.is_none());
        let mut all_work =
            attempts.flat_map(|attempt| attempt.candidates.values()).flat_map(|candidate| &candidate.work);
        node.agent().is_some() && all_work.any(|work| work.diff.is_some())
    }

    /// Refuses an agent's report that has neither a word nor a file.
    pub(super) fn check_report(&self, assignment: &Assignment, work: &Work) -> Result<(), Stop> {
        let is_empty = work.files.is_empty() && self.journal.blobs.get(&work.output)?.trim_ascii().is_empty();
        if assignment.node.agent().is_some() && is_empty {
            return Err(Failure::new(Reason::NoReport, "the agent's report is empty").into());
        }
        Ok(())
    }

    fn check_gates(&self, assignment: &Assignment, tree: &TreeId, is_waived: bool) -> Result<(), Stop> {
        if self.run.gates.is_empty() {
            return Err(Failure::new(Reason::Ungated, "the policy has no gate, so no change can land").into());
        }
        if assignment.node.defer_gates {
            return Ok(());
        }
        let node = &assignment.node.id;
        let subject = Subject { kind: RoundKind::Candidate, node: Some(node), tree };
        let mut basis = ancestry::basis(&self.journal.state(), assignment.node, &assignment.attempt.input);
        if is_waived {
            self.gates.waive(node, &self.gates.objections(subject, &basis)?)?;
            basis.waived.push(node.clone());
        }
        Ok(self.gates.round(subject, &basis)?.check()?)
    }

    /// Tests a change on its tree alone, away from the ignored files in its author's worktree.
    fn check_done_when_in_fresh_worktree(&self, assignment: &Assignment, tree: &TreeId) -> Result<(), Stop> {
        if assignment.node.done_when.is_none() {
            return Ok(());
        }
        let worktree = self.gates.worktrees().set_up_again(tree, &assignment.step_owner())?;
        self.check_done_when(assignment, &worktree)
    }

    pub(super) fn check_done_when(&self, assignment: &Assignment, worktree: &Worktree) -> Result<(), Stop> {
        let Some(script) = &assignment.node.done_when else { return Ok(()) };
        let step = assignment.step(StepKind::DoneWhen, &worktree.tree);
        let ran = self.tools.run_step(step, script, &assignment.settings_in(worktree), assignment.timeout())?;
        let Some(mut failure) = ran.failure("`done_when`", Reason::NotDone) else { return Ok(()) };
        // A test such as `grep -q` prints nothing, so only its text can say what is missing.
        failure.hint.get_or_insert_with(|| {
            format!(
                "this has to succeed: {}",
                headline(&self.tools.launcher.secrets.mask_text(script), SCRIPT_CHARACTERS)
            )
        });
        Err(failure.into())
    }
}

pub(super) fn no_change() -> Failure {
    Failure::new(Reason::NoChange, "the agent changed no file")
}

/// Keeps a check's refusal for later, and passes on its error.
fn refusal_of(checked: Result<(), Stop>) -> Result<Option<Failure>> {
    match checked {
        Ok(()) => Ok(None),
        Err(Stop::Refused(failure)) => Ok(Some(failure)),
        Err(Stop::Error(error)) => Err(error),
    }
}

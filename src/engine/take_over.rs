//! Takes the work that an earlier run finished as an attempt of this run.

use anyhow::{Context, Result};

use super::Engine;
use super::assignment::Assignment;
use crate::event::{CarriedWork, Diff, Failure, Note, Reason, Recorder, TreeId, Work};
use crate::git::Snapshot;
use crate::workspace::Stop;

impl Engine<'_> {
    /// Of a change, only the patch is believed: it is applied and judged afresh.
    pub(super) fn take_over(&self, assignment: &Assignment) -> Result<Option<TreeId>, Stop> {
        let carried = self.carried_work(assignment).context("the inherited work is missing")?;
        if !assignment.node.changes() {
            let work = self.record_carried_work(assignment, carried, None)?;
            if let Some(failure) = &carried.refusal {
                return Err(failure.clone().into());
            }
            self.check_report(assignment, &work)?;
            return Ok(None);
        }
        let tree = self.rebuild(carried)?;
        let edited_submodules = self.tools.store.changed_submodules(&tree)?;
        let change = self.inspect(assignment, Snapshot { tree, edited_submodules, warnings: Vec::new() })?;
        let work = self.record_carried_work(assignment, carried, change.diff.clone())?;
        self.judge(assignment, change, &work)
    }

    fn carried_work(&self, assignment: &Assignment) -> Option<&CarriedWork> {
        let mut all = self.run.carried.work.iter();
        all.find(|carried| carried.work.node == assignment.node.id && carried.work.input == assignment.attempt.input)
    }

    /// Makes the tree of a carried change from its patch.
    fn rebuild(&self, carried: &CarriedWork) -> Result<TreeId, Stop> {
        let input = &carried.work.input;
        let Some(diff) = &carried.work.diff else { return Ok(input.clone()) };
        let rebuilt = self.tools.store.apply_patch(input, &self.journal.blobs.get(&diff.patch)?);
        if rebuilt.is_ok_and(|tree| tree == diff.tree) {
            return Ok(diff.tree.clone());
        }
        self.tools.launcher.halt.check().map_err(anyhow::Error::from)?;
        let message = "the stored patch does not rebuild the change; a secret in it may have been masked";
        Err(carried.refusal.clone().unwrap_or_else(|| Failure::new(Reason::MissingWork, message)).into())
    }

    fn record_carried_work(&self, assignment: &Assignment, carried: &CarriedWork, diff: Option<Diff>) -> Result<Work> {
        let work =
            Work { attempt: assignment.attempt.attempt, candidate: assignment.candidate, diff, ..carried.work.clone() };
        let is_read = self.run.plan.nodes.iter().any(|node| work.masked && node.depends_on.contains(&work.node));
        if is_read {
            let message = format!(
                "the outputs of `{}` come from the evidence of run {}, where what looked like a secret is masked",
                work.node, carried.run_id
            );
            self.journal.record(Note::Warning { message })?;
        }
        self.journal.record(Note::WorkFinished(Box::new(work.clone())))?;
        Ok(work)
    }
}

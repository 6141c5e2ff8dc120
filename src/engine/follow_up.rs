//! Starts a run from the result of an earlier one.

use anyhow::{Context, Result, ensure};

use super::RunRequest;
use super::earlier::{EarlierEvidence, ResumedRuns};
use crate::base::with_hint;
use crate::event::{AgentCall, EarlierRun, FollowedRun, Material, Revision, RunStatus, Waiver};
use crate::evidence::Blobs;

/// What a run keeps of the run that it follows.
pub struct FollowUp {
    pub link: FollowedRun,
    /// This is `None` when a follow-up is resumed, since the resumed run has already carried everything on.
    earlier: Option<EarlierEvidence>,
}

impl FollowUp {
    /// Moves a request's start to the result of the run that it follows, or that the run which it resumes followed.
    pub fn start(request: &mut RunRequest, resumed: &ResumedRuns) -> Result<Option<Self>> {
        if let Some(path) = request.after.clone() {
            let cannot = || format!("cannot start after {}", path.display());
            let earlier = EarlierEvidence::open(&path, request).with_context(cannot)?;
            return Self::after(earlier, request).with_context(cannot).map(Some);
        }
        let Some(run) = resumed.first() else { return Ok(None) };
        let Some(link) = run.after.clone() else { return Ok(None) };
        // In the Action, the event alone says which commit a job is about.
        if request.identity.stage.is_none() && !request.dirty {
            move_start(request, &run.start)?;
        }
        Ok(Some(Self { link, earlier: None }))
    }

    fn after(earlier: EarlierEvidence, request: &mut RunRequest) -> Result<Self> {
        let (state, run) = (&earlier.state, &earlier.state.run);
        ensure!(
            state.status == RunStatus::Passed && !run.only_planned,
            with_hint("that run has no result", format!("`paraph run --resume {}` goes on with it", run.run_id))
        );
        ensure!(
            run.directory == request.checkout.directory,
            with_hint("that run was of another project directory", format!("run this in `{}/`", run.directory))
        );
        let result =
            state.landed.as_ref().map(|landed| Revision { commit: landed.commit.clone(), tree: landed.tree.clone() });
        move_start(request, result.as_ref().unwrap_or(&run.start))?;
        request.context = what_was_said(&earlier)?;

        let in_its_run = |waiver: &Waiver| Waiver {
            run_id: waiver.run_id.clone().or_else(|| Some(run.run_id.clone())),
            ..waiver.clone()
        };
        let link = FollowedRun {
            run_id: run.run_id.clone(),
            receipt: earlier.verified.receipt_digest.clone(),
            waivers: state.waivers.iter().map(in_its_run).collect(),
        };
        Ok(Self { link, earlier: Some(earlier) })
    }

    /// Lists the followed run and those before it, and copies the blobs of their agents' calls.
    pub fn carry_on(&self, blobs: &Blobs) -> Result<Vec<EarlierRun>> {
        let Some(earlier) = &self.earlier else { return Ok(Vec::new()) };
        for digest in earlier.state.all_calls().flat_map(AgentCall::blobs) {
            blobs.put(&earlier.evidence.blob(digest)?)?;
        }
        Ok(earlier.with_its_earlier_runs().map(|run| EarlierRun { followed: true, ..run }).collect())
    }
}

fn move_start(request: &mut RunRequest, start: &Revision) -> Result<()> {
    ensure!(
        request.checkout.resolve(start.commit.as_str()).is_ok_and(|found| found == *start),
        with_hint(
            format!("the earlier run ended at {}, which is not in this repository", start.commit.short()),
            "fetch its branch, or apply its changes.patch and run without `--after`"
        )
    );
    request.start = start.clone();
    Ok(())
}

/// Gathers what an earlier run was shown, what it was asked, and its agents' final messages.
fn what_was_said(earlier: &EarlierEvidence) -> Result<Vec<Material>> {
    let (state, plan) = (&earlier.state, &earlier.state.run.plan);
    let run = format!("the earlier run {}", state.run.run_id);
    let mut context = earlier.context()?;
    if let Some(goal) = plan.goal.as_ref().or(plan.description.as_ref()) {
        context
            .push(Material { title: format!("The goal of {run}, whose work is in this worktree"), text: goal.clone() });
    }
    for (node, planned) in state.nodes.iter().zip(&plan.nodes) {
        let (Some(task), Some(work)) = (planned.agent(), &node.work) else { continue };
        if Some(&task.prompt) != plan.goal.as_ref() {
            context.push(Material { title: format!("The task of `{}` in {run}", node.id), text: task.prompt.clone() });
        }
        let text = String::from_utf8_lossy(&earlier.evidence.blob(&work.output)?).into_owned();
        context.push(Material { title: format!("The final message of `{}` in {run}", node.id), text });
    }
    Ok(context)
}

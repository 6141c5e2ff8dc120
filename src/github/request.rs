//! Builds the request for a job's run from the event, the inputs and the repository.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::inputs::{self, Stage};
use super::job::Job;
use super::job_record::DIRECTORY_PREFIX;
use super::remote::Remote;
use super::task::{JobTask, TaskFinder};
use super::trigger::RunTarget;
use super::{handover, runner};
use crate::base::with_hint;
use crate::engine::{LoadedPolicy, Mode, RunRequest};
use crate::event::{AdvanceApproval, Revision, RunState};
use crate::evidence::Recorded;
use crate::plan::{Backend, Policy};
use crate::process::variable;

/// How the private entries of the runner's temporary directory are named. They hold the files of other steps, the
/// token that actions/checkout keeps, and the records of paraph's jobs.
const PRIVATE_PREFIXES: [&str; 3] = ["_runner_file_commands", "git-credentials-", DIRECTORY_PREFIX];

impl Job<'_> {
    /// Builds the whole request. Nothing in the Action edits it afterwards.
    pub fn request(&self, remote: &Remote) -> Result<RunRequest> {
        let signer = self.job_record.signer()?;
        let head = remote.revision(&self.head)?;
        let policy = self.policy(remote)?;
        let mut warnings = Vec::new();
        let merge_base = self.merge_base(remote, &head, &mut warnings)?;
        if self.inputs.stage != Stage::Plan {
            remote.complete(&head, self.context)?;
            // If the gates are to run on the merge base, their round says what could not be checked.
            if let Some(Err(error)) = merge_base.as_ref().map(|revision| remote.complete(revision, self.context)) {
                warnings.push(format!("the merge base cannot be checked out: {error:#}"));
            }
        }
        let finder = TaskFinder {
            context: self.context,
            checkout: &self.checkout,
            remote,
            head: &head,
            merge_base: merge_base.as_ref(),
        };
        let mut task = finder.find(self.inputs, self.target)?;
        self.check_evidence_is_named()?;

        let mut request = RunRequest::new(self.checkout.clone(), head.clone(), policy, signer);
        // With no work to take over there is nothing to approve or resume, though there is still something to publish.
        if task.may_have_work() {
            request.approvals = self.approvals();
        }
        if task.may_have_work() || self.inputs.stage == Stage::Publish {
            request.resume = handover::gather(&self.inputs.resume, self.context, self.api, self.job_record)?;
            request.resume_digests = self.inputs.resume_digests.clone();
        }
        if task.may_have_work() && !self.target.waivers.is_empty() {
            self.add_waivers(&mut request)?;
            // The refused run may have had its goal from an earlier comment.
            if let Some(goal) = resumed_goal(&request).filter(|goal| task.goal.as_ref() != Some(goal)) {
                task = finder.find(self.inputs, &RunTarget { goal: Some(goal), ..self.target.clone() })?;
            }
        }
        Ok(RunRequest {
            mode: self.mode(&task),
            manifest: task.manifest,
            goal: task.goal,
            out: Some(self.job_record.evidence()),
            shard: self.inputs.shard,
            no_cache: self.inputs.stage == Stage::Recheck,
            identity: self.context.identity(self.target.pull_request, self.inputs.stage),
            merge_base: merge_base.map(|revision| revision.tree),
            hidden: self.hidden_paths(),
            secrets: inputs::secrets(),
            warnings,
            ..request
        })
    }

    /// Adds the event's waivers and, unless the workflow names it, the evidence that holds their patches.
    fn add_waivers(&self, request: &mut RunRequest) -> Result<()> {
        request.waivers = self.target.waivers.clone();
        let is_first_job = matches!(self.inputs.stage, Stage::All | Stage::Run) && self.inputs.approve.is_empty();
        request.doubts_other_signers = is_first_job;
        if let Some(waiver) = request.waivers.first().filter(|_| is_first_job && request.resume.is_empty()) {
            let refused = self.refused_run(waiver)?;
            request.resume.push(refused.zip);
            request.resume_digests.push(refused.receipt);
        }
        Ok(())
    }

    fn policy(&self, remote: &Remote) -> Result<LoadedPolicy> {
        let commit = self.target.policy.as_ref().unwrap_or(&self.head);
        let mut policy = LoadedPolicy::from_commit(&self.checkout, &remote.revision(commit)?)?;
        // On `pull_request` GitHub keeps secrets from outsiders. On events of the default branch that is left to us.
        if self.target.outsider.is_some() && !self.target.job_is_on_head {
            withhold_secrets(&mut policy.parsed)?;
        }
        Ok(policy)
    }

    /// Finds where the head left its base, if it has a base. If that fails, it warns and gives the base itself.
    fn merge_base(&self, remote: &Remote, head: &Revision, warnings: &mut Vec<String>) -> Result<Option<Revision>> {
        let Some(base) = &self.target.base else { return Ok(None) };
        let base = remote.revision(base)?;
        match remote.merge_base(&base.commit, &head.commit) {
            Ok(merge_base) => Ok(Some(merge_base)),
            Err(error) => {
                warnings
                    .push(format!("the head is compared with the base itself, for want of a merge base: {error:#}"));
                Ok(Some(base))
            }
        }
    }

    /// Refuses a stage that works on an earlier job's evidence, if it was given none.
    fn check_evidence_is_named(&self) -> Result<()> {
        let needs_evidence = matches!(self.inputs.stage, Stage::Recheck | Stage::Publish);
        ensure!(
            !needs_evidence || !self.inputs.resume.is_empty(),
            with_hint(
                format!("the stage `{}` got no evidence", self.inputs.stage),
                "the input `resume` names it; see whether the job before this one failed"
            )
        );
        Ok(())
    }

    fn approvals(&self) -> Vec<AdvanceApproval> {
        if self.inputs.approve.is_empty() {
            return Vec::new();
        }
        let approver = handover::approver(self.context, self.api);
        self.inputs.approve.iter().map(|node| AdvanceApproval { node: node.clone(), by: approver.clone() }).collect()
    }

    fn mode(&self, task: &JobTask) -> Mode {
        if task.is_delivered {
            Mode::Delivered
        } else if self.inputs.stage == Stage::Recheck {
            Mode::Recheck
        } else {
            Mode::JoinShards
        }
    }

    /// Lists the runner's files that no child may read.
    fn hidden_paths(&self) -> Vec<PathBuf> {
        let step_files = runner::STEP_FILES.into_iter().filter_map(variable).map(PathBuf::from);
        let mut hidden: Vec<PathBuf> = step_files.filter(|path| path.is_file()).collect();
        let Ok(entries) = self.context.temp.read_dir() else { return hidden };
        for entry in entries.flatten() {
            if PRIVATE_PREFIXES.iter().any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix)) {
                hidden.push(entry.path());
            }
        }
        hidden
    }
}

/// Reads the goal of the run that a request resumes. The engine verifies that evidence before it is used.
fn resumed_goal(request: &RunRequest) -> Option<String> {
    let recorded = Recorded::open(request.resume.first()?).ok()?;
    RunState::of(&recorded.entries)?.run.plan.goal.clone()
}

/// Takes every secret out of the policy under which an outsider's code runs, and demands a sandbox for that code.
fn withhold_secrets(policy: &mut Policy) -> Result<()> {
    ensure!(
        policy.sandbox.backend != Backend::None,
        with_hint(
            "an outsider's code would run with no sandbox, in a job that holds your secrets",
            "take `backend: none` out of the policy"
        )
    );
    policy.secrets = Default::default();
    for gate in policy.gates.values_mut() {
        gate.secrets = Default::default();
    }
    Ok(())
}

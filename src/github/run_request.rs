//! Builds the request for a job's run from the event, the inputs and the repository.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::delivery::Deliverer;
use super::fetch::Fetched;
use super::inputs::{self, Deliver, Stage};
use super::job::Job;
use super::job_record::DIRECTORY_PREFIX;
use super::remote::Remote;
use super::results::Circumstances;
use super::task::{JobTask, TaskFinder};
use super::{handover, runner};
use crate::base::with_hint;
use crate::engine::{Document, LoadedPolicy, Mode, OneAgent, RunRequest};
use crate::event::{AdvanceApproval, Revision, RunState};
use crate::evidence::Recorded;
use crate::plan::{Backend, POLICY_PATH, Policy};
use crate::process::variable;
use crate::report::terminal;

/// How the private entries of the runner's temporary directory are named. They hold the files of other steps, the
/// token that actions/checkout keeps, and the records of paraph's jobs.
const PRIVATE_PREFIXES: [&str; 3] = ["_runner_file_commands", "git-credentials-", DIRECTORY_PREFIX];

/// What a job is to run, and what is to become of the result.
pub struct PreparedJob<'a> {
    pub request: RunRequest,
    pub deliverer: Deliverer<'a>,
    pub circumstances: Circumstances,
}

impl Job<'_> {
    /// Builds the whole request. Nothing in the Action edits it afterwards.
    pub fn prepare<'a>(&'a self, remote: &'a Remote) -> Result<PreparedJob<'a>> {
        let signer = self.job_record.signer()?;
        let head = remote.revision(&self.head)?;
        let mut warnings = Vec::new();
        let policy = self.policy(remote, &mut warnings)?;
        let merge_base = self.merge_base(remote, &head, &mut warnings)?;
        let compared_with = merge_base.clone().or_else(|| self.before_push(remote, &policy, &mut warnings));
        if self.inputs.stage != Stage::Plan {
            remote.complete(&head, self.context)?;
            // If the gates are to run on the merge base, their round says what could not be checked.
            if let Some(Err(error)) = compared_with.as_ref().map(|revision| remote.complete(revision, self.context)) {
                warnings.push(format!("the merge base cannot be checked out: {error:#}"));
            }
        }
        let finder = TaskFinder { job: self, remote, head: &head, merge_base: merge_base.as_ref() };
        let mut task = finder.find(self.target.goal.clone())?;
        self.check_evidence_is_named()?;

        let mut request = RunRequest::new(self.checkout.clone(), head.clone(), policy, signer);
        // With no work to take over there is nothing to resume, though there is still something to publish.
        if task.may_have_work() || self.inputs.stage == Stage::Publish {
            request.resume = handover::gather(&self.inputs.resume, self.context, self.api, self.job_record)?;
            request.resume_digests = self.inputs.resume_digests.clone();
        }
        if task.may_have_work() && !self.target.waivers.is_empty() {
            self.add_waivers(&mut request)?;
            // The refused run may have had its goal from an earlier comment.
            if let Some(goal) = resumed_goal(&request).filter(|goal| task.goal.as_ref() != Some(goal)) {
                task = finder.find(Some(goal))?;
            }
        }
        let deliverer = self.deliverer(remote, &task);
        let circumstances = Circumstances {
            lost_shards: None,
            had_no_task: self.user_request.is_some() && !task.has_manifest_or_goal(),
            already_proposed: self.leave_out_needless_task(&mut task, &deliverer),
            task_is_left_undone: self.user_request.is_some() && task.manifest.is_none() && finder.has_undone_task(),
            policy_is_newer: merge_base.as_ref().is_some_and(|base| self.has_other_policy(base, &request.policy)),
        };
        let has_work = task.may_have_work() && (task.has_manifest_or_goal() || !request.resume.is_empty());
        let mut request = RunRequest {
            watcher: |activity| runner::log(&terminal::activity_line(activity, runner::STYLE)),
            mode: self.mode(&task),
            manifest: task.manifest,
            goal: task.goal,
            out: Some(self.job_record.evidence()),
            shard: self.inputs.shard,
            no_cache: self.inputs.stage == Stage::Recheck,
            identity: self.context.identity(self.target.pull_request, self.target.issue, self.inputs.stage),
            merge_base: compared_with.map(|revision| revision.tree),
            hidden: self.hidden_paths(),
            secrets: inputs::secrets(),
            warnings,
            ..request
        };
        if has_work {
            self.add_what_agents_need(&mut request, &deliverer, merge_base.as_ref())?;
            self.add_ledger(&mut request)?;
        }
        Ok(PreparedJob { request, deliverer, circumstances })
    }

    /// Adds the approvals, and for a first job the context and the work of its last attempt.
    fn add_what_agents_need(
        &self,
        request: &mut RunRequest,
        deliverer: &Deliverer,
        merge_base: Option<&Revision>,
    ) -> Result<()> {
        let fetched = self.fetched()?;
        request.approvals = self.approvals(fetched.as_ref());
        if !request.resume.is_empty() || !matches!(self.inputs.stage, Stage::All | Stage::Run) {
            return Ok(());
        }
        if let (Some(role), Some(goal), None) = (&self.inputs.agent, &request.goal, &request.manifest) {
            let agent = OneAgent { role, ..OneAgent::default() };
            request.manifest = Some(Document::for_one_agent(agent, goal, self.issue_title().as_deref())?);
        }
        if let Some(zip) = handover::earlier_attempt(self, request) {
            runner::say("resuming", "the work of this job's last attempt");
            request.resume.push(zip);
        }
        let mut context = fetched.map_or_else(|| self.gather(), |fetched| fetched.context);
        if let Some(merge_base) = merge_base {
            context.add_diff(deliverer.remote, merge_base, &request.start);
        }
        // The stage `run` is not told how the result will be delivered.
        let may_replace = deliverer.mode == Deliver::PullRequest || self.inputs.stage == Stage::Run;
        if may_replace
            && self.user_request.is_some()
            && let Some(open) = deliverer.find_pull_request_of_task()
        {
            context.add_earlier_result(deliverer.remote, &open);
        }
        request.context = context.materials;
        request.warnings.extend(context.warnings);
        Ok(())
    }

    fn has_other_policy(&self, revision: &Revision, policy: &LoadedPolicy) -> bool {
        let there = self.checkout.read(&revision.tree, &self.checkout.path_of(POLICY_PATH));
        there.is_ok_and(|there| there.as_ref() != policy.document.as_ref().map(|document| &document.bytes))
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

    fn policy(&self, remote: &Remote, warnings: &mut Vec<String>) -> Result<LoadedPolicy> {
        let stand_in = self.target.policy.as_ref().unwrap_or(&self.head);
        let mut revision = None;
        if let Some(branch) = &self.target.policy_branch {
            match remote.tip(branch).and_then(|tip| remote.revision(&tip)) {
                Ok(tip) => revision = Some(tip),
                Err(error) => warnings.push(format!(
                    "cannot read the tip of {branch}, so the policy is that of {}, which may be out of date: {error:#}",
                    stand_in.short()
                )),
            }
        }
        let revision = revision.map_or_else(|| remote.revision(stand_in), Ok)?;
        let mut policy = LoadedPolicy::from_commit(&self.checkout, &revision)?;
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

    /// Gives the tip before a push, if the policy's verdict depends on a base. Otherwise a push would be compared with
    /// itself, and each failure that it brought would count as an old one.
    fn before_push(&self, remote: &Remote, policy: &LoadedPolicy, warnings: &mut Vec<String>) -> Option<Revision> {
        let needs_base = policy.parsed.tolerates_old_failures() || policy.parsed.judges_commits_of_others();
        let before = remote.revision(self.target.before_push.as_ref().filter(|_| needs_base)?);
        before
            .inspect_err(|error| warnings.push(format!("the push is not compared with what it replaced: {error:#}")))
            .ok()
    }

    /// Refuses a stage that works on an earlier job's evidence, if it was given none.
    fn check_evidence_is_named(&self) -> Result<()> {
        let needs_evidence = matches!(self.inputs.stage, Stage::Recheck | Stage::Publish);
        ensure!(
            !needs_evidence || !self.inputs.resume.is_empty(),
            with_hint(
                format!("the stage `{}` got no evidence, so a job before it has probably failed", self.inputs.stage),
                "that job's log says why; in a workflow of your own, also check the input `resume`"
            )
        );
        Ok(())
    }

    fn approvals(&self, fetched: Option<&Fetched>) -> Vec<AdvanceApproval> {
        if self.inputs.approve.is_empty() {
            return Vec::new();
        }
        let approver = fetched.and_then(|fetched| fetched.approver.clone());
        let approver = approver.unwrap_or_else(|| handover::approver(self.context, self.api));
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
    for server in policy.mcp.values_mut() {
        server.secrets = Default::default();
    }
    Ok(())
}

//! One job of the Action, from the event to a sealed run.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::api::GitHubApi;
use super::checks::CheckRuns;
use super::context::Context;
use super::delivery::Deliverer;
use super::inputs::{self, Inputs, Stage};
use super::job_record::JobRecord;
use super::remote::Remote;
use super::task::{JobTask, TaskFinder};
use super::trigger::{self, RunTarget, Trigger};
use super::verdict::{CheckVerdict, Conclusion};
use super::{handover, runner};
use crate::base::{describe, help_line, with_hint};
use crate::engine::{self, Document, LoadedPolicy, Mode, Rejection, RunRequest, publish};
use crate::event::{AdvanceApproval, CommitId, Finding, Level};
use crate::evidence::{Blobs, RECEIPT};
use crate::git::Checkout;
use crate::plan::{Backend, Manifest, Plan, Policy, Problems};
use crate::process::{Halt, Halted, variable};
use crate::report::text::{headline, sanitize};
use crate::report::{markdown, terminal};
use crate::schedule;

pub struct Job<'a> {
    pub context: &'a Context,
    pub inputs: &'a Inputs,
    pub target: &'a RunTarget,
    pub api: &'a GitHubApi,
    pub job_record: &'a JobRecord,
    pub checks: CheckRuns<'a>,
    /// The name of the run's check.
    pub name: String,
    checkout: Checkout,
    head: CommitId,
    halt: &'a Halt,
}

/// Returns the exit code.
pub fn main(halt: &Halt) -> u8 {
    begin(halt).unwrap_or_else(|error| give_up(&error).0)
}

fn begin(halt: &Halt) -> Result<u8> {
    let (context, inputs) = (Context::read()?, Inputs::read()?);
    let api = GitHubApi::new(&context)?;
    let target = match trigger::read(&context, &api)? {
        Trigger::Run(target) => target,
        Trigger::Ignore(why) => {
            runner::tell(Level::Notice, &format!("nothing was run: {why}"));
            runner::set_output("status", "skipped");
            return Ok(0);
        }
    };
    let checkout = Checkout::at(&context.workspace.join(&inputs.working_directory))
        .context("paraph needs the repository: run actions/checkout first, and check `working-directory`")?;
    let job_record = JobRecord::create(&context.temp)?;
    let job = Job {
        head: target.head.clone().map_or_else(|| checkout.head().map(|head| head.commit), Ok)?,
        name: if checkout.directory.is_empty() {
            "paraph".to_owned()
        } else {
            format!("paraph ({})", checkout.directory)
        },
        checks: CheckRuns::new(&api, &context, &job_record, inputs.concludes()),
        context: &context,
        inputs: &inputs,
        target: &target,
        api: &api,
        job_record: &job_record,
        checkout,
        halt,
    };
    job.checks.open(&job.head, &job.name);
    Ok(job.carry_out().unwrap_or_else(|error| {
        let (code, verdict) = give_up(&error);
        job.checks.close(&job.head, &job.name, &verdict);
        job.checks.close_the_rest(&CheckVerdict { findings: Vec::new(), ..verdict.clone() });
        job.comment(&verdict.summary);
        // A run that could not be sealed has begun, so this is not bad input.
        if job_record.evidence().exists() && !job_record.evidence().join(RECEIPT).exists() { 1 } else { code }
    }))
}

impl Job<'_> {
    pub fn gate_check(&self, gate: &str) -> String {
        format!("{} / {gate}", self.name)
    }

    fn carry_out(&self) -> Result<u8> {
        let (inputs, remote) = (self.inputs, Remote::of(&self.checkout, self.context, self.halt)?);
        let request = self.request(&remote)?;
        let (signer, onto) = (request.signer.clone(), self.target.branch.as_deref());
        let deliverer = Deliverer { api: self.api, context: self.context, remote: &remote, mode: inputs.deliver, onto };
        if inputs.concludes() && (request.manifest.is_some() || request.goal.is_some()) {
            deliverer.destination()?;
        }
        ensure!(
            !(inputs.stage == Stage::Plan || inputs.shard.is_some())
                || request.manifest.is_some()
                || request.goal.is_none(),
            with_hint(
                "a matrix needs a manifest, since each job would plan a goal differently",
                "have one written with `paraph plan --goal … --output FILE`, and commit it"
            )
        );
        let expect_upload = |run_id: &str| {
            self.job_record.note(|left| left.upload = Some(handover::artifact_name(inputs, self.context, run_id)));
        };
        match inputs.stage {
            Stage::Plan => return self.plan(&request).map(|()| 0),
            Stage::Publish => {
                let sealed = publish::publish(&request, self.halt)?;
                expect_upload(&sealed.state.run.run_id);
                return Ok(self.conclude(&sealed, &signer, &deliverer, None));
            }
            Stage::All | Stage::Run | Stage::Recheck => {}
        }

        let checked = match engine::preflight(request, self.halt) {
            Ok(checked) => checked,
            Err(Rejection { error, planning, .. }) => {
                if let Some(sealed) = planning {
                    expect_upload(&sealed.state.run.run_id);
                    self.hand_over(&sealed, &signer);
                }
                return Err(error);
            }
        };
        let lost = checked.lost_shards().map(str::to_owned);
        expect_upload(checked.run_id());
        checked
            .request()
            .policy
            .rules
            .gates
            .keys()
            .for_each(|gate| self.checks.open(&self.head, &self.gate_check(gate)));
        let blobs = Blobs::at(checked.evidence());
        let sealed = checked.run(&|event, summary| {
            runner::log(&(terminal::folded_output(event, &blobs) + &terminal::progress(event, summary, runner::STYLE)));
        })?;
        Ok(self.conclude(&sealed, &signer, &deliverer, lost.as_deref()))
    }

    fn request(&self, remote: &Remote) -> Result<RunRequest> {
        let (inputs, target, checkout) = (self.inputs, self.target, &self.checkout);
        let signer = self.job_record.signer()?;
        let head = remote.revision(&self.head)?;
        let mut policy =
            LoadedPolicy::from_commit(checkout, &remote.revision(target.policy.as_ref().unwrap_or(&self.head))?)?;
        if target.outsider.is_some() {
            self.withhold_secrets(&mut policy.rules)?;
        }
        let mut warnings = Vec::new();
        let merge_base = target.base.as_ref().map(|base| remote.revision(base)).transpose()?.map(|base| {
            remote.merge_base(&base.commit, &head.commit).unwrap_or_else(|error| {
                warnings
                    .push(format!("the head is compared with the base itself, for want of a merge base: {error:#}"));
                base
            })
        });
        let finder =
            TaskFinder { context: self.context, checkout, remote, head: &head, merge_base: merge_base.as_ref() };
        let JobTask { manifest, goal, delivered, gates_only } = finder.find(inputs, target)?;

        // With no work to take over there is nothing to resume or approve, though still something to publish.
        let has_work = !gates_only && !delivered;
        let resumes = has_work || inputs.stage == Stage::Publish;
        let approve = if has_work { inputs.approve.clone() } else { Vec::new() };
        ensure!(
            !inputs.resume.is_empty() || !matches!(inputs.stage, Stage::Recheck | Stage::Publish),
            with_hint(
                format!("the stage `{}` got no evidence", inputs.stage),
                "the input `resume` names it; see whether the job before this one failed"
            )
        );
        let approver = if approve.is_empty() { String::new() } else { handover::approver(self.context, self.api) };
        let mode = match inputs.stage {
            _ if delivered => Mode::Delivered,
            Stage::Recheck => Mode::Recheck,
            _ => Mode::JoinShards,
        };
        Ok(RunRequest {
            manifest,
            goal,
            mode,
            out: Some(self.job_record.evidence()),
            resume: handover::gather(
                if resumes { &inputs.resume } else { &[] },
                self.context,
                self.api,
                self.job_record,
            )?,
            resume_digests: if resumes { inputs.resume_digests.clone() } else { Vec::new() },
            shard: inputs.shard,
            approvals: approve.into_iter().map(|node| AdvanceApproval { node, by: approver.clone() }).collect(),
            identity: self.context.identity(target.pull_request, inputs.stage),
            merge_base: merge_base.map(|revision| revision.tree),
            hidden: self.hidden(),
            secrets: inputs::secrets(),
            warnings,
            ..RunRequest::new(checkout.clone(), head, policy, signer)
        })
    }

    /// On `pull_request` GitHub keeps secrets from outsiders. On events of the default branch that is left to us.
    fn withhold_secrets(&self, policy: &mut Policy) -> Result<()> {
        if self.target.job_is_on_head {
            return Ok(());
        }
        ensure!(
            policy.sandbox.backend != Backend::None,
            with_hint(
                "an outsider's code would run with no sandbox, in a job that holds your secrets",
                "take `backend: none` out of the policy"
            )
        );
        policy.secrets = Default::default();
        policy.gates.values_mut().for_each(|gate| gate.secrets = Default::default());
        Ok(())
    }

    fn hidden(&self) -> Vec<PathBuf> {
        let step_files = runner::STEP_FILES.into_iter().filter_map(variable).map(PathBuf::from);
        // The runner's scripts, the files of other steps, and the token that actions/checkout keeps.
        let is_private = |name: &str| {
            ["_runner_file_commands", "git-credentials-", "paraph-job-"].iter().any(|start| name.starts_with(start))
        };
        let entries = self.context.temp.read_dir().into_iter().flatten().flatten();
        let in_temp =
            entries.filter(|entry| is_private(&entry.file_name().to_string_lossy())).map(|entry| entry.path());
        step_files.filter(|path| path.is_file()).chain(in_temp).collect()
    }

    fn plan(&self, request: &RunRequest) -> Result<()> {
        let written = request.manifest.as_ref().map(Document::as_manifest);
        let manifest =
            written.transpose()?.filter(|_| request.mode != Mode::Delivered).unwrap_or_else(Manifest::gates_only);
        let plan = Plan::new(&manifest, &request.policy.rules, request.goal.as_deref());
        let shards = schedule::shards(&plan, self.inputs.max_shards);
        runner::say("planned", &format!("{} as the shards {}", plan.name, shards.join(" ")));
        runner::set_output("matrix", json!({"shard": shards}));
        runner::set_output("status", "planned");
        runner::add_summary(&markdown::plan(&plan, &shards));
        self.job_record.forget_key();
        Ok(())
    }
}

/// Says why there is no sealed run. Returns the exit code, and what the checks are to say.
fn give_up(error: &anyhow::Error) -> (u8, CheckVerdict) {
    let problems = error.downcast_ref::<Problems>().into_iter().flat_map(|problems| &problems.0);
    let findings: Vec<Finding> = problems
        .map(|problem| {
            let help = problem.help.as_ref().map(|help| format!("\n{}", help_line(help))).unwrap_or_default();
            let finding = Finding::in_file(&problem.file, format!("{}{help}", problem.message));
            Finding { line: problem.line.try_into().ok(), ..finding }
        })
        .collect();
    let text = describe(error);
    if findings.is_empty() {
        runner::say("error", &text);
        runner::tell(Level::Failure, &text);
    } else {
        runner::log(&format!("{}\n", sanitize(&text)));
    }
    let title = headline(&findings.first().map_or(text.clone(), Finding::to_string), 200);
    let (code, conclusion, status) = if error.is::<Halted>() {
        (1, Conclusion::Cancelled, "interrupted")
    } else {
        (2, Conclusion::Failure, "error")
    };
    let summary = format!("### paraph could not run\n\n{}", markdown::fenced(&text));
    runner::set_output("status", status);
    runner::add_summary(&summary);
    (code, CheckVerdict { conclusion, title, summary, findings })
}

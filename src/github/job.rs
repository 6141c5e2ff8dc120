//! Starts one job of the Action. `run_request` then says what to run, `stages` runs it, and `results` or `errors` reports.

use std::cell::RefCell;

use anyhow::{Context, Result};
use serde_json::Value;

use super::api::GitHubApi;
use super::checks::CheckRuns;
use super::comment::Comment;
use super::context::JobContext;
use super::errors::ErrorReport;
use super::inputs::Inputs;
use super::job_record::JobRecord;
use super::runner;
use super::trigger::{self, RunTarget, Trigger, UserRequest};
use crate::event::{CommitId, Level, RunState, RunStatus};
use crate::git::Checkout;
use crate::process::Halt;
use crate::report::markdown;

pub const EXIT_PASSED: u8 = 0;
pub const EXIT_FAILED: u8 = 1;
pub const EXIT_BAD_INPUT: u8 = 2;

/// All that the steps of one job share.
pub struct Job<'a> {
    pub context: &'a JobContext,
    pub inputs: &'a Inputs,
    /// The event, as GitHub sent it.
    pub payload: &'a Value,
    pub user_request: Option<&'a UserRequest>,
    pub target: &'a RunTarget,
    pub api: &'a GitHubApi,
    pub job_record: &'a JobRecord,
    pub checks: CheckRuns<'a>,
    /// The name of the run's own check, with which the name of each gate's check starts.
    pub check_name: String,
    /// The comment that this job is still to finish.
    pub comment: RefCell<Option<Comment>>,
    pub checkout: Checkout,
    /// The commit that the run starts from, and on which its checks show.
    pub head: CommitId,
    pub halt: &'a Halt,
}

/// Runs the job, and returns its exit code.
pub fn main(halt: &Halt) -> u8 {
    match start(halt) {
        Ok(exit_code) => exit_code,
        Err(error) => {
            let report = ErrorReport::of(&error);
            report.tell_runner();
            report.exit_code
        }
    }
}

/// Reads the event and carries the job out. This returns only the errors that come before there is a check to fail.
fn start(halt: &Halt) -> Result<u8> {
    let context = JobContext::read()?;
    let inputs = Inputs::read()?;
    let api = GitHubApi::new(&context)?;
    let payload = trigger::payload()?;
    let user_request = UserRequest::read(&context.event, &payload, &inputs.trigger_label);
    let reply = user_request.as_ref().ok().filter(|_| inputs.writes_comment(true));
    let reply = reply.map(|request| Comment::reply(request, &context, &inputs.working_directory));
    let answer = |text: &str| reply.clone().iter_mut().for_each(|reply| reply.write(&api, text));
    let answer_with_error = |error: &anyhow::Error| answer(&ErrorReport::of(error).verdict.summary);

    let target =
        match trigger::read(&payload, user_request.as_ref(), &inputs, &context, &api).inspect_err(answer_with_error)? {
            Trigger::Run(target) => target,
            Trigger::Ignore { reason } => {
                runner::annotate_job(Level::Notice, &format!("nothing was run: {reason}"));
                runner::set_output("status", "skipped");
                answer(&format!("paraph did nothing: {}.", markdown::plain(&reason)));
                return Ok(EXIT_PASSED);
            }
        };
    // In a `container:` job, the workspace belongs to the runner's user.
    let checkout = Checkout::of_any_owner(&context.workspace.join(&inputs.working_directory))
        .context("paraph needs the repository: run actions/checkout first, and check `working-directory`")
        .inspect_err(answer_with_error)?;
    let job_record = JobRecord::create(&context.temp)?;
    let head = match &target.head {
        Some(head) => head.clone(),
        None => checkout.head()?.commit,
    };
    let check_name = check_name(&checkout);
    let thread = target.pull_request.or(target.issue).filter(|_| inputs.writes_comment(false));
    let job = Job {
        context: &context,
        inputs: &inputs,
        payload: &payload,
        user_request: user_request.as_ref().ok(),
        target: &target,
        api: &api,
        job_record: &job_record,
        checks: CheckRuns::new(&api, &context, &job_record, inputs.is_final_job()).for_fork(target.is_from_fork()),
        comment: RefCell::new(reply.or_else(|| thread.map(|number| Comment::status(number, &check_name)))),
        check_name,
        checkout,
        head,
        halt,
    };
    job.acknowledge();
    if job.always_judges_head() {
        job.checks.open(&job.head, &job.check_name);
    }
    Ok(job.carry_out().unwrap_or_else(|error| job.report_error(&error)))
}

/// Names the run's check. The project's directory keeps the checks of a monorepo's projects apart.
fn check_name(checkout: &Checkout) -> String {
    if checkout.directory.is_empty() { "paraph".to_owned() } else { format!("paraph ({})", checkout.directory) }
}

impl Job<'_> {
    pub fn gate_check_name(&self, gate: &str) -> String {
        format!("{} / {gate}", self.check_name)
    }

    /// Names the check of a run that says nothing about the head itself.
    pub fn request_check_name(&self) -> String {
        format!("{} request", self.check_name)
    }

    /// Tells whether the job decides the head's own checks, however it ends. Work that the head itself does not ask
    /// for does not: a person's request, a nightly task, or the mending of failed CI.
    pub fn always_judges_head(&self) -> bool {
        let is_other_work = match self.context.event.as_str() {
            "schedule" => self.inputs.has_standing_task(),
            "workflow_run" => {
                self.inputs.has_standing_task() && self.payload["workflow_run"]["conclusion"] == "failure"
            }
            "workflow_dispatch" => self.inputs.goal.is_some() || self.target.goal.is_some(),
            _ => self.user_request.is_some() || self.target.issue.is_some(),
        };
        !is_other_work
    }

    /// Tells whether a run that has ended decides them. Other work does if it passed or ran only the gates, unless it
    /// was for an issue or for a request's own goal. Otherwise the head is as sound as it was before.
    pub fn judges_head(&self, state: &RunState, has_failed_since: bool) -> bool {
        let has_own_goal = self.user_request.is_some() && state.run.plan.goal != self.inputs.goal;
        let has_verdict = (state.status == RunStatus::Passed && !has_failed_since) || state.nodes.is_empty();
        self.always_judges_head() || (has_verdict && !has_own_goal && self.target.issue.is_none())
    }
}

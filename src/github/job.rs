//! Starts one job of the Action. `request` then says what to run, `stages` runs it, and `results` or `errors` reports.

use anyhow::{Context, Result};

use super::api::GitHubApi;
use super::checks::CheckRuns;
use super::context::JobContext;
use super::errors::ErrorReport;
use super::inputs::Inputs;
use super::job_record::JobRecord;
use super::runner;
use super::trigger::{self, RunTarget, Trigger};
use crate::event::{CommitId, Level};
use crate::git::Checkout;
use crate::process::Halt;

pub const EXIT_PASSED: u8 = 0;
pub const EXIT_FAILED: u8 = 1;
pub const EXIT_BAD_INPUT: u8 = 2;

/// All that the steps of one job share.
pub struct Job<'a> {
    pub context: &'a JobContext,
    pub inputs: &'a Inputs,
    pub target: &'a RunTarget,
    pub api: &'a GitHubApi,
    pub job_record: &'a JobRecord,
    pub checks: CheckRuns<'a>,
    /// The name of the run's own check, with which the name of each gate's check starts.
    pub check_name: String,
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
    let target = match trigger::read(&context, &api)? {
        Trigger::Run(target) => target,
        Trigger::Ignore { reason } => {
            runner::annotate_job(Level::Notice, &format!("nothing was run: {reason}"));
            runner::set_output("status", "skipped");
            return Ok(EXIT_PASSED);
        }
    };
    // In a `container:` job, the workspace belongs to the runner's user.
    let checkout = Checkout::of_any_owner(&context.workspace.join(&inputs.working_directory))
        .context("paraph needs the repository: run actions/checkout first, and check `working-directory`")?;
    let job_record = JobRecord::create(&context.temp)?;
    let head = match &target.head {
        Some(head) => head.clone(),
        None => checkout.head()?.commit,
    };
    let job = Job {
        context: &context,
        inputs: &inputs,
        target: &target,
        api: &api,
        job_record: &job_record,
        checks: CheckRuns::new(&api, &context, &job_record, inputs.is_final_job()),
        check_name: check_name(&checkout),
        checkout,
        head,
        halt,
    };
    job.checks.open(&job.head, &job.check_name);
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
}

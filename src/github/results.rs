//! Reports a sealed run in the job's outputs, artifact, delivery, checks, summary and comment.

use super::artifact::Artifact;
use super::context::JobContext;
use super::delivery::{Deliverer, Delivery};
use super::job::{EXIT_FAILED, EXIT_PASSED, Job};
use super::verdict::{self, CheckHeading, CheckVerdict};
use super::{comment, handover, runner, waiver};
use crate::event::{Landing, Level, Revision, RunState, RunStatus};
use crate::evidence::{KeyOrigin, RECEIPT, Signer};
use crate::report::markdown::{self, Provenance};
use crate::report::{terminal, text};
use crate::seal::Sealed;

/// What the checks, the job's summary and the comment say of a run.
struct RunReport<'a> {
    check_name: &'a str,
    state: &'a RunState,
    provenance: Provenance,
    /// Paragraphs of Markdown that say where the result is, and what went wrong outside the run.
    notes: Vec<String>,
}

impl RunReport<'_> {
    fn verdict(&self, heading: CheckHeading) -> CheckVerdict {
        let CheckHeading { conclusion, title } = heading;
        let first_line = format!("{}: {title}", self.check_name);
        let summary = waiver::marker(self.state, &self.provenance)
            + &markdown::report(&first_line, &self.notes, self.state, &self.provenance);
        CheckVerdict { conclusion, title, summary, findings: Vec::new() }
    }

    /// Gives the verdict for the commit that holds the run's result.
    fn on_result(&self) -> CheckVerdict {
        self.verdict(verdict::of_result(self.state))
    }

    /// Annotates the job with a failure that is not the run's own, and adds it to the notes.
    fn add_failure(&mut self, message: &str) {
        runner::annotate_job(Level::Failure, message);
        self.notes.push(markdown::fenced(message));
    }
}

impl Job<'_> {
    /// Takes every step that follows the seal, and returns the job's exit code.
    ///
    /// `lost_shards` names the shards whose evidence never came. They fail the job, whatever the run's own status.
    pub fn conclude(&self, sealed: &Sealed, signer: &Signer, deliverer: &Deliverer, lost_shards: Option<&str>) -> u8 {
        let state = &sealed.state;
        // The upload goes first, so that the receipt is safe whatever else fails.
        let provenance = self.hand_over(sealed, signer);
        let mut report = RunReport { check_name: &self.check_name, state, provenance, notes: Vec::new() };

        let deliverable = self.deliverable(state, lost_shards);
        let delivery = deliver(deliverable, deliverer, &mut report);
        let failure = lost_shards.or(delivery.refusal.as_deref());
        if let Some(failure) = failure {
            report.add_failure(failure);
        }

        let on_head = report.verdict(verdict::of_head(state, &delivery, lost_shards));
        let on_result = report.on_result();
        runner::add_summary(&on_head.summary);
        self.close_checks(state, &state.run.start, &on_head);
        if let Some(landed) = deliverable
            && delivery.branch.is_some()
        {
            let result = Revision { commit: landed.commit.clone(), tree: landed.tree.clone() };
            self.close_checks(state, &result, &on_result);
        }
        self.comment(if delivery.replaces_head { &on_result.summary } else { &on_head.summary });

        if failure.is_some() { EXIT_FAILED } else { self.end_job(state.status, &on_head, &delivery) }
    }

    /// Uploads the evidence of a sealed run, and sets the step's outputs.
    pub fn hand_over(&self, sealed: &Sealed, signer: &Signer) -> Provenance {
        self.job_record.remove_one_time_key();
        runner::log(&format!("\n{}", terminal::recap(&sealed.state, &sealed.evidence, runner::STYLE)));
        for warning in &sealed.warnings {
            runner::warn(warning);
        }
        let artifact = handover::upload(self.api, self.job_record);
        let provenance = provenance(sealed, signer, artifact.as_ref(), self.context);
        set_outputs(sealed, &provenance);
        provenance
    }

    /// Gives the run's result, if it has one that this job may deliver.
    fn deliverable<'a>(&self, state: &'a RunState, lost_shards: Option<&str>) -> Option<&'a Landing> {
        let may_deliver = self.inputs.is_final_job() && state.status == RunStatus::Passed && lost_shards.is_none();
        if may_deliver { state.landed.as_ref() } else { None }
    }

    /// Completes the checks of one commit. The run's own goes last, so that whoever waits for it finds the rest done.
    fn close_checks(&self, state: &RunState, revision: &Revision, of_run: &CheckVerdict) {
        for gate in &state.run.gates {
            let of_gate = verdict::of_gate(state, &revision.tree, gate);
            self.checks.close(&revision.commit, &self.gate_check_name(gate), &of_gate);
        }
        self.checks.close(&revision.commit, &self.check_name, of_run);
    }

    /// Writes the comment on the pull request or the issue, if this job is to write one.
    pub fn comment(&self, text: &str) {
        let is_wanted = self.inputs.comment && self.inputs.is_final_job() && self.context.token.is_some();
        if is_wanted && let Some(number) = self.target.thread {
            comment::update(self.api, number, &self.check_name, text);
        }
    }

    /// Returns the job's exit code. Unless that is 0, it also annotates the job with the reason.
    fn end_job(&self, status: RunStatus, on_head: &CheckVerdict, delivery: &Delivery) -> u8 {
        // Where the job itself shows on a red head, it must not turn green for a fix that is somewhere else.
        let is_mended = delivery.replaces_head || (delivery.branch.is_some() && !self.target.job_is_on_head);
        let may_be_green = !self.inputs.is_final_job() || on_head.conclusion.passes() || is_mended;
        if status.exit_code() == EXIT_PASSED && may_be_green {
            return EXIT_PASSED;
        }
        let level = if status == RunStatus::Waiting { Level::Notice } else { Level::Failure };
        runner::annotate_job(level, &on_head.title);
        status.exit_code().max(EXIT_FAILED)
    }
}

/// Delivers the result, if there is one, and says where it went in the outputs, the log and the report.
fn deliver(result: Option<&Landing>, deliverer: &Deliverer, report: &mut RunReport) -> Delivery {
    let mut delivery = Delivery::default();
    if let Some(landed) = result {
        delivery = deliverer.deliver(report.state, landed, &report.on_result().summary);
        report.notes.push(describe_delivery(&delivery));
    }
    runner::set_output("pull-request-url", delivery.pull_request_url.as_deref().unwrap_or_default());
    if let Some(branch) = &delivery.branch {
        runner::say("delivered", &format!("to the branch {branch}"));
    }
    delivery
}

fn describe_delivery(delivery: &Delivery) -> String {
    match (&delivery.pull_request_url, &delivery.branch) {
        (Some(url), _) => format!("The result is in [a pull request]({url})."),
        (None, Some(branch)) => format!("The result is on the branch {}.", markdown::code(branch)),
        (None, None) => "The result has not been delivered. To take it, download the evidence as shown below and run \
            `git apply evidence/changes.patch`, or set the input `deliver`."
            .to_owned(),
    }
}

/// Gathers what a reader needs in order to find a run's evidence and verify it.
pub fn provenance(sealed: &Sealed, signer: &Signer, artifact: Option<&Artifact>, context: &JobContext) -> Provenance {
    let download = artifact.zip(context.workflow_run.as_ref()).map(|(artifact, run)| {
        let repository = context.repository_url();
        let repository = repository.strip_prefix("https://github.com/").unwrap_or(&repository);
        format!("gh run download {run} --repo {} --name {} --dir evidence", text::shell_word(repository), artifact.name)
    });
    Provenance {
        receipt: sealed.receipt.clone(),
        signer: signer.public_key().fingerprint(),
        one_time_key: signer.origin == KeyOrigin::OneTime,
        artifact: artifact
            .map(|artifact| (artifact.name.clone(), format!("{}/artifacts/{}", context.run_url(), artifact.id))),
        download,
        run_url: context.run_url(),
    }
}

fn set_outputs(sealed: &Sealed, provenance: &Provenance) {
    let state = &sealed.state;
    let (artifact_name, artifact_url) = provenance.artifact.clone().unwrap_or_default();
    let result_commit = state.landed.as_ref().map(|landed| landed.commit.to_string());
    let cost_usd = markdown::whole_usage(state).cost_usd().map(|cost| cost.to_string());
    runner::set_output("status", state.status);
    runner::set_output("run-id", &state.run.run_id);
    runner::set_output("evidence", sealed.evidence.display());
    runner::set_output("receipt", sealed.evidence.join(RECEIPT).display());
    runner::set_output("receipt-digest", &sealed.receipt);
    runner::set_output("result-commit", result_commit.unwrap_or_default());
    runner::set_output("artifact-name", artifact_name);
    runner::set_output("artifact-url", artifact_url);
    runner::set_output("cost-usd", cost_usd.unwrap_or_default());
}

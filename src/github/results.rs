//! Reports a sealed run in the job's outputs, artifact, delivery, checks, summary and comment.

use super::artifact::Artifact;
use super::context::JobContext;
use super::delivery::{Deliverer, Delivery, DeliveryOutcome, OpenPullRequest};
use super::job::{EXIT_BAD_INPUT, EXIT_FAILED, EXIT_PASSED, Job};
use super::trigger::COMMAND;
use super::verdict::{self, CheckHeading, CheckVerdict};
use super::{handover, runner, taken, waiver};
use crate::base::{first_bytes, shell_word};
use crate::event::{CommitId, Landing, Level, Revision, RunState, RunStatus};
use crate::evidence::{KeyOrigin, RECEIPT, Signer};
use crate::report::markdown::{self, Provenance, ShownRun};
use crate::report::terminal;
use crate::seal::Sealed;

/// A job's outputs can have 1 MB in all, counted in UTF-16.
const ANSWER_BYTES: usize = 100_000;

/// What a job knows of its run besides the evidence.
pub struct Circumstances {
    /// The shards whose evidence never came. They fail the job, whatever the run's own status.
    pub lost_shards: Option<String>,
    /// A person wrote the command alone, where there was nothing to run but the gates.
    pub had_no_task: bool,
    /// The pull request that already has the result for this commit, so that only the gates ran.
    pub already_proposed: Option<OpenPullRequest>,
    /// This run is for a request, on a pull request whose own task is still to be done.
    pub task_is_left_undone: bool,
    /// The policy has changed on the base since the head left it.
    pub policy_is_newer: bool,
}

/// What the checks, the job's summary and the comment say of a run.
struct RunReport<'a> {
    shown: ShownRun<'a>,
    /// A hidden line, by which a later job finds the patch to waive or knows the result again.
    marker: String,
    /// Paragraphs of Markdown that say where the result is, and what went wrong outside the run.
    notes: Vec<String>,
}

impl RunReport<'_> {
    fn verdict(&self, CheckHeading { conclusion, title }: CheckHeading, revision: &Revision) -> CheckVerdict {
        let summary = self.marker.clone() + &self.shown.report(Some(&title), &self.notes);
        CheckVerdict { conclusion, title, summary, findings: verdict::review_points(self.shown.state, &revision.tree) }
    }
}

impl Job<'_> {
    /// Takes every step that follows the seal, and returns the job's exit code.
    pub fn conclude(&self, sealed: &Sealed, signer: &Signer, deliverer: &Deliverer, known: &Circumstances) -> u8 {
        let (state, lost_shards) = (&sealed.state, known.lost_shards.as_deref());
        // The upload goes first, so that the receipt is safe whatever else fails.
        let shown = self.hand_over(sealed, signer);
        let mut report =
            RunReport { marker: waiver::marker(state, &shown.provenance), shown, notes: notes(state, known) };
        // The run is recorded before its result can be merged, and a fault here leaves the gates' verdict as it is.
        let unrecorded = self.record(signer);
        report.notes.extend(unrecorded.as_deref().map(markdown::fenced));
        let delivery = match self.deliverable(state, lost_shards) {
            Some(landed) => self.deliver(landed, deliverer, &mut report),
            None => Delivery {
                pull_request_url: known.already_proposed.as_ref().map(|open| open.url.clone()),
                ..Delivery::default()
            },
        };
        runner::set_output("pull-request-url", delivery.pull_request_url.as_deref().unwrap_or_default());
        let failure = lost_shards.or(delivery.refusal.as_deref());
        if let Some(failure) = failure {
            runner::annotate_job(Level::Failure, failure);
            report.notes.insert(0, markdown::fenced(failure));
        }

        let start = &state.run.start;
        let judges_head = self.judges_head(state, failure.is_some());
        let heading = match judges_head {
            true => verdict::of_head(state, &delivery, lost_shards),
            false => verdict::of_request(&report.shown, &delivery, lost_shards),
        };
        let on_head = report.verdict(heading, start);
        runner::add_summary(&on_head.summary);
        if judges_head {
            self.close_checks(&report.shown, start, &on_head);
        } else {
            self.checks.close(&start.commit, &self.request_check_name(), &on_head.as_harmless());
        }
        let mut comment = on_head.summary.clone();
        if let Some((landed, commit)) = state.landed.as_ref().zip(delivery.commit.clone()) {
            let result = Revision { commit, tree: landed.tree.clone() };
            let is_new_head = delivery.outcome == DeliveryOutcome::OnHead;
            let heading = if is_new_head && known.task_is_left_undone {
                verdict::of_undone_task()
            } else {
                verdict::of_result(state)
            };
            let on_result = report.verdict(heading, &result);
            self.close_checks(&report.shown, &result, &on_result);
            if is_new_head && (judges_head || known.task_is_left_undone) {
                comment = on_result.summary;
            }
        }
        self.finish_comment(&comment, state.all_calls().next().is_some());

        match failure.or(unrecorded.as_deref()) {
            Some(_) => EXIT_FAILED,
            None if !judges_head && self.user_request.is_some() && on_head.conclusion.passes() => EXIT_PASSED,
            // The job was to bring a fix, and there is one.
            None if known.already_proposed.is_some() && !self.target.job_is_on_head => EXIT_PASSED,
            None => self.end_job(state, &on_head, &delivery),
        }
    }

    /// Uploads the evidence of a sealed run, and sets the step's outputs.
    fn hand_over<'a>(&self, sealed: &'a Sealed, signer: &Signer) -> ShownRun<'a> {
        self.job_record.remove_one_time_key();
        runner::log(&format!("\n{}", terminal::recap(&sealed.state, &sealed.evidence, None, runner::STYLE)));
        for warning in &sealed.warnings {
            runner::warn(warning);
        }
        let artifact = handover::upload(self.api, self.job_record);
        let shown = shown(sealed, signer, artifact.as_ref(), self.context);
        set_outputs(sealed, &shown);
        shown
    }

    /// Gives the run's result, if it has one that this job may deliver.
    fn deliverable<'a>(&self, state: &'a RunState, lost_shards: Option<&str>) -> Option<&'a Landing> {
        let may_deliver = self.inputs.is_final_job() && state.status == RunStatus::Passed && lost_shards.is_none();
        if may_deliver { state.landed.as_ref() } else { None }
    }

    /// Delivers the result, and says where it went in the outputs, the log and the report.
    fn deliver(&self, landed: &Landing, deliverer: &Deliverer, report: &mut RunReport) -> Delivery {
        let text = |tip: &CommitId| self.pull_request_text(&report.shown.delivered_as(tip));
        let delivery = deliverer.deliver(landed, &text);
        match delivery.branch.as_ref().zip(delivery.commit.as_ref()) {
            Some((branch, tip)) => {
                runner::say("delivered", &format!("to the branch {branch}"));
                runner::set_output("result-commit", tip);
                report.shown = report.shown.delivered_as(tip);
            }
            None => report.marker = taken::marker(deliverer.remote, &report.shown.state.run, landed),
        }
        report.notes.push(self.where_result_is(&report.shown, landed, &delivery));
        delivery
    }

    /// Completes the checks of one commit. The run's own goes last, so that whoever waits for it finds the rest done.
    fn close_checks(&self, shown: &ShownRun, revision: &Revision, of_run: &CheckVerdict) {
        for gate in &shown.state.run.gates {
            let of_gate = verdict::of_gate(shown, &revision.tree, gate);
            self.checks.close(&revision.commit, &self.gate_check_name(gate), &of_gate);
        }
        self.checks.close(&revision.commit, &self.check_name, of_run);
    }

    /// Gives the job's comment its last text, if it has one. A report of agents' work is never overwritten by later runs.
    pub fn finish_comment(&self, text: &str, agents_worked: bool) {
        let Some(comment) = self.comment.take() else { return };
        let is_status = self.user_request.is_none();
        let mut comment = if is_status && agents_worked { comment.kept(self.context) } else { comment };
        comment.write(self.api, text);
        self.job_record.update(|unfinished| unfinished.comment = None);
    }

    /// Returns the job's exit code. Unless that is 0, it also annotates the job with the reason.
    fn end_job(&self, state: &RunState, on_head: &CheckVerdict, delivery: &Delivery) -> u8 {
        // Where the job itself shows on a red head, it must not turn green for a fix that is somewhere else.
        let is_mended =
            delivery.outcome == DeliveryOutcome::OnHead || (delivery.branch.is_some() && !self.target.job_is_on_head);
        let may_be_green = !self.inputs.is_final_job() || on_head.conclusion.passes() || is_mended;
        if state.status.exit_code() == EXIT_PASSED && may_be_green {
            return EXIT_PASSED;
        }
        let level = if state.status == RunStatus::Waiting { Level::Notice } else { Level::Failure };
        runner::annotate_job(level, &on_head.title);
        if state.planning_failure().is_some() { EXIT_BAD_INPUT } else { state.status.exit_code().max(EXIT_FAILED) }
    }
}

fn notes(state: &RunState, known: &Circumstances) -> Vec<String> {
    let mut notes = Vec::new();
    if known.had_no_task {
        notes.push(format!(
            "There was no task to run, so only the gates ran. To ask for something, write it after `{COMMAND}`."
        ));
    }
    if let Some(open) = &known.already_proposed {
        notes.push(format!(
            "No agent ran, since the result for this commit is in [an open pull request]({}).",
            open.url
        ));
    }
    if known.policy_is_newer && state.round_on(&state.run.start.tree).is_some_and(|round| !round.passed()) {
        let note = "The policy has changed on the base since this branch left it. If a gate needs something that this \
            branch lacks, bring the branch up to date.";
        notes.push(note.to_owned());
    }
    notes
}

/// Gathers what a reader needs in order to understand a run, find its evidence and verify it.
pub fn shown<'a>(
    sealed: &'a Sealed,
    signer: &Signer,
    artifact: Option<&Artifact>,
    context: &JobContext,
) -> ShownRun<'a> {
    let download = artifact.zip(context.workflow_run.as_ref()).map(|(artifact, run)| {
        let repository = context.repository_url();
        let repository = repository.strip_prefix("https://github.com/").unwrap_or(&repository);
        format!("gh run download {run} --repo {} --name {} --dir evidence", shell_word(repository), artifact.name)
    });
    let provenance = Provenance {
        receipt: sealed.receipt.clone(),
        signer: signer.public_key().fingerprint(),
        one_time_key: signer.origin == KeyOrigin::OneTime,
        artifact: artifact
            .map(|artifact| (artifact.name.clone(), format!("{}/artifacts/{}", context.run_url(), artifact.id))),
        download,
        run_url: context.run_url(),
        delivered: None,
    };
    ShownRun { state: &sealed.state, evidence: &sealed.evidence, provenance }
}

fn set_outputs(sealed: &Sealed, shown: &ShownRun) {
    let state = &sealed.state;
    let (artifact_name, artifact_url) = shown.provenance.artifact.clone().unwrap_or_default();
    let result_commit = state.landed.as_ref().map(|landed| landed.commit.to_string());
    let cost_usd = state.total_usage().cost_usd().map(|cost| cost.to_string());
    runner::set_output(
        "status",
        if state.planning_failure().is_some() { "error".to_owned() } else { state.status.to_string() },
    );
    runner::set_output("run-id", &state.run.run_id);
    runner::set_output("evidence", sealed.evidence.display());
    runner::set_output("receipt", sealed.evidence.join(RECEIPT).display());
    runner::set_output("receipt-digest", &sealed.receipt);
    runner::set_output("result-commit", result_commit.unwrap_or_default());
    runner::set_output("artifact-name", artifact_name);
    runner::set_output("artifact-url", artifact_url);
    runner::set_output("cost-usd", cost_usd.unwrap_or_default());
    runner::set_output("answer", first_bytes(&shown.words().answer(state), ANSWER_BYTES));
}

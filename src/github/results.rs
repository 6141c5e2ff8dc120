//! Everything that follows the seal: outputs, artifact, delivery, checks, summary and comment.

use super::artifact::Artifact;
use super::context::Context;
use super::delivery::{Deliverer, Delivery};
use super::job::Job;
use super::verdict::{self, CheckVerdict, Conclusion};
use super::{comment, handover, runner};
use crate::engine::Sealed;
use crate::event::{Level, Revision, RunState, RunStatus};
use crate::evidence::{KeyOrigin, RECEIPT, Signer};
use crate::report::markdown::{self, Provenance};
use crate::report::{terminal, text};

impl Job<'_> {
    /// Returns the job's exit code. The upload goes first: whatever else fails, the receipt is safe.
    pub fn conclude(&self, sealed: &Sealed, signer: &Signer, deliverer: &Deliverer, objection: Option<&str>) -> u8 {
        let summary = &sealed.state;
        let provenance = self.hand_over(sealed, signer);

        let may_deliver = self.inputs.concludes() && summary.status == RunStatus::Passed && objection.is_none();
        let of_result = |notes: &[String]| {
            let (conclusion, title) = verdict::of_result(summary);
            self.verdict(conclusion, title, notes, summary, &provenance)
        };
        let landed = summary.landed.as_ref().filter(|_| may_deliver);
        let delivery =
            landed.map(|landed| deliverer.deliver(summary, landed, &of_result(&[]).summary)).unwrap_or_default();
        runner::set_output("pull-request-url", delivery.pull_request_url.as_deref().unwrap_or_default());
        delivery.branch.iter().for_each(|branch| runner::say("delivered", &format!("to the branch {branch}")));

        let troubles = || objection.into_iter().chain(delivery.refusal.as_deref());
        troubles().for_each(|trouble| runner::tell(Level::Failure, trouble));
        let whereabouts = landed.map(|_| whereabouts(&delivery));
        let notes: Vec<String> = whereabouts.into_iter().chain(troubles().map(markdown::fenced)).collect();
        let (conclusion, title) = verdict::of_head(summary, &delivery, objection);
        let on_head = self.verdict(conclusion, title, &notes, summary, &provenance);
        runner::add_summary(&on_head.summary);
        self.close_checks(summary, &summary.run.start, &on_head);
        let on_result = of_result(&notes);
        if let Some(landed) = landed.filter(|_| delivery.branch.is_some()) {
            self.close_checks(
                summary,
                &Revision { commit: landed.commit.clone(), tree: landed.tree.clone() },
                &on_result,
            );
        }
        self.comment(if delivery.replaces_head { &on_result.summary } else { &on_head.summary });

        // Where the job itself shows on a red head, it must not turn green for a fix that is somewhere else.
        let is_mended = delivery.replaces_head || (delivery.branch.is_some() && !self.target.job_is_on_head);
        let is_green = !self.inputs.concludes() || conclusion.passes() || is_mended;
        match summary.status.exit_code() {
            _ if troubles().next().is_some() => 1,
            0 if is_green => 0,
            code => {
                runner::tell(if code == 3 { Level::Notice } else { Level::Failure }, &on_head.title);
                code.max(1)
            }
        }
    }

    /// Uploads the evidence of a sealed run, and sets the step's outputs.
    pub fn hand_over(&self, sealed: &Sealed, signer: &Signer) -> Provenance {
        self.job_record.forget_key();
        runner::log(&format!("\n{}", terminal::recap(&sealed.state, &sealed.evidence, runner::STYLE)));
        sealed.warnings.iter().for_each(|warning| runner::warn(warning));
        let artifact = handover::upload(self.api, self.job_record);
        let provenance = provenance(sealed, signer, artifact.as_ref(), self.context);
        set_outputs(sealed, &provenance);
        provenance
    }

    fn verdict(
        &self,
        conclusion: Conclusion,
        title: String,
        notes: &[String],
        summary: &RunState,
        provenance: &Provenance,
    ) -> CheckVerdict {
        let heading = format!("{}: {title}", self.name);
        CheckVerdict {
            conclusion,
            title,
            summary: markdown::report(&heading, notes, summary, provenance),
            findings: Vec::new(),
        }
    }

    /// The run's own check goes last, so that whoever waits for it finds the others complete.
    fn close_checks(&self, summary: &RunState, revision: &Revision, verdict: &CheckVerdict) {
        for gate in &summary.run.gates {
            self.checks.close(
                &revision.commit,
                &self.gate_check(gate),
                &verdict::of_gate(summary, &revision.tree, gate),
            );
        }
        self.checks.close(&revision.commit, &self.name, verdict);
    }

    pub fn comment(&self, text: &str) {
        let is_wanted = self.inputs.comment && self.inputs.concludes() && self.context.token.is_some();
        if let Some(number) = self.target.thread.filter(|_| is_wanted) {
            comment::update(self.api, number, &self.name, text);
        }
    }
}

fn whereabouts(delivery: &Delivery) -> String {
    match (&delivery.pull_request_url, &delivery.branch) {
        (Some(url), _) => format!("The result is in [a pull request]({url})."),
        (None, Some(branch)) => format!("The result is on the branch {}.", markdown::code(branch)),
        (None, None) => "The result has not been delivered. To take it, download the evidence as shown below and run \
            `git apply evidence/changes.patch`, or set the input `deliver`."
            .to_owned(),
    }
}

pub fn provenance(sealed: &Sealed, signer: &Signer, artifact: Option<&Artifact>, context: &Context) -> Provenance {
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
    let summary = &sealed.state;
    let (artifact_name, artifact_url) = provenance.artifact.clone().unwrap_or_default();
    let outputs = [
        ("status", summary.status.to_string()),
        ("run-id", summary.run.run_id.clone()),
        ("evidence", sealed.evidence.display().to_string()),
        ("receipt", sealed.evidence.join(RECEIPT).display().to_string()),
        ("receipt-digest", sealed.receipt.to_string()),
        ("result-commit", summary.landed.as_ref().map(|landed| landed.commit.to_string()).unwrap_or_default()),
        ("artifact-name", artifact_name),
        ("artifact-url", artifact_url),
        ("cost-usd", markdown::whole_usage(summary).cost_usd().map(|cost| cost.to_string()).unwrap_or_default()),
    ];
    outputs.into_iter().for_each(|(name, value)| runner::set_output(name, value));
}

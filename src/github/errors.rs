//! Reports the error that keeps a job from finishing its run.

use super::job::{EXIT_BAD_INPUT, EXIT_FAILED, Job};
use super::runner;
use super::verdict::{CheckVerdict, Conclusion, TITLE_LENGTH};
use crate::base::{describe, help_line};
use crate::event::{Finding, Level};
use crate::evidence::RECEIPT;
use crate::plan::Problems;
use crate::process::Halted;
use crate::report::markdown;
use crate::report::text::{headline, sanitize};

/// An error, in each of the forms in which a job shows it.
pub struct ErrorReport {
    pub exit_code: u8,
    /// The value of the output `status`.
    status: &'static str,
    /// The error with its causes and its hint.
    text: String,
    pub verdict: CheckVerdict,
}

impl ErrorReport {
    pub fn of(error: &anyhow::Error) -> Self {
        let text = describe(error);
        let findings = findings(error);
        let title = match findings.first() {
            Some(first) => headline(&first.to_string(), TITLE_LENGTH),
            None => headline(&text, TITLE_LENGTH),
        };
        let summary = format!("### paraph could not run\n\n{}", markdown::fenced(&text));
        let verdict = |conclusion| CheckVerdict { conclusion, title, summary, findings };
        if error.is::<Halted>() {
            Self { exit_code: EXIT_FAILED, status: "interrupted", text, verdict: verdict(Conclusion::Cancelled) }
        } else {
            Self { exit_code: EXIT_BAD_INPUT, status: "error", text, verdict: verdict(Conclusion::Failure) }
        }
    }

    /// Writes the error to the job's log, outputs and summary.
    pub fn tell_runner(&self) {
        if self.verdict.findings.is_empty() {
            runner::say("error", &self.text);
            runner::annotate_job(Level::Failure, &self.text);
        } else {
            // Each finding is annotated on its own line when the check is closed.
            runner::log(&format!("{}\n", sanitize(&self.text)));
        }
        runner::set_output("status", self.status);
        runner::add_summary(&self.verdict.summary);
    }
}

impl Job<'_> {
    /// Shows an error in the job, on every open check and in the comment. Returns the job's exit code.
    pub fn report_error(&self, error: &anyhow::Error) -> u8 {
        let report = ErrorReport::of(error);
        report.tell_runner();
        if self.always_judges_head() {
            self.checks.close(&self.head, &self.check_name, &report.verdict);
        } else {
            self.checks.close(&self.head, &self.request_check_name(), &report.verdict.as_harmless());
        }
        self.checks.close_remaining(&report.verdict.without_findings());
        self.finish_comment(
            &format!("{}\n\n[See the run]({}).", report.verdict.summary, self.context.run_url()),
            false,
        );

        // A run that could not be sealed has begun, so its error is not bad input.
        let evidence = self.job_record.evidence();
        if evidence.exists() && !evidence.join(RECEIPT).exists() { EXIT_FAILED } else { report.exit_code }
    }
}

/// Makes a finding of each mistake that the error names in a manifest or a policy.
fn findings(error: &anyhow::Error) -> Vec<Finding> {
    let Some(Problems(problems)) = error.downcast_ref() else { return Vec::new() };
    let mut findings = Vec::new();
    for problem in problems {
        let message = match &problem.help {
            Some(help) => format!("{}\n{}", problem.message, help_line(help)),
            None => problem.message.clone(),
        };
        findings.push(Finding { line: problem.line.try_into().ok(), ..Finding::in_file(&problem.file, message) });
    }
    findings
}

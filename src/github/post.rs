//! The action's `post` step: finishes what a job that was cut short left undone. After any other job it does nothing.

use anyhow::Result;

use super::api::GitHubApi;
use super::checks::CheckRuns;
use super::context::Context;
use super::job_record::JobRecord;
use super::verdict::{CheckVerdict, Conclusion};
use super::{handover, results, runner};
use crate::base::describe;
use crate::evidence::{LOG, RECEIPT};
use crate::report::markdown;
use crate::seal::seal_late;

const TITLE: &str = "The job was cut short";

pub fn post() -> Result<()> {
    let Some(job_record) = JobRecord::reopen() else { return Ok(()) };
    let (context, evidence) = (Context::read()?, job_record.evidence());
    let api = GitHubApi::new(&context)?;
    let seal = || {
        let signer = job_record.signer()?;
        anyhow::Ok((seal_late(&evidence, &signer)?, signer))
    };
    let is_unsealed = evidence.join(LOG).exists() && !evidence.join(RECEIPT).exists();
    let sealed = is_unsealed.then(seal).and_then(|sealed| {
        sealed.inspect_err(|error| runner::warn(&format!("cannot seal the run: {}", describe(error)))).ok()
    });
    job_record.forget_key();
    let artifact = evidence.join(LOG).exists().then(|| handover::upload(&api, &job_record)).flatten();

    let report = sealed.map(|(sealed, signer)| {
        runner::say("sealed", &format!("run {} as interrupted", sealed.state.run.run_id));
        let provenance = results::provenance(&sealed, &signer, artifact.as_ref(), &context);
        markdown::report(&format!("paraph: {TITLE}"), &[], &sealed.state, &provenance)
    });
    report.iter().for_each(|report| runner::add_summary(report));
    CheckRuns::new(&api, &context, &job_record, true).close_the_rest(&CheckVerdict {
        conclusion: Conclusion::Cancelled,
        title: TITLE.to_owned(),
        summary: report.unwrap_or_else(|| format!("See [the workflow run]({}).", context.run_url())),
        findings: Vec::new(),
    });
    Ok(())
}

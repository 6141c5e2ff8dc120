//! The Action's `post` step finishes what a job that was cut short left undone. After any other job it does nothing.

use anyhow::Result;

use super::api::GitHubApi;
use super::checks::CheckRuns;
use super::context::JobContext;
use super::job_record::JobRecord;
use super::verdict::{CheckVerdict, Conclusion};
use super::{handover, recording, results, runner};
use crate::base::describe;
use crate::evidence::{LOG, RECEIPT};
use crate::seal::seal_late;

const TITLE: &str = "The job was cut short";

pub fn post() -> Result<()> {
    let Some(job_record) = JobRecord::reopen() else { return Ok(()) };
    let context = JobContext::read()?;
    let api = GitHubApi::new(&context)?;
    let evidence = job_record.evidence();
    let seal = || {
        let signer = job_record.signer()?;
        anyhow::Ok((seal_late(&evidence, &signer)?, signer))
    };
    let has_run = evidence.join(LOG).exists();
    let mut newly_sealed = None;
    if has_run && !evidence.join(RECEIPT).exists() {
        match seal() {
            Ok(sealed) => newly_sealed = Some(sealed),
            Err(error) => runner::warn(&format!("cannot seal the run: {}", describe(&error))),
        }
    }
    let signer = job_record.unfinished().record.then(|| job_record.signer());
    job_record.remove_one_time_key();
    let artifact = if has_run { handover::upload(&api, &job_record) } else { None };
    if let Some(signer) = signer.filter(|_| has_run)
        && let Err(error) = signer.and_then(|signer| recording::record(&context, &job_record, &signer))
    {
        runner::warn(&describe(&error));
    }

    let summary = match newly_sealed {
        Some((sealed, signer)) => {
            runner::say("sealed", &format!("run {} as interrupted", sealed.state.run.run_id));
            let report = results::shown(&sealed, &signer, artifact.as_ref(), &context).report(Some(TITLE), &[]);
            runner::add_summary(&report);
            report
        }
        None => format!("### {TITLE}\n\nSee [the workflow run]({}).", context.run_url()),
    };
    if let Some(mut reply) = job_record.unfinished().comment {
        reply.write(&api, &summary);
    }
    CheckRuns::new(&api, &context, &job_record, true).close_remaining(&CheckVerdict {
        conclusion: Conclusion::Cancelled,
        title: TITLE.to_owned(),
        summary,
        findings: Vec::new(),
    });
    Ok(())
}
